from django.apps import AppConfig


class PermissionsConfig(AppConfig):
    name = "apps.permissions"

    def ready(self) -> None:
        from apps.hives.agents import presence
        from apps.hives.event_types import AgentRemoved, HiveStopped
        from apps.hives.events import changes
        from apps.memory.briefings import briefing
        from apps.permissions import closing, reading
        from apps.runs.event_types import RunCancelled

        changes.subscribe(RunCancelled, closing.cancel_with_run)
        changes.subscribe(HiveStopped, closing.cancel_with_hive)
        changes.subscribe(AgentRemoved, closing.cancel_with_agent)
        briefing.register(reading.own_requests)
        presence.register(reading.askers)
