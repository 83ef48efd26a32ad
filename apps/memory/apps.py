from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "apps.memory"

    def ready(self) -> None:
        from apps.hives import presence
        from apps.memory import questions

        presence.register(questions.askers)
