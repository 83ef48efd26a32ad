from django.apps import AppConfig
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.signals import post_migrate


class BacklogConfig(AppConfig):
    name = "apps.backlog"

    def ready(self) -> None:
        from apps.backlog import auto_merge, items, progress, schedules
        from apps.backlog.events import ItemStatusChanged
        from apps.backlog.models import Item
        from apps.hives import changes, undo
        from apps.hives.events import HiveUpdated
        from apps.runs.events import (
            BasePassed,
            DeliveryChanged,
            MergeRequested,
            PullRequestClosed,
            PullRequestMerged,
            PullRequestRound,
            RunCancelled,
            RunDone,
            RunFailed,
            RunReverted,
            RunSentBack,
            VerdictReached,
        )

        undo.register(Item, items.follow_undo)
        for event_type in (RunDone, RunFailed, RunCancelled, VerdictReached, DeliveryChanged):
            changes.subscribe(event_type, progress.on_run_event)
        changes.subscribe(PullRequestRound, progress.on_run_event)
        changes.subscribe(PullRequestClosed, progress.on_run_event)
        changes.subscribe(MergeRequested, progress.on_merge)
        changes.subscribe(PullRequestMerged, progress.on_merge)
        changes.subscribe(RunDone, progress.on_delivered)
        changes.subscribe(PullRequestMerged, progress.on_delivered)
        changes.subscribe(RunReverted, progress.on_reverted)
        changes.subscribe(ItemStatusChanged, progress.on_status_changed)
        changes.subscribe(RunSentBack, progress.on_sent_back)
        changes.subscribe(BasePassed, auto_merge.after_base_passed)
        changes.subscribe(HiveUpdated, schedules.follow_time_zone)
        post_migrate.connect(_catch_up, sender=self)


def _catch_up(**_: object) -> None:
    """It needs today's models, so it waits for the last migration."""
    from apps.backlog import progress
    from apps.hives.models import Hive

    executor = MigrationExecutor(connection)
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        for hive in Hive.objects.all():
            progress.catch_up(hive)
