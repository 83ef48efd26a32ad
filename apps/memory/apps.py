from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "apps.memory"

    def ready(self) -> None:
        from apps.hives.agents import presence
        from apps.hives.event_types import HiveImported
        from apps.hives.events import changes
        from apps.memory.entries import questions, upgrading

        presence.register(questions.askers)
        changes.subscribe(HiveImported, upgrading.after_import)
