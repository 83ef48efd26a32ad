from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "apps.runs"

    def ready(self) -> None:
        from apps.hives import changes, presence
        from apps.runs import engine, reading

        changes.subscribe("proposal.closed", engine.after_vote)
        presence.register(reading.workers)
