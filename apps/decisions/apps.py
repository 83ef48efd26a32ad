from django.apps import AppConfig


class DecisionsConfig(AppConfig):
    name = "apps.decisions"

    def ready(self) -> None:
        from apps.decisions import evidence, reading
        from apps.hives.agents import presence
        from apps.memory.briefings import briefing

        evidence.subscribe()
        briefing.register(reading.open_ballots)
        presence.register(reading.proposers_waiting)
