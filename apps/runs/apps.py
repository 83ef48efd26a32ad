from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "apps.runs"

    def ready(self) -> None:
        from apps.hives.agents import presence
        from apps.hives.events import changes
        from apps.runs import engine
        from apps.runs.output import reading

        changes.subscribe("proposal.closed", engine.after_vote)
        presence.register(reading.workers)
