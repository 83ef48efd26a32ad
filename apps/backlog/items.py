"""The backlog's items: add, edit and order them, and settle what a person decides about one."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, QuerySet
from pydantic import ValidationError

from apps.backlog.events import ItemAdded, ItemEdited, ItemStatusChanged
from apps.backlog.models import CLOSED, QUEUED, Dependency, Item, ItemRun, ItemStatus
from apps.backlog.schemas import ItemChanges, ItemIn, Move
from apps.core import errors
from apps.core.errors import BadInput, Conflict, NotFound
from apps.core.messages import Term, mention
from apps.hives import endpoints
from apps.hives.agents import roster
from apps.hives.changes import Change, changing
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import SERVER, Rank
from apps.runs import control
from apps.runs.flows.registry import Flow
from apps.runs.models import Run
from apps.runs.options import ReviewMode, RunIn
from apps.runs.repositories import delivery
from apps.runs.review import verdicts
from hivecenter.text import clip

# These say what the work is about or may cost, and not who can do it.
NOT_ABOUT_THE_TEAM = ("attachments", "text", "budget")

# These fields of its run are the item's own, also if they were given among its options.
COLUMNS = ("repository", "done_when")

TITLE_LENGTH = 120

STARTED = (ItemStatus.RUNNING, ItemStatus.REVIEW, ItemStatus.DONE)
# An item's run is made from these fields, so they are fixed once it has started.
THE_WORK = {"objective", *COLUMNS, "run_options", "after"}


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
    blocked = Run.objects.filter(hive=hive, blocked=True)
    return items.exclude(run__in=blocked).order_by(F("run__number").asc(nulls_last=True), "number")


def run_of(item: Item | ItemIn) -> RunIn:
    """An item is taken to be a small change, unless its options say how its run begins or ask for a critic."""
    options = item.run_options
    if "objective" in options:
        raise BadInput(
            "invalid_input", "run_options.objective: give it as the item's own ", Term("`objective`", "objective"), "."
        )
    if item.repository and str(options.get("repository") or item.repository).lower() != item.repository:
        raise BadInput(
            "invalid_input",
            "run_options.repository: differs from the item's ",
            Term("`repository`", "repository"),
            ". Give one.",
        )
    if item.done_when and options.get("done_when"):
        raise BadInput(
            "invalid_input", "run_options.done_when: the item has its own ", mention("done_when"), ". Give one."
        )
    own = {name: value for name in ("objective", *COLUMNS) if (value := getattr(item, name))}
    try:
        spec = RunIn.model_validate({"flow": Flow.QUEEN, "wait_for_agents": True, **options, **own})
    except ValidationError as error:
        faults = (fault | {"loc": ("run_options", *fault["loc"])} for fault in error.errors())
        raise errors.from_validation(faults) from None
    if spec.flow == Flow.QUEEN and "triage" not in options:
        spec.triage = False
        spec.small |= "small" not in options and not spec.approve_plan and spec.review == ReviewMode.GATE
    return spec


def starter(item: Item) -> Agent:
    """Whoever starts a review is taken to have written the change, and is kept from reviewing it."""
    return item.author if item.sponsor is None or run_of(item).flow == Flow.REVIEW else item.sponsor


def team_key(item: Item) -> str:
    options = {name: value for name, value in item.run_options.items() if name not in NOT_ABOUT_THE_TEAM}
    author = item.author_id if "flow" in options else None
    return hashlib.sha256(json.dumps([item.repository, author, options], sort_keys=True).encode()).hexdigest()[:16]


def add(actor: Agent, spec: ItemIn) -> Item:
    """A queen's item is queued at once. A worker's is only proposed."""
    actor.require(Rank.WORKER, "add to the backlog")
    with changing(actor) as change:
        return create(change, actor, spec)


def propose(actor: Agent, spec: ItemIn) -> Item:
    """Whatever the actor's rank, it waits for a human. For work that a model thinks of by itself."""
    actor.require(Rank.WORKER, "add to the backlog")
    with changing(actor) as change:
        return create(change, actor, spec, proposed=True)


def create(change: Change, author: Agent, spec: ItemIn, *, proposed: bool = False, **origin: Any) -> Item:
    """Refuses before it changes anything."""
    earlier = check(change.hive, spec)
    accepted = author.is_queen and author.removed_at is None and not proposed
    unmet = any(each.status != ItemStatus.DONE for each in earlier)
    number = change.next_number("item")
    item = Item(
        hive=change.hive,
        number=number,
        position=number,
        title=spec.title or title_from(spec.objective),
        objective=spec.objective,
        priority=spec.priority,
        author=author,
        sponsor=author if accepted else None,
        status=(ItemStatus.WAITING if unmet else ItemStatus.READY) if accepted else ItemStatus.PROPOSED,
        created_at=change.now,
        changed_at=change.now,
        **origin,
    )
    set_options(item, spec)
    item.save(force_insert=True)
    Dependency.objects.bulk_create(Dependency(item=item, earlier=each) for each in earlier)
    change.emit(ItemAdded(label=item.label, title=item.title, status=ItemStatus(item.status)), item.id)
    return item


