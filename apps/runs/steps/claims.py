"""Claim a step, keep its lease, and report on it. Outside agents and models use the same services."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from django.utils import timezone
from pydantic import ValidationError

from apps.core import errors, fast_sql, transactions
from apps.core.errors import Conflict, Forbidden
from apps.core.messages import Term
from apps.hives import feed, long_poll
from apps.hives.changes import Change, changing
from apps.hives.events import event_type
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import QueenType, Rank
from apps.llm.usage import Usage
from apps.runs import engine, notes, runs
from apps.runs.board import Board, active_runs, charge, find_step
from apps.runs.models import Run, RunStatus, Step, StepStatus
from apps.runs.repositories import merge_queue, offers
from apps.runs.repositories.schemas import NO_OFFER, Offer
from apps.runs.schemas import Asking, Heartbeat, HeartbeatReply, Release, StepDetail
from apps.runs.steps import attempts, prompts, questions
from apps.runs.steps.kinds import KINDS, Taker
from apps.runs.team import scores
from apps.runs.team.assignment import Teammate
from apps.runs.timeouts import server_was_down
from hivecenter.text import clip

OPENINGS = f"""
    SELECT DISTINCT step.kind, step.seat, run.repository FROM runs_step AS step JOIN runs_run AS run ON run.id = run_id
    WHERE step.status = '{StepStatus.PENDING}' AND run.status = '{RunStatus.RUNNING}' AND run.hive_id = %s
