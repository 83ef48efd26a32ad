from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "apps.runs"

    def ready(self) -> None:
        from apps.hives import presence
        from apps.runs import reading

        presence.register(reading.workers)
