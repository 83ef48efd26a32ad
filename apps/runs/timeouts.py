"""Act on what time has done to a run: lapsed leases, steps that nobody came for, lost hints, the time cap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.hives import ledger
from apps.hives.changes import Change, upkeep
from apps.hives.models import Event, Hive
from apps.hives.vocabulary import Rank
from apps.runs import engine
from apps.runs.board import OFFER_HEAD_START, RETRY_HEAD_START, Board
from apps.runs.models import ACTIVE, OPEN, Run, RunStatus, Step, StepStatus
from apps.runs.repositories import merge_queue
from apps.runs.steps import attempts
from apps.runs.team import scores
from hivecenter.durations import spell

# A full sweep comes this often in any case, since what an agent's claims list changes without an event.
FULL_SWEEP_SECONDS = 30

# The sweep comes every 2 s. A gap this long means that the server was down.
OUTAGE = timedelta(seconds=8)

# Each of these gives the ids of a hive's steps that are held, but only wait for a human. Higher apps add them.
HELD_UP: list[Callable[[Hive], QuerySet[Any, Any]]] = []


@dataclass
class RunClock:
    hive: Hive
    run: Run
    now: datetime

    @classmethod
    def of(cls, run_id: UUID, now: datetime) -> "RunClock":
        run = Run.objects.select_related("hive").defer("diff", "text", "previous", "merge_requests").get(id=run_id)
        return cls(run.hive, run, now)

    @cached_property
    def seconds_charged(self) -> float:
        """Waiting for a seat or for a human is free."""
        going = self.run.status == RunStatus.RUNNING and not self.hive.paused
        spending = going and (self._at_work() if self._leases else self._ignored())
        return (self.now - self.run.swept_at).total_seconds() if spending else 0

    def needs_full_sweep(self) -> bool:
        run = self.run
        # While every open step is held, the hive's other events matter only if they use up the day's budget.
        all_at_work = self._leases and not self._waiting_since
        news = Event.objects.filter(hive=self.hive, seq=self.hive.last_seq, at__gte=run.swept_at)
        return (
            any(lease is None or lease <= self.now for lease in self._leases)
            or (not all_at_work and len(self._leases) >= run.settings["max_parallel"])
            or run.running_seconds + self.seconds_charged >= 60 * run.budget["minutes"]
            or len({moment.timestamp() // FULL_SWEEP_SECONDS for moment in (run.swept_at, self.now)}) > 1
            or (news.exists() and (not all_at_work or ledger.exhausted(self.hive) is not None))
            or any(run.swept_at <= deadline <= self.now for deadline in self._deadlines())
        )

    def tick(self) -> None:
        """Of two sweeps at once, only one finds the last time as it read it."""
        seconds = self.run.running_seconds + self.seconds_charged
        Run.objects.filter(id=self.run.id, swept_at=self.run.swept_at).update(
            swept_at=self.now, running_seconds=seconds
        )

    def _at_work(self) -> bool:
        held_up = (~Q(id__in=steps(self.hive)) for steps in HELD_UP)
        return self.run.steps.filter(*held_up, status=StepStatus.RUNNING).exists()

    def _ignored(self) -> bool:
        """Agents keep calling, have no other run to work on, and take no step. Only its time cap ends such a run."""
        others = Step.objects.filter(status__in=OPEN, run__hive=self.hive, run__status=RunStatus.RUNNING)
        since = max(self.now - self.hive.lease, min(self._waiting_since, default=self.now))
        return (
            not self.run.settings.get("wait_for_agents")
            and any(seen and seen > since and not (rests and rests > self.now) for seen, _, rests in self._agents)
            and not others.exclude(run=self.run).exists()
        )

    def _deadlines(self) -> Iterator[datetime]:
        """When a step that waits may go to another agent than before, or count as unattended."""
        lease = self.hive.lease
        if waiting := self._waiting_since:
            waits = (timedelta(0), OFFER_HEAD_START, RETRY_HEAD_START, lease)
            yield from (ready_at + wait for ready_at in waiting for wait in waits)
            yield from (moment + lease for times in self._agents for moment in times if moment)
            yield from (datetime.fromtimestamp(until, UTC) for until in self.run.cooling.values())

    @cached_property
    def _waiting_since(self) -> set[datetime]:
        return set(self.run.steps.filter(status=StepStatus.PENDING).values_list("ready_at", flat=True))

    @cached_property
    def _leases(self) -> list[datetime | None]:
        return list(self.run.steps.filter(status=StepStatus.RUNNING).values_list("lease_until", flat=True))

    @cached_property
    def _agents(self) -> list[tuple[Any, ...]]:
        agents = self.hive.agents.present().filter(person=None, endpoint=None).exclude(rank=Rank.OBSERVER)
        return list(agents.values_list("last_seen_at", "joined_at", "record__rests_until"))


def server_was_down(run: Run, now: datetime) -> bool:
    return abs(now - run.swept_at) > OUTAGE


def in_motion() -> QuerySet[Run]:
    """Time does nothing to a run that is paused or waiting, once its steps in progress have ended."""
    holding = Step.objects.filter(status=StepStatus.RUNNING).values("run")
    going = Q(status=RunStatus.RUNNING, hive__paused=False)
    return Run.objects.filter(going | Q(id__in=holding), status__in=ACTIVE).only("hive")


def sweep(run: Run) -> None:
    """Most sweeps find that nothing can have changed. Those take no lock and load no step's contents."""
    clock = RunClock.of(run.id, timezone.now())
    if server_was_down(clock.run, clock.now) or clock.needs_full_sweep():
        _full_sweep(run)
    else:
        clock.tick()


