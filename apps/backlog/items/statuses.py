"""Every change of an item's status goes through here, and so reaches the items that come after it."""

from apps.backlog.event_types import ItemStatusChanged
from apps.backlog.models import QUEUED, Item, ItemStatus
from apps.hives.events.changes import Change
from apps.hives.vocabulary import SERVER


def set_status(
    change: Change, item: Item, status: ItemStatus, reason: str | None = None, *, merging: bool = False
) -> None:
    previous = ItemStatus(item.status)
    if (previous, item.reason) == (status, reason):
        return
    item.status, item.reason, item.merging = status, reason, merging
    item.changed_at = item.changed_at if previous == status else change.now
    item.save(update_fields=["status", "reason", "merging", "changed_at", "run", "sponsor"])
    run = item.run.label if item.run else None
    change.emit(
        ItemStatusChanged(label=item.label, title=item.title, status=status, previous=previous, reason=reason, run=run),
        item.id,
    )
    if status == ItemStatus.DONE:
        with change.acting_as(SERVER):
            for later in Item.objects.filter(dependencies__earlier=item, status__in=QUEUED).order_by("number"):
                queue(change, later)


def queue(change: Change, item: Item) -> None:
    unmet = item.dependencies.exclude(earlier__status=ItemStatus.DONE).exists()
    set_status(change, item, ItemStatus.WAITING if unmet else ItemStatus.READY)