"""


class Opening(NamedTuple):
    """A kind of step that waits in a hive. One cheap query finds these, and spares most claims a look at each run."""

    kind: str
    seat: str | None
    repository: str | None

    def suits(self, agent: Agent, offer: Offer) -> bool:
        """Two programs may share a token, so it is this claim that must list the ability and the repository."""
        able = KINDS[self.kind].taker != Taker.MACHINE or self.kind in offer.abilities
        at_hand = not (self.repository and offer.repositories) or self.repository in offer.repositories
        return able and at_hand and self.seat in (None, agent.name)


def _openings(hive_id: int) -> list[Opening]:
    return [Opening(*row) for row in fast_sql.fetch(OPENINGS, hive_id)]


def _any_suits(agent: Agent, offer: Offer, found: list[Opening]) -> bool:
    return any(opening.suits(agent, offer) for opening in found)


async def wait_for_step(
    actor: Agent, seconds: float, key: str | None = None, offer: Offer = NO_OFFER, *, rested: bool = False
) -> StepDetail | None:
    """While it waits, the agent competes for each new step by its score."""
    actor.require(Rank.WORKER, "do steps")

    def look() -> StepDetail | None:
        step = claim(actor, key, offer)
        return runs.step_detail(actor, step) if step else None

    def first_look() -> StepDetail | None:
        if rested:
            scores.end_rest(actor)
        _announce(actor, offer)
        if not (step := look()) and seconds:
            scores.wait(actor, seconds)
        return step

    if (step := await long_poll.with_database(first_look)) or not seconds:
        return step
    suitable = feed.Condition(_openings, partial(_any_suits, actor, offer))
    news = feed.watching_for(actor, lambda event: event_type(event.type).may_free_steps, suitable)
    if step := await long_poll.until(actor, seconds, look, bool, news):
        await long_poll.with_database(lambda: scores.wait(actor, 0))
    return step


def _announce(actor: Agent, offer: Offer) -> None:
    """A run that has not been reviewed yet may have been waiting for just such a worker."""
    if offers.record_offer(actor, offer) and offer.abilities:
        with changing(actor) as change:
            for run in active_runs(change.hive):
                engine.settle(change, Board(change.hive, run, change.now))


def claim(actor: Agent, key: str | None = None, offer: Offer = NO_OFFER) -> Step | None:
    """The oldest step on offer to this agent. Under the same key, the same step."""
    actor.require(Rank.WORKER, "do steps")
    # Many agents wait at once, so each looks without the lock first.
    step = _claimed_under(actor, key)
    hopeful = step is None and _any_suits(actor, offer, _openings(actor.hive_id))
    if hopeful and _on_offer(Hive.objects.get(id=actor.hive_id), actor, offer, timezone.now()):
        with changing(actor) as change:
            if not (step := _claimed_under(actor, key)) and (found := _on_offer(change.hive, actor, offer, change.now)):
                board, step, mate = found
                offers.bind(board, offer)
                attempts.take(change, board, step, mate, key)
                engine.settle(change, board)
    if step and step.status == StepStatus.RUNNING:
        prompts.prepare(step, actor)
    return step


def _claimed_under(actor: Agent, key: str | None) -> Step | None:
    return Step.objects.filter(status=StepStatus.RUNNING, agent=actor, claim_key=key).first() if key else None


def _on_offer(hive: Hive, agent: Agent, offer: Offer, now: datetime) -> tuple[Board, Step, Teammate] | None:
    if agent.endpoint_id:  # Its model claims for it.
        return None
    with_work = Step.objects.filter(status=StepStatus.PENDING).values("run")
    for run in active_runs(hive).filter(status=RunStatus.RUNNING, id__in=with_work):
        board = Board(hive, run, now)
        for step in board.with_status(StepStatus.PENDING) if board.may_start_steps else ():
            suits = Opening(step.kind, step.seat, run.repository).suits(agent, offer)
            for mate in board.offered_to(step, agent) if suits and not merge_queue.must_wait(run, step) else ():
                if mate.id == agent.id:
                    return board, step, mate
    return None


def heartbeat(actor: Agent, reference: str | UUID, beat: Heartbeat) -> HeartbeatReply:
    """Takes no hive lock, unless it reports usage."""
    step, now = find_step(actor, reference), timezone.now()
    _require_lease(actor, step, beat.attempt, now)
    # Every agent can read a step's progress, which would give away what is sealed.
    if beat.progress and not step.type.sealed:
        step.progress = clip(beat.progress, 300)
    if beat.usage:
        with engine.changing_run(actor, step.run_id) as (change, board):
            charge(change, board.run, beat.used, actor)
            scores.add_to_record(Agent.objects.select_related("record").get(id=actor.id), usage=beat.used)
            if beat.used and (held := board.steps[step.key]).attempt == beat.attempt:
                attempts.note_usage(held, beat.used)
                held.save(update_fields=["lineage"])
        step.run = board.run
    if not renew(step, actor.hive.lease):
        transactions.commit()  # The usage was spent, although the lease is gone.
        raise _stale(step, beat.attempt)
    new_notes = notes.deliver(step, actor, after=step.last_note if beat.last_note is None else beat.last_note)
    return HeartbeatReply(
        **dict(runs.present_step(step)),
        notes=notes.present(new_notes),
        paused=actor.hive.paused or step.run.status == RunStatus.PAUSED,
        progress_wanted=step.run.mode == QueenType.TACTICAL,
    )


def renew(step: Step, length: timedelta) -> bool:
    step.lease_until = timezone.now() + length
    held = Step.objects.filter(id=step.id, attempt=step.attempt, status=StepStatus.RUNNING)
    return bool(held.update(lease_until=step.lease_until, progress=step.progress, extended=False))


def complete(actor: Agent, reference: str | UUID, attempt: int, output: Any, usage: Usage | None) -> Step:
    """An output that does not fit is refused, and the lease goes on. The same report twice is harmless."""
    with _reading_output():
        asking = questions.in_place_of(output)
    if asking:
        return ask(actor, reference, attempt, asking, usage)
    step = find_step(actor, reference)
    if (step.status, step.attempt, step.agent_id) != (StepStatus.DONE, attempt, actor.id):
        _require_lease(actor, step, attempt, timezone.now())
    with _reading_output():
        result = step.output_type.model_validate(output, context=step.whole_input).model_dump(mode="json")
    with engine.changing_run(actor, step.run_id) as (change, board):
        step = board.steps[step.key]
        if (step.status, step.attempt, step.agent_id, step.output) != (StepStatus.DONE, attempt, actor.id, result):
            _accept_report(change, board, actor, step, attempt, usage)
            attempts.finish(change, board, step, result, usage)
    return step


@contextmanager
def _reading_output() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise errors.from_validation(fault | {"loc": ("output", *fault["loc"])} for fault in error.errors()) from None


def ask(actor: Agent, reference: str | UUID, attempt: int, asking: Asking, usage: Usage | None) -> Step:
    """Parks the step until a human answers. An attempt that asks twice has still asked one question."""
    step = find_step(actor, reference)
    with engine.changing_run(actor, step.run_id) as (change, board):
        step = board.steps[step.key]
        if (step.status, step.attempt, step.agent_id) != (StepStatus.WAITING, attempt, actor.id):
            _accept_report(change, board, actor, step, attempt, usage)
            questions.put(change, board, step, asking, usage)
    return step


def fail(actor: Agent, reference: str | UUID, attempt: int, cause: str, usage: Usage | None) -> Step:
    step = find_step(actor, reference)
    with engine.changing_run(actor, step.run_id) as (change, board):
        step = board.steps[step.key]
        _accept_report(change, board, actor, step, attempt, usage)
        attempts.report_failure(change, board, step, cause, usage)
    return step


def release(actor: Agent, reference: str | UUID, spec: Release) -> Step:
    """Hands a step back at no cost in attempts, as when the agent has reached a usage limit."""
    step = find_step(actor, reference)
    with engine.changing_run(actor, step.run_id) as (change, board):
        step = board.steps[step.key]
        _accept_report(change, board, actor, step, spec.attempt, spec.used)
        attempts.release(change, board, step, spec.reason, spec.used, spec.rest_seconds)
    return step


def _accept_report(change: Change, board: Board, actor: Agent, step: Step, attempt: int, usage: Usage | None) -> None:
    step.run = board.run
    _require_lease(actor, step, attempt, change.now)
    charge(change, board.run, usage, actor)


def _require_lease(actor: Agent, step: Step, attempt: int, now: datetime) -> None:
    if all(each["agent_id"] != actor.id for each in step.lineage):
        raise Forbidden(
            "not_your_step", f"{actor.name} has not claimed this step. ", Term("Claim one with POST steps/claim.")
        )
    if (step.status, step.attempt, step.agent_id) != (StepStatus.RUNNING, attempt, actor.id):
        raise _stale(step, attempt)
    # Nobody could renew a lease while the server was down.
    if step.lease_until and step.lease_until <= now and not server_was_down(step.run, now):
        raise _stale(step, attempt)


def _stale(step: Step, attempt: int) -> Conflict:
    run = Run.objects.only("number", "status").get(id=step.run_id)
    if not run.active:
        return Conflict("run_ended", f"{run.label} is {run.status}. Stop working on this step.")
    return Conflict(
        "stale_attempt",
        f"Attempt {attempt} no longer holds the lease on this step. Stop working on it, and claim another.",
    )
