from collections.abc import Sequence
from uuid import UUID

from django.db.models import Count, F, QuerySet

from apps.backlog.models import Item, ItemStatus
from apps.hives.errors import BadInput, NotFound
from apps.hives.models import Agent, Hive


def find(reader: Agent, reference: str | UUID) -> Item:
    if item := Item.objects.filter(Item.called(reference), hive_id=reader.hive_id).first():
        return item
    raise NotFound("item_not_found", f"This hive has no backlog item {str(reference)[:60]!r}.")


def all_named(hive: Hive, references: Sequence[str], field: str) -> list[Item]:
    found = {}
    for reference in references:
        if not (item := Item.objects.filter(Item.called(reference), hive=hive).only("number", "status").first()):
            raise BadInput("item_not_found", f"{field}: there is no item {reference[:60]!r}. Name one such as T-3.")
        found[item.id] = item
    return list(found.values())


def with_status(hive: Hive, *statuses: str) -> QuerySet[Item]:
    return Item.objects.filter(hive=hive, status__in=statuses)


def counts(hive: Hive) -> dict[str, int]:
    found = dict(Item.objects.filter(hive=hive).values_list("status").annotate(count=Count("*")))
    return {status.value: found.get(status, 0) for status in ItemStatus}


def needing_human(hive: Hive) -> QuerySet[Item]:
    """What has stopped comes before what is proposed. One whose run is in the inbox as blocked is left out."""
    items = with_status(hive, ItemStatus.BLOCKED, ItemStatus.REVIEW, ItemStatus.PROPOSED).filter(merging=False)
    return items.exclude(run__blocked=True).order_by(F("run__number").asc(nulls_last=True), "number")
