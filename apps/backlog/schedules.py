"""Schedules: add, change and remove them, and add their items when they are due."""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from pydantic import ValidationError

from apps.backlog import cron, items, progress
from apps.backlog.events import ScheduleAdded, ScheduleEdited, ScheduleFired, ScheduleRemoved, ScheduleSkipped
from apps.backlog.models import CLOSED, ItemStatus, Schedule
from apps.backlog.schemas import ItemIn, ScheduleChanges, ScheduleIn, ScheduleOut, Timing
from apps.core.errors import NotFound, Refusal, from_validation
from apps.core.paging import Page, PageQuery, cut
from apps.hives.changes import Change, changing, upkeep
from apps.hives.models import Agent, Event, Hive
from apps.hives.vocabulary import Rank
from apps.runs.board import Board

TIMES_SHOWN = 3


def add(actor: Agent, spec: ScheduleIn) -> Schedule:
    actor.require(Rank.QUEEN, "add a schedule")
    with changing(actor) as change:
        schedule = Schedule(
            hive=change.hive,
            number=change.next_number("schedule"),
            cron=spec.cron,
            time_zone=spec.time_zone,
            author=actor,
            created_at=change.now,
        )
        _set_item(change, schedule, spec.item)
        schedule.next_at = None if spec.paused else next_time(change.hive, schedule, change.now)
        schedule.save()
        change.emit(ScheduleAdded(label=schedule.label, title=title(schedule)), schedule.id)
    return schedule


def edit(actor: Agent, reference: str | UUID, changes: ScheduleChanges) -> Schedule:
    """Times that passed while it was paused are not made up for."""
    actor.require(Rank.QUEEN, "change a schedule")
    with changing(actor) as change:
        schedule = find(actor, reference)
        timing = (schedule.cron, schedule.time_zone)
        paused = schedule.next_at is None if changes.paused is None else changes.paused
        schedule.cron = changes.cron or schedule.cron
        if "time_zone" in changes.model_fields_set:
            schedule.time_zone = changes.time_zone
        if changes.item:
            _set_item(change, schedule, changes.item)
        if paused:
            schedule.next_at = None
        elif schedule.next_at is None or timing != (schedule.cron, schedule.time_zone):
            schedule.next_at = next_time(change.hive, schedule, change.now)
        schedule.author = actor
        schedule.save()
        fields = sorted(changes.model_fields_set)
        change.emit(ScheduleEdited(label=schedule.label, title=title(schedule), fields=fields), schedule.id)
    return schedule


def remove(actor: Agent, reference: str | UUID) -> ScheduleOut:
    """The items that it has added stay."""
    actor.require(Rank.QUEEN, "remove a schedule")
    with changing(actor) as change:
        schedule = find(actor, reference)
        shown = present(change.hive, schedule)
        change.emit(ScheduleRemoved(label=schedule.label, title=shown.title), schedule.id)
        schedule.delete()
    return shown


def follow_time_zone(change: Change, event: Event) -> None:
    """When the hive gets a time zone, the schedules that have none of their own move with it."""
    if "time_zone" in (event.data["changes"].get("policy") or {}):
        for schedule in Schedule.objects.filter(hive=change.hive, time_zone=None, next_at__gt=change.now):
            schedule.next_at = next_time(change.hive, schedule, change.now)
            schedule.save(update_fields=["next_at"])


def find(reader: Agent, reference: str | UUID) -> Schedule:
    if schedule := Schedule.objects.filter(Schedule.called(reference), hive_id=reader.hive_id).first():
        return schedule
    raise NotFound("schedule_not_found", f"This hive has no schedule {str(reference)[:60]!r}.")


def listing(reader: Agent, query: PageQuery) -> Page[ScheduleOut]:
    rows, cursor = cut(Schedule.objects.filter(hive_id=reader.hive_id), query, "number")
    return Page[ScheduleOut](items=[present(reader.hive, row) for row in rows], next=cursor)


def present(hive: Hive, schedule: Schedule) -> ScheduleOut:
    zone = _zone(hive, schedule)
    return ScheduleOut(
        **{name: getattr(schedule, name) for name in ("id", "label", "cron", "item", "next_at", "last_at", "skipped")},
        title=title(schedule),
        time_zone=zone,
        paused=schedule.next_at is None,
        in_words=cron.in_words(schedule.cron),
        next_times=_coming(schedule.cron, zone) if schedule.next_at else [],
    )


def explain(hive: Hive, typed: Mapping[str, str]) -> str:
    """What a cron line and a time zone would mean, or what is wrong with them."""
    try:
        timing = Timing.model_validate(typed)
    except ValidationError as error:
        return from_validation(error.errors()).message if "cron" in typed else ""
    zone = timing.time_zone or hive.policy.time_zone
    return f"{cron.in_words(timing.cron)}, {zone} time. Next: {'; '.join(_coming(timing.cron, zone))}."


def _coming(line: str, zone: str) -> list[str]:
    now = timezone.now()
    return [cron.time_in_words(moment, zone, now) for moment in islice(cron.times(line, zone, now), TIMES_SHOWN)]


def next_time(hive: Hive, schedule: Schedule, now: datetime) -> datetime | None:
    return next(cron.times(schedule.cron, _zone(hive, schedule), now), None)


def title(schedule: Schedule) -> str:
    return schedule.item.get("title") or items.title_from(schedule.item["objective"])


def _zone(hive: Hive, schedule: Schedule) -> str:
    return schedule.time_zone or hive.policy.time_zone


def _set_item(change: Change, schedule: Schedule, spec: ItemIn) -> None:
    """A fault is refused now, while someone is there to read about it."""
    try:
        earlier = items.check(change.hive, spec)
    except Refusal as refusal:
        raise refusal.at("item") from None
    # Labels stay true in an imported copy of the hive, and ids do not.
    schedule.item = spec.model_dump(mode="json") | {"after": [item.label for item in earlier]}


def due() -> QuerySet[Schedule]:
    found = Schedule.objects.filter(next_at__lte=timezone.now(), hive__archived_at=None)
    return found.order_by("next_at").only("hive")


def fire(found: Schedule) -> None:
    """The next time is counted from now, so however many times an outage covered, it fires once."""
    with upkeep(found.hive_id) as change:
        # Of two beats that both found it due, the second no longer finds it so under the lock.
        if schedule := Schedule.objects.filter(id=found.id, next_at__lte=change.now).first():
            schedule.skipped = _add_item(change, schedule)
            schedule.last_at, schedule.next_at = change.now, next_time(change.hive, schedule, change.now)
            schedule.save(update_fields=["skipped", "last_at", "next_at"])
            if schedule.skipped:
                about = ScheduleSkipped(label=schedule.label, title=title(schedule), cause=schedule.skipped)
                change.emit(about, schedule.id)


def _add_item(change: Change, schedule: Schedule) -> str | None:
    """Returns why it added none."""
    if last := schedule.items.exclude(status__in=CLOSED).first():
        ended = last.run if last.status == ItemStatus.REVIEW else None
        if not (ended and progress.changed_nothing(Board(change.hive, ended, change.now))):
            return f"Its last item, {last.label}, was still {last.status}."
        schedule.items.remove(last)  # It goes on waiting for a human, and has no change that the next could repeat.
    try:
        item = items.create(change, schedule.author, ItemIn.model_validate(schedule.item), schedule=schedule)
    except Refusal as refusal:
        return refusal.message
    change.emit(ScheduleFired(label=schedule.label, title=item.title, item=item.label), schedule.id)
    return None