def check(hive: Hive, spec: ItemIn) -> list[Item]:
    """Refuses an item whose run could never start. Returns the items that it comes after."""
    run = run_of(spec)
    for model in filter(None, [run.model, *(run.models or ())]):
        endpoints.named(model)
    if run.agents:
        roster.all_named(list(hive.agents.present()), run.agents, "run_options.agents")
    return all_named(hive, spec.after, "after")


def set_options(item: Item, spec: ItemIn) -> None:
    run = run_of(spec)
    item.repository, item.done_when = run.repository, run.done_when
    item.run_options = {name: value for name, value in spec.run_options.items() if name not in COLUMNS}
    item.team_key = team_key(item)


def title_from(objective: str) -> str:
    return clip(objective.strip().splitlines()[0], TITLE_LENGTH)


def set_status(
    change: Change, item: Item, status: ItemStatus, reason: str | None = None, *, merging: bool = False
) -> None:
    previous = ItemStatus(item.status)
    if (previous, item.reason, item.merging) == (status, reason, merging):
        return
    item.status, item.reason, item.merging = status, reason, merging
    item.changed_at = item.changed_at if previous == status else change.now
    if previous in CLOSED:
        item.schedule = None  # The schedule may have added the next one since.
    item.save(update_fields=["status", "reason", "merging", "changed_at", "run", "sponsor", "schedule"])
    if item.run_id:
        ItemRun.objects.bulk_create([ItemRun(item=item, run_id=item.run_id)], ignore_conflicts=True)
    _announce_status(change, item, previous)
    if status == ItemStatus.DONE:
        with change.acting_as(SERVER):
            for later in Item.objects.filter(dependencies__earlier=item, status__in=QUEUED).order_by("number"):
                queue(change, later)


def queue(change: Change, item: Item) -> None:
    unmet = item.dependencies.exclude(earlier__status=ItemStatus.DONE).exists()
    set_status(change, item, ItemStatus.WAITING if unmet else ItemStatus.READY)


def follow_undo(change: Change, was: Item, item: Item, reason: str | None) -> None:
    _announce_status(change, item, ItemStatus(was.status))
    if item.run and was.status in CLOSED and item.status not in CLOSED:
        delivery.set_aside(change, item.run, None)
    if item.status in QUEUED:  # What it comes after may have been done meanwhile.
        queue(change, item)


def _announce_status(change: Change, item: Item, previous: ItemStatus) -> None:
    status, run = ItemStatus(item.status), item.run.label if item.run else None
    changed = ItemStatusChanged(
        label=item.label, title=item.title, status=status, previous=previous, reason=item.reason, run=run
    )
    change.emit(changed, item.id)


def accept(actor: Agent, reference: str | UUID) -> Item:
    actor.require(Rank.QUEEN, "accept a proposed item", human=True)
    with changing(actor) as change:
        item = find(actor, reference)
        if item.status == ItemStatus.PROPOSED:
            item.sponsor = actor
            queue(change, item)
        elif item.status == ItemStatus.DROPPED:
            raise Conflict("item_dropped", f"{item.label} has been dropped. Reopen it if you want it after all.")
    return item


@transaction.atomic
def retry(actor: Agent, reference: str | UUID) -> Item:
    """It gets a new run that starts from nothing. To build on the last one, send that run back instead."""
    actor.require(Rank.QUEEN, "retry an item")
    with changing(actor) as change:
        item = find(actor, reference)
        if item.status not in (ItemStatus.BLOCKED, ItemStatus.REVIEW, ItemStatus.DROPPED):
            raise Conflict("nothing_to_retry", f"{item.label} is {item.status}, so there is nothing to try again.")
        if item.sponsor_id is None:
            actor.require(Rank.QUEEN, "accept a proposed item", human=True)
        run, item.run, item.sponsor = item.run, None, actor
        queue(change, item)
    _let_go(actor, run, f"{item.label} was started again from nothing.")
    return item


@transaction.atomic
def finish(actor: Agent, reference: str | UUID) -> Item:
    """For work that was done or merged some other way. What comes after it may then start."""
    actor.require(Rank.QUEEN, "call an item done", human=True)
    with changing(actor) as change:
        item = find(actor, reference)
        if item.status == ItemStatus.DONE:  # A revert of its run goes on.
            return item
        set_status(change, item, ItemStatus.DONE)
    _let_go(actor, item.run, f"{item.label} was called done, and its change was not merged from here.")
    return item


@transaction.atomic
def drop(actor: Agent, reference: str | UUID) -> Item:
    """Stops its run. The item stays on record, so that an import does not bring it back."""
    actor.require(Rank.WORKER, "drop an item")
    with changing(actor) as change:
        item = find(actor, reference)
        if item.author_id != actor.id or item.sponsor_id:
            actor.require(Rank.QUEEN, "drop an item that is not one's own proposal")
        if item.status == ItemStatus.DONE:
            raise Conflict("item_done", f"{item.label} is done, and other items may rest on it, so it stays.")
        set_status(change, item, ItemStatus.DROPPED)
    _let_go(actor, item.run, f"{item.label} was dropped.")
    return item


