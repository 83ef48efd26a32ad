"""Mark what has expired, and purge it in the end. Reads never wait for either."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from apps.hives.events.changes import upkeep
from apps.hives.models import Hive
from apps.memory.entries import queries
from apps.memory.entries.events import announce
from apps.memory.event_types import EntryExpired, MemoryPurged
from apps.memory.models import Entry, EntryStatus

# Rows for each turn at the hive's lock, so that writers get theirs in between.
CHUNK = 500


def hives_due() -> list[int]:
    return list(
        Entry.objects.filter(queries.overdue(timezone.now()), hive__archived_at=None)
        .values_list("hive", flat=True)
        .distinct()
    )


def expire(hive_id: int) -> None:
    while True:
        with upkeep(hive_id) as change:
            due = list(
                Entry.objects.filter(queries.overdue(change.now), hive_id=hive_id)
                .defer("data")
                .order_by("expires_at")[:CHUNK]
            )
            rows = Entry.objects.filter(id__in=[entry.id for entry in due])
            # What was never confirmed, or was disputed, must not come back as part of a summary.
            rows.exclude(status=EntryStatus.ACTIVE).update(summarisable=False)
            rows.update(status=EntryStatus.EXPIRED)
            for entry in due:
                announce(change, EntryExpired, entry)
        if len(due) < CHUNK:
            return


def purge(hive: Hive) -> None:
    """A consolidated entry has another status, so what a summary cites stays. So does what a decision cites."""
    cutoff = timezone.now() - timedelta(seconds=hive.policy.purge_after_seconds)
    lapsed = Q(
        status__in=[EntryStatus.EXPIRED, EntryStatus.SUPERSEDED],
        expires_at__lte=cutoff,
        kept=False,
        consolidated_into=None,
    )
    purgeable = Entry.objects.filter(lapsed, hive=hive)
    while purgeable.exists():
        with upkeep(hive.id) as change:
            ids = list(purgeable.values_list("id", flat=True)[:CHUNK])
            Entry.objects.filter(id__in=ids).only("id").delete()
            change.emit(MemoryPurged(count=len(ids)), hive.slug, audience=[])