def _full_sweep(run: Run) -> None:
    with upkeep(run.hive_id) as change:
        # Heartbeats take no hive lock, so they are held off by their rows.
        list(Step.objects.filter(run=run, status=StepStatus.RUNNING).select_for_update(no_key=True).values_list("id"))
        board = Board(change.hive, Run.objects.get(id=run.id), change.now)
        run = board.run
        if not run.active:
            return
        going = run.status == RunStatus.RUNNING and not change.hive.paused
        if server_was_down(run, change.now):
            _extend(change, board)
        else:
            run.running_seconds += RunClock(change.hive, run, change.now).seconds_charged
        run.swept_at = change.now
        run.save(update_fields=["swept_at", "running_seconds"])
        for step in board.with_status(StepStatus.RUNNING):
            if step.lease_until is None and going:
                engine.dispatch(step)
            elif step.lease_until and step.lease_until <= change.now:
                attempts.lapse(
                    change,
                    board,
                    step,
                    f"{step.agent_name} sent no heartbeat for {spell(board.lease.total_seconds())}, so its lease "
                    "lapsed.",
                )
        merge_queue.give_up_if_futile(change, board)
        _fail_unattended(change, board)
        engine.settle(change, board)


def _extend(change: Change, board: Board) -> None:
    """Once, so that downtime uses up no retry, and a server that keeps failing still lets the run end.

    If the clock has gone back, every wait starts again, or it would last until the clock had caught up.
    """
    if went_back := board.run.swept_at > change.now:
        board.run.cooling = {}
        board.run.save(update_fields=["cooling"])
        for record in scores.resting(change.hive):
            scores.end_rest(record.agent)
    for step in board.steps.values():
        if step.status in OPEN and (went_back or not step.extended):
            step.lease_until = step.lease_until and change.now + board.lease
            step.ready_at, step.extended = change.now, True
            step.save(update_fields=["lease_until", "ready_at", "extended"])


def _fail_unattended(change: Change, board: Board) -> None:
    pending = board.with_status(StepStatus.PENDING)
    if not board.may_start_steps:  # Nobody could have taken them.
        Step.objects.filter(id__in=[step.id for step in pending]).update(ready_at=change.now)
        for step in pending:
            step.ready_at = change.now
        return
    for step in pending:
        if step.ready_at + board.lease > change.now or _waits_for_agents(board, step):
            continue
        if all(board.heard_at(board.agent(mate.id)) + board.lease <= change.now for mate in board.eligible(step)):
            earlier = step.cause if step.lineage and step.lineage[-1]["agent"] else ""
            silent = f"{step.seat} was not" if step.seat else "No agent that may take it was"
            cause = f"{earlier} {silent} heard from for {spell(board.lease.total_seconds())}."
            attempts.fail(change, board, step, cause.strip())
        elif _only_listens(board, step):
            attempts.fail(change, board, step, f"{step.seat} calls the server, but has never asked for a step.")


def _only_listens(board: Board, step: Step) -> bool:
    """An agent that only uses the memory would hold up the seats that have spoken for as long as it keeps calling."""
    spoken = any(other.seat for other in board.with_status(StepStatus.DONE))
    return bool(step.seat) and spoken and not any(mate.claims for mate in board.eligible(step))


def _waits_for_agents(board: Board, step: Step) -> bool:
    """A vote waits for a team that is away, but one lost seat does not hold up the seats that are there.

    An answer may come long after the agents have gone home, so the whole run waits until one takes its step again.
    """
    if not (board.waits_for_agents or any(each.has_asked for each in board.with_status(StepStatus.PENDING))):
        return False
    return not step.seat or not any(board.mate(agent).present for agent in board.team.values())
