from django.apps import AppConfig


class DecisionsConfig(AppConfig):
    name = "apps.decisions"

    def ready(self) -> None:
        from apps.decisions import evidence, reading
        from apps.decisions.event_types import ProposalClosed
        from apps.hives.agents import presence
        from apps.hives.events import changes
        from apps.memory.briefings import briefing

        changes.subscribe("entry.retracted", evidence.flag_citers)
        changes.subscribe("entry.withdrawn", evidence.flag_citers)
        changes.subscribe(ProposalClosed, evidence.settle_dispute)
        briefing.register(reading.open_ballots)
        presence.register(reading.proposers_waiting)
