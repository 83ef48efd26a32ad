"""Add the items of the schedules that are due."""

from django.db.models import QuerySet
from django.utils import timezone

from apps.backlog.event_types import ScheduleFired, ScheduleSkipped
from apps.backlog.items import adding
from apps.backlog.models import CLOSED, Schedule
from apps.backlog.schedules import managing
from apps.backlog.schemas import ItemIn
from apps.hives.errors import Refusal
from apps.hives.events.changes import Change, upkeep


def due() -> QuerySet[Schedule]:
    found = Schedule.objects.filter(next_at__lte=timezone.now(), hive__archived_at=None)
    return found.order_by("next_at").only("hive")


def fire(found: Schedule) -> None:
    """The next time is counted from now, so however many times an outage covered, it fires once."""
    with upkeep(found.hive_id) as change:
        # Of two beats that both found it due, the second no longer finds it so under the lock.
        if schedule := Schedule.objects.filter(id=found.id, next_at__lte=change.now).first():
            schedule.skipped = _add_item(change, schedule)
            schedule.last_at, schedule.next_at = change.now, managing.next_time(change.hive, schedule, change.now)
            schedule.save(update_fields=["skipped", "last_at", "next_at"])
            if schedule.skipped:
                about = ScheduleSkipped(label=schedule.label, title=managing.title(schedule), cause=schedule.skipped)
                change.emit(about, schedule.id)


def _add_item(change: Change, schedule: Schedule) -> str | None:
    """Returns why it added none."""
    if unfinished := schedule.items.exclude(status__in=CLOSED).first():
        return f"Its last item, {unfinished.label}, was still {unfinished.status}."
    try:
        item = adding.create(change, schedule.author, ItemIn.model_validate(schedule.item), schedule=schedule)
    except Refusal as refusal:
        return refusal.detail
    change.emit(ScheduleFired(label=schedule.label, title=item.title, item=item.label), schedule.id)
    return None
