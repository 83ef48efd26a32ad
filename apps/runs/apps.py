from django.apps import AppConfig
from django.db.models.signals import post_migrate


class RunsConfig(AppConfig):
    name = "apps.runs"

    def ready(self) -> None:
        from apps.decisions.event_types import ProposalClosed
        from apps.hives.agents import presence
        from apps.hives.events import changes
        from apps.runs import engine
        from apps.runs.output import reading, results
        from apps.runs.steps import model_uses

        changes.subscribe(ProposalClosed, engine.after_vote)
        presence.register(reading.workers)
        post_migrate.connect(results.after_migrating, sender=self)
        model_uses.register()
