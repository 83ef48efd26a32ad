from django.apps import AppConfig


class ConnectionsConfig(AppConfig):
    name = "apps.connections"

    def ready(self) -> None:
        from apps.connections import findings
        from apps.hives.events import changes
        from apps.runs.event_types import VerdictReached

        changes.subscribe(VerdictReached, findings.keep_as_lessons)
