"""Change what an item asks for, what it comes after, and its place in the order."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from uuid import UUID

from django.db import transaction
from django.db.models import F

from apps.backlog.event_types import ItemEdited
from apps.backlog.items import adding, queries, settling, statuses
from apps.backlog.models import QUEUED, Dependency, Item, ItemStatus
from apps.backlog.schemas import ItemChanges, ItemIn, Move
from apps.hives.errors import BadInput, Conflict
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank

STARTED = (ItemStatus.RUNNING, ItemStatus.REVIEW, ItemStatus.DONE)
# What its run is made from.
THE_WORK = {"objective", "repository", "run_options", "after"}


@transaction.atomic
def edit(actor: Agent, reference: str | UUID, changes: ItemChanges) -> Item:
    actor.require(Rank.QUEEN, "change a backlog item")
    with changing(actor) as change:
        item = queries.find(actor, reference)
        now = _as_input(item)
        given = changes.model_dump(exclude_unset=True, exclude={"status"})
        given = {
            name: value
            for name, value in given.items()
            if (value is not None or name == "repository") and value != getattr(now, name)
        }
        if "objective" in given and item.title == adding.title_from(item.objective):
            given.setdefault("title", adding.title_from(given["objective"]))
        if given:
            _apply(change, item, now.model_copy(update=given), set(given))
    return settling.bring_to(actor, item, changes.status) if changes.status else item


def move(actor: Agent, reference: str | UUID, spec: Move) -> Item:
    actor.require(Rank.QUEEN, "reorder the backlog")
    with changing(actor) as change:
        item, neighbour = queries.find(actor, reference), queries.find(actor, spec.above or spec.below or "")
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
    fields = ("objective", "title", "priority", "repository", "run_options")
    return ItemIn.model_construct(**{name: getattr(item, name) for name in fields}, after=after)


def _apply(change: Change, item: Item, spec: ItemIn, changed: set[str]) -> None:
    if changed & THE_WORK:
        if item.status in STARTED:
            raise Conflict(
                "item_started",
                f"{item.label} is {item.status}, so only its title and priority can change. Send its run a note or "
                "send it back, or drop the item, change it and retry it.",
            )
        earlier = adding.check(change.hive, spec)
        adding.set_options(item, spec)
        if "after" in changed:
            _refuse_circle(item, earlier)
            item.dependencies.all().delete()
            Dependency.objects.bulk_create(Dependency(item=item, earlier=each) for each in earlier)
    item.objective, item.title, item.priority = spec.objective, spec.title or item.title, spec.priority
    item.save()
    _announce(change, item, changed)
    if item.status in QUEUED:
        statuses.queue(change, item)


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
