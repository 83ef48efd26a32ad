from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "apps.memory"

    def ready(self) -> None:
        from apps.hives.agents import presence
        from apps.memory.entries import questions

        presence.register(questions.askers)
