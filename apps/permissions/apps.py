from django.apps import AppConfig


class PermissionsConfig(AppConfig):
    name = "apps.permissions"

    def ready(self) -> None:
        from apps.hives.agents import presence
        from apps.hives.events import changes
        from apps.memory.briefings import briefing
        from apps.permissions import closing, reading

        changes.subscribe("run.cancelled", closing.cancel_with_run)
        changes.subscribe("hive.stopped", closing.cancel_with_hive)
        changes.subscribe("agent.removed", closing.cancel_with_agent)
        briefing.register(reading.own_requests)
        presence.register(reading.askers)
