"""Drop events that are older than their hive keeps them."""

from datetime import timedelta

from django.utils import timezone

from apps.hives.database.rounds import for_each
from apps.hives.events.changes import upkeep
from apps.hives.models import Hive

BATCH = 5000


def forget_old_events() -> None:
    for_each(Hive.objects.filter(archived_at=None).only("policy_departures"), _forget)


def _forget(hive: Hive) -> None:
    """Always from the start of the log, so what is left has no gap."""
    cutoff = timezone.now() - timedelta(seconds=hive.policy.keep_events_seconds)
    oldest = hive.events.order_by("seq").values_list("seq", "at")
    while oldest.filter(seq__in=oldest.values("seq")[:1], at__lt=cutoff).exists():
        last = max(seq for seq, at in oldest.all()[:BATCH] if at < cutoff)
        with upkeep(hive.id) as change:
            change.hive.events.filter(seq__lte=last).delete()