@transaction.atomic
def take_back(actor: Agent, reference: str | UUID) -> bool:
    """Undo adding an item. Returns whether it is gone: one that has started, or that another waits for, is dropped."""
    item = drop(actor, reference)
    others_rely = item.source or item.schedule_id or Dependency.objects.filter(earlier=item).exists()
    if item.run_id or others_rely or item.author_id != actor.id:
        return False
    item.delete()
    return True


def bring_to(actor: Agent, item: Item, status: ItemStatus) -> Item:
    if status == item.status or {status, item.status} <= set(QUEUED):
        return item
    if status in CLOSED:
        return (finish if status == ItemStatus.DONE else drop)(actor, item.id)
    if status in QUEUED:
        return (accept if item.status == ItemStatus.PROPOSED else retry)(actor, item.id)
    raise BadInput("invalid_input", f"status: only its run makes an item {status}. Give ready, done or dropped.")


def _let_go(actor: Agent, run: Run | None, why: str) -> None:
    """A run that no item wants any more is stopped, and leaves the inbox."""
    if run is None:
        return
    if run.active:
        control.cancel(actor, run.id)
    elif run.blocked and actor.human:
        verdicts.dismiss(actor, run.id)
    with changing(actor) as change:
        delivery.set_aside(change, Run.objects.get(id=run.id), why)


@transaction.atomic
def edit(actor: Agent, reference: str | UUID, changes: ItemChanges) -> Item:
    actor.require(Rank.QUEEN, "change a backlog item")
    with changing(actor) as change:
        item = find(actor, reference)
        now = _as_input(item)
        given = changes.model_dump(exclude_unset=True, exclude={"status"})
        given = {
            name: value
            for name, value in given.items()
            if (value is not None or name == "repository") and value != getattr(now, name)
        }
        if "objective" in given and item.title == title_from(item.objective):
            given.setdefault("title", title_from(given["objective"]))
        if given:
            _apply(change, item, now.model_copy(update=given), set(given))
    return bring_to(actor, item, changes.status) if changes.status else item


def move(actor: Agent, reference: str | UUID, spec: Move) -> Item:
    actor.require(Rank.QUEEN, "reorder the backlog")
    with changing(actor) as change:
        item, neighbour = find(actor, reference), find(actor, spec.above or spec.below or "")
        if item == neighbour:
            raise BadInput("invalid_input", f"{item.label} cannot be its own neighbour. Name another item.")
        items = Item.objects.filter(hive=change.hive)
        gap = neighbour.position + (spec.below is not None)
        # The items in between close up, so the positions stay those of the hive's numbers.
        if gap > item.position:
            items.filter(position__gt=item.position, position__lt=gap).update(position=F("position") - 1)
            gap -= 1
        else:
            items.filter(position__gte=gap, position__lt=item.position).update(position=F("position") + 1)
        item.priority, item.position = neighbour.priority, gap
        item.save(update_fields=["priority", "position"])
        _announce(change, item, {"position"})
    return item


def _as_input(item: Item) -> ItemIn:
    after = [each.earlier.label for each in item.dependencies.select_related("earlier").order_by("earlier__number")]
    fields = ("objective", "title", "priority", *COLUMNS, "run_options")
    return ItemIn.model_construct(**{name: getattr(item, name) for name in fields}, after=after)


def _apply(change: Change, item: Item, spec: ItemIn, changed: set[str]) -> None:
    if changed & THE_WORK:
        if item.status in STARTED:
            raise Conflict(
                "item_started",
                f"{item.label} is {item.status}, so only its title and priority can change. Send its run a note or "
                "send it back, or drop the item, change it and retry it.",
            )
        earlier = check(change.hive, spec)
        set_options(item, spec)
        if "after" in changed:
            _refuse_circle(item, earlier)
            item.dependencies.all().delete()
            Dependency.objects.bulk_create(Dependency(item=item, earlier=each) for each in earlier)
    item.objective, item.title, item.priority = spec.objective, spec.title or item.title, spec.priority
    item.save()
    _announce(change, item, changed)
    if item.status in QUEUED:
        queue(change, item)


def _refuse_circle(item: Item, earlier: list[Item]) -> None:
    graph = defaultdict(list)
    edges = Dependency.objects.filter(item__hive_id=item.hive_id).values_list("item__number", "earlier__number")
    for later, before in edges:
        graph[later].append(before)
    graph[item.number] = [each.number for each in earlier]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = " after ".join(f"{Item.PREFIX}-{number}" for number in error.args[1][::-1][:20])
        raise BadInput(
            "circular_dependency", f"after: this would make a circle, in which none could start: {circle}."
        ) from None


def _announce(change: Change, item: Item, fields: set[str]) -> None:
    edited = ItemEdited(label=item.label, title=item.title, status=ItemStatus(item.status), fields=sorted(fields))
    change.emit(edited, item.id)
