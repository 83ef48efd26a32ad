from django.apps import AppConfig
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.signals import post_migrate


class RunsConfig(AppConfig):
    name = "apps.runs"

    def ready(self) -> None:
        from apps.decisions.events import ProposalClosed, ProposalSuperseded
        from apps.hives import changes
        from apps.hives.agents import roster
        from apps.hives.events import CredentialDismissed
        from apps.runs import engine, run_votes, runs
        from apps.runs.review import verdicts
        from apps.runs.steps import model_runner

        changes.subscribe(ProposalClosed, engine.after_vote)
        changes.subscribe(ProposalSuperseded, run_votes.retire_result)
        changes.subscribe(CredentialDismissed, verdicts.after_dismissal)
        roster.register_activity(runs.workers)
        post_migrate.connect(_complete_old_runs, sender=self)
        model_runner.register_hooks()


def _complete_old_runs(**_: object) -> None:
    """Stores what earlier releases did not. It needs today's models, so it waits for the last migration."""
    from apps.hives.models import Hive
    from apps.runs import results
    from apps.runs.repositories import delivery

    executor = MigrationExecutor(connection)
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        for hive in Hive.objects.all():
            results.store_missing(hive)
            delivery.store_missing(hive)
