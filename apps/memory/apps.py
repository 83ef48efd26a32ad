from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "apps.memory"

    def ready(self) -> None:
        from apps.hives.agents import presence
        from apps.hives.events import changes
        from apps.memory.entries import questions, upgrading

        presence.register(questions.askers)
        changes.subscribe("hive.imported", upgrading.after_import)
