"""Start the items whose turn has come, if someone who can do them is there."""

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from apps.backlog.items import progress, queries, run_specs, statuses, teams
from apps.backlog.models import IN_ORDER, Item, ItemStatus
from apps.hives.errors import Refusal
from apps.hives.events.changes import upkeep
from apps.hives.model_calls import spending
from apps.hives.models import Hive
from apps.runs.control import starting


def hives_with_ready_items() -> QuerySet[Hive]:
    ready = Item.objects.filter(hive=OuterRef("id"), status=ItemStatus.READY)
    return Hive.objects.filter(Exists(ready), paused=False, archived_at=None)


def fill_free_places(hive: Hive) -> None:
    """It looks without the lock first, so a backlog that only waits holds up no writer."""
    while _next(hive) and _start_next(hive.id):
        pass


def hive_is_halted(hive: Hive) -> str | None:
    return "The hive is paused." if hive.paused else spending.exhausted(hive)


def first_of_each_team(hive: Hive) -> QuerySet[Item]:
    firsts = queries.with_status(hive, ItemStatus.READY).order_by("team_key", *IN_ORDER).distinct("team_key")
    return Item.objects.filter(id__in=firsts.values("id")).order_by(*IN_ORDER)


def _next(hive: Hive) -> Item | None:
    if queries.with_status(hive, ItemStatus.RUNNING).count() >= hive.policy.max_active_items or hive_is_halted(hive):
        return None
    available = teams.Available(hive, timezone.now())
    return next((item for item in first_of_each_team(hive) if not available.lack(item)), None)


@transaction.atomic
def _start_next(hive_id: int) -> bool:
    """One transaction holds the hive's lock throughout, so no crash and no second beat starts an item twice."""
    with upkeep(hive_id) as change:
        if (item := _next(change.hive)) is None:
            return False
    try:
        references = [f"Closes {item.closes}"] if item.closes else []
        item.run = starting.start(run_specs.starter(item), run_specs.of(item), references=references)
    except Refusal as refusal:
        with upkeep(hive_id) as change:
            statuses.set_status(change, item, ItemStatus.BLOCKED, f"Its run could not start. {refusal.detail}")
    else:
        with upkeep(hive_id) as change:
            progress.follow(change, item)
    return True
