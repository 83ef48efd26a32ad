"""Start the items whose turn has come and whose agents are there, and resume those that today's budget paused."""

from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from apps.backlog import items, progress
from apps.backlog.models import IN_ORDER, Item, ItemStatus
from apps.core.errors import Conflict, Refusal
from apps.hives import ledger
from apps.hives.changes import changing, upkeep
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.runs import engine, launch
from apps.runs.board import Board, budget_reached
from apps.runs.events import RunResumed
from apps.runs.flows.registry import FLOWS
from apps.runs.models import Run, RunStatus, StepStatus
from apps.runs.options import ReviewMode, RunIn
from apps.runs.repositories import offers
from apps.runs.team import scores
from apps.runs.team.assignment import Teammate


class Available:
    """The agents that would take a step now: models, and those that claim steps and were heard from within a lease."""

    def __init__(self, hive: Hive, now: datetime) -> None:
        self.hive, self.now = hive, now

    @cached_property
    def mates(self) -> dict[Agent, Teammate]:
        agents = self.hive.agents.present().filter(person=None, temporary=False).exclude(rank=Rank.OBSERVER)
        mates = {agent: scores.mate(agent, self.hive, self.now) for agent in agents.select_related("record")}
        return {
            agent: mate
            for agent, mate in mates.items()
            if mate.model_backed or (mate.present and scores.record_of(agent).claimed_at)
        }

    @cached_property
    def rest(self) -> str | None:
        record = scores.resting(self.hive).first()
        return f"It waits for {record.agent.name}, which rests. {record.rest_reason}" if record else None

    @cached_property
    def held(self) -> dict[str, str]:
        """By repository: why its base keeps its items waiting."""
        return offers.base_holds(self.hive, self.now)

    def can_merge(self, repository: str | None) -> bool:
        if repository in self.held:
            return False
        return any("merge" in mate.abilities and repository in mate.repositories for mate in self.mates.values())

    def lack(self, item: Item, *, by_hand: bool = False) -> str | None:
        """What keeps the item from starting, in words. A refusal of its run is left for the start to record."""
        try:
            spec = items.run_of(item)
        except Refusal:
            return None
        flow, served = FLOWS[spec.flow], sorted({name for mate in self.mates.values() for name in mate.repositories})
        if flow.plans and spec.repository and spec.repository not in served:
            others = f" Those that are up serve {', '.join(served)}." if served else ""
            return f"It waits for a worker that serves {spec.repository}.{others}"
        if flow.plans and not spec.repository and len(served) > 1:
            return f"It names no repository, and the workers serve {', '.join(served)}. Give it one."
        if flow.plans and served and not by_hand and (hold := self.held.get(spec.repository or served[0])):
            return hold
        needed, found = _needed(self.hive, spec), len(self._team(item, spec))
        if spec.model or spec.models or found >= needed:
            return None
        if not self.mates:
            return "It waits for a worker: no agent is asking for steps. Start “hivecenter work”, or give it a model."
        return (
            self.rest
            or f"It waits for agents: its run needs {needed}, and {found} of those who may take part are there."
        )

    def _team(self, item: Item, spec: RunIn) -> list[Agent]:
        named = None if spec.agents is None else {name.lower() for name in spec.agents}
        flow = FLOWS[spec.flow]
        author = item.author_id if flow.dimensions and not flow.plans else None
        return [
            agent
            for agent, mate in self.mates.items()
            if (agent.is_worker if named is None else agent.name.lower() in named)
            if mate.serves(spec.repository) and agent.id != author and not mate.resting
        ]


def _needed(hive: Hive, spec: RunIn) -> int:
    flow = FLOWS[spec.flow]
    if not flow.dimensions:
        return max(flow.fewest_seats, spec.seats or 0)
    if spec.review == ReviewMode.CRITIC:
        return 2
    if spec.small and not spec.dimensions:
        return 3 if hive.policy.trigger_paths else 2
    return len(spec.dimensions or flow.dimensions) + flow.plans


def hives_with_ready_items() -> QuerySet[Hive]:
    ready = Item.objects.filter(hive=OuterRef("id"), status=ItemStatus.READY)
    return Hive.objects.filter(Exists(ready), paused=False, archived_at=None)


def fill_free_places(hive: Hive) -> None:
    """It looks without the lock first, so a backlog that only waits holds up no writer."""
    while _next(hive) and _start_next(hive.id):
        pass


def hive_is_halted(hive: Hive) -> str | None:
    return "The hive is paused." if hive.paused else ledger.exhausted(hive)


def first_of_each_team(hive: Hive) -> QuerySet[Item]:
    firsts = items.with_status(hive, ItemStatus.READY).order_by("team_key", *IN_ORDER).distinct("team_key")
    return Item.objects.filter(id__in=firsts.values("id")).order_by(*IN_ORDER)


def places_taken(hive: Hive) -> int:
    """An item whose step has asked the human gives up its place."""
    return items.with_status(hive, ItemStatus.RUNNING).exclude(run__steps__status=StepStatus.WAITING).count()


def _next(hive: Hive) -> Item | None:
    if places_taken(hive) >= hive.policy.max_active_items or hive_is_halted(hive):
        return None
    available = Available(hive, timezone.now())
    return next((item for item in first_of_each_team(hive) if not available.lack(item)), None)


@transaction.atomic
def _start_next(hive_id: int) -> bool:
    """One transaction holds the hive's lock throughout, so no crash and no second beat starts an item twice."""
    with upkeep(hive_id) as change:
        if (item := _next(change.hive)) is None:
            return False
    _launch(item)
    return True


@transaction.atomic
def start(actor: Agent, reference: str | UUID) -> Item:
    """A human starts a ready item at once, out of its turn and even on a base whose checks fail."""
    actor.require(Rank.QUEEN, "start an item", human=True)
    with changing(actor) as change:
        item = items.find(actor, reference)
        if item.status != ItemStatus.READY:
            raise Conflict("not_ready", f"{item.label} is {item.status}, and only a ready item can be started.")
        if why := hive_is_halted(change.hive) or Available(change.hive, change.now).lack(item, by_hand=True):
            raise Conflict("cannot_start", f"{item.label} cannot start. {why}")
    _launch(item)
    return item


def _launch(item: Item) -> None:
    hive_id = item.hive_id
    try:
        references = [f"Closes {item.closes}"] if item.closes else []
        item.run = launch.start(items.starter(item), items.run_of(item), references=references)
    except Refusal as refusal:
        with upkeep(hive_id) as change:
            items.set_status(change, item, ItemStatus.BLOCKED, f"Its run could not start. {refusal.message}")
    else:
        with upkeep(hive_id) as change:
            progress.follow(change, item)


def paused_by_a_budget() -> QuerySet[Run]:
    runs = Run.objects.filter(status=RunStatus.PAUSED, spent_budget__isnull=False, hive__paused=False)
    runs = runs.filter(item__status__in=[ItemStatus.RUNNING, ItemStatus.REVIEW])
    return runs.select_related("hive").defer("diff", "text", "previous")


def resume_if_funded(found: Run) -> None:
    """A run that has used up its own budget stays paused for a human."""
    if budget_reached(found.hive, found):
        return
    with upkeep(found.hive_id) as change:
        if run := paused_by_a_budget().filter(id=found.id).first():
            board, run.spent_budget = Board(change.hive, run, change.now), None
            engine.wake(change, board)
            engine.set_status(change, board, RunStatus.RUNNING, RunResumed())
            engine.settle(change, board)
