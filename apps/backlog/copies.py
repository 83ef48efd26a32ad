"""Fit the backlog of an imported hive to being a copy."""

from collections.abc import Iterator

from apps.backlog.items import progress, queries
from apps.backlog.models import ItemStatus, Schedule
from apps.hives.events.changes import Change


def fit(change: Change) -> Iterator[str]:
    """Yields the warnings. The original may still be running, and a night's job should not be done twice."""
    if paused := Schedule.objects.filter(hive=change.hive).exclude(next_at=None).update(next_at=None):
        yield f"Schedules are paused until you resume them: {paused}."
    # No repository of a copy merges by itself.
    for item in queries.with_status(change.hive, ItemStatus.REVIEW).filter(merging=True):
        progress.follow(change, item)
