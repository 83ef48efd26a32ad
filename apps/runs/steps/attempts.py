"""What happens to a step: it is taken, and then done, failed, handed back or parked. Failed twice, it is absent."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from apps.core import fast_sql
from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.llm.usage import CUT_OFF, Usage
from apps.runs.board import Board, about_step, charge
from apps.runs.events import StepReleased, StepStarted, WorkerAbsent, WorkerFailed
from apps.runs.flows.script import Wanted
from apps.runs.models import Run, Step, StepStatus
from apps.runs.steps.kinds import KINDS, Taker
from apps.runs.steps.outputs import StepKind
from apps.runs.team import assignment, scores, staff
from apps.runs.team.assignment import Teammate
from hivecenter.durations import MINUTE
from hivecenter.text import clip

MAX_ATTEMPTS = 2
STATE = (
    "status",
    "attempt",
    "lineage",
    "agent",
    "agent_name",
    "claim_key",
    "ready_at",
    "lease_until",
    "extended",
    "progress",
    "cause",
)
# Beyond this many, handing a step back costs an attempt, so that no run goes round for ever.
MAX_RELEASES = 200
# A real rest may be repeated all weekend, so a step keeps only so many of those and never reaches that limit.
RESTS_KEPT = 20
# After so many failures in a row, a failure in yet another run is put down to the agent.
STREAK = 2
LONGEST_REST = 30 * MINUTE

# A shorter text costs less to repeat than to look up.
WORTH_SHARING = 2000
# What every seat of a phase is given alike.
SHARED_BY_SEATS = ("positions", "rebuttals", "diff", "text")


def take(change: Change, board: Board, step: Step, mate: Teammate, claim_key: str | None = None) -> None:
    assign(change, board, step, mate, claim_key)
    fast_sql.save(step, *STATE)


def assign(change: Change, board: Board, step: Step, mate: Teammate, claim_key: str | None = None) -> None:
    """The caller saves the step's `STATE`."""
    agent = board.agent(mate.id)
    _begin(change, step, agent)
    step.lineage[-1]["score"] = assignment.score(mate, None if step.seat else step.role)
    step.claim_key = claim_key
    step.lease_until = None if agent.endpoint_id else change.now + board.lease
    board.holdings[agent.id] += 1
    about_step(change, board.run, step, StepStarted() if step.seat else step.type.started())


def finish(change: Change, board: Board, step: Step, output: dict[str, Any], usage: Usage | None) -> None:
    _update_record(board, step, True, usage or _unreported(change, board, step))
    _end(change, step, StepStatus.DONE, None)
    step.output = output
    fast_sql.save(step, *STATE, "output")
    news = {step.type.news: output[step.type.news]} if step.type.news else {}
    about_step(change, board.run, step, step.type.done(**news))


def fail(change: Change, board: Board, step: Step, cause: str, usage: Usage | None = None) -> None:
    """Costs an attempt, even if nobody had come for the step."""
    if step.status == StepStatus.PENDING:
        _begin(change, step, None)
    _update_record(board, step, False, usage or _unreported(change, board, step))
    _end(change, step, StepStatus.PENDING, cause := clip(cause, 600))
    about_step(change, board.run, step, WorkerFailed(cause=cause))
    offer_again(change, step)
    if len(step.counted_attempts) >= MAX_ATTEMPTS or staff.group_led_in(board, step):
        give_up(change, board, step, cause)


def report_failure(change: Change, board: Board, step: Step, cause: str, usage: Usage | None) -> None:
    """An agent that fails in run after run rests, for longer each time, so that it cannot use up the backlog.

    That would not help a seat, which no other agent can fill, or a check, which an agent takes while it rests.
    """
    agent = None if step.seat or step.type.taker == Taker.MACHINE else board.team.get(step.agent_id or 0)
    streak = scores.record_of(agent).failed_in_a_row if agent else 0
    ended = (attempt for each in board.steps.values() for attempt in each.counted_attempts if attempt.get("cause"))
    if agent is None or streak < STREAK or any(attempt["agent_id"] == agent.id for attempt in ended):
        fail(change, board, step, cause, usage)
        return
    scores.add_to_record(agent, succeeded=False)
    rest = min(MINUTE * 2 ** (streak - STREAK), LONGEST_REST)
    release(change, board, step, f"It has failed {streak + 1} steps in a row. {cause}", usage, rest)


def release(
    change: Change, board: Board, step: Step, cause: str, usage: Usage | None = None, rest_seconds: float = 0
) -> None:
    """The agent could not work just now, which says nothing about it or the step."""
    if rest_seconds >= MINUTE:
        rests = [each for each in step.lineage if each.get("released") and not each.get("question")]
        step.lineage = [each for each in step.lineage if each not in rests[:-RESTS_KEPT]]
    if len(step.lineage) > MAX_RELEASES:
        fail(change, board, step, cause, usage)
        return
    _update_record(board, step, None, usage)
    _end(change, step, StepStatus.PENDING, cause := clip(cause, 600))
    step.lineage[-1]["released"] = True
    if rest_seconds and step.agent_id:
        record = scores.record_of(board.agent(step.agent_id))
        record.rests_until, record.rest_reason = change.now + timedelta(seconds=rest_seconds), cause
        scores.store(record, "rests_until", "rest_reason")
    about_step(change, board.run, step, StepReleased(cause=cause))
    offer_again(change, step)


def park(change: Change, board: Board, step: Step, question: str, usage: Usage | None) -> None:
    """The step waits for the answer to the question with that label, at no cost in attempts."""
    _update_record(board, step, None, usage or _unreported(change, board, step))
    _end(change, step, StepStatus.WAITING, None)
    step.lineage[-1] |= {"released": True, "question": question}
    step.progress = None
    fast_sql.save(step, *STATE)


def offer_again(change: Change, step: Step) -> None:
    step.status, step.ready_at, step.agent, step.agent_name = StepStatus.PENDING, change.now, None, None
    fast_sql.save(step, *STATE)


def give_up(change: Change, board: Board, step: Step, cause: str) -> None:
    """The step is absent, unless it is a sub-queen's and one of her group can take it over."""
    if staff.promote(change, board, step, cause):
        return
    step.status, step.cause = StepStatus.ABSENT, cause
    step.agent_name = step.seat or next((each["agent"] for each in reversed(step.lineage) if each["agent"]), None)
    fast_sql.save(step, *STATE)
    about_step(change, board.run, step, WorkerAbsent(cause=cause))


def lapse(change: Change, board: Board, step: Step, cause: str) -> None:
    fail(change, board, step, cause, _unknown_call(change, board, step))


def cancel(change: Change, board: Board, step: Step, cause: str = "The run was stopped.") -> None:
    if step.status == StepStatus.RUNNING:
        if not _by_model(board, step):  # The server's own call books what it used as it stops.
            _update_record(board, step, None, _unknown_call(change, board, step))
        _end(change, step, StepStatus.CANCELLED, cause)
    step.status = StepStatus.CANCELLED
    fast_sql.save(step, *STATE)


def _begin(change: Change, step: Step, agent: Agent | None) -> None:
    step.status, step.attempt = StepStatus.RUNNING, step.attempt + 1
    step.agent, step.agent_name = agent, agent.name if agent else None
    step.progress, step.cause, step.extended = None, None, False
    started_at = change.now if agent else step.ready_at
    step.lineage.append(
        {
            "attempt": step.attempt,
            "agent": step.agent_name,
            "agent_id": step.agent_id,
            "started_at": started_at.isoformat(),
        }
    )


def _end(change: Change, step: Step, status: StepStatus, cause: str | None) -> None:
    step.status, step.cause, step.lease_until = status, cause, None
    step.lineage[-1] |= {"ended_at": change.now.isoformat(), "cause": cause}


def note_usage(step: Step, usage: Usage) -> None:
    step.lineage[-1] |= {"metered": True} | ({"model": usage.model} if usage.model else {})


def _by_model(board: Board, step: Step) -> bool:
    return (agent := board.team.get(step.agent_id or 0)) is not None and agent.endpoint_id is not None


def _unreported(change: Change, board: Board, step: Step) -> Usage | None:
    """An attempt for which its agent never reported any usage is not taken to be free."""
    return None if _by_model(board, step) or step.lineage[-1].get("metered") else _unknown_call(change, board, step)


def _unknown_call(change: Change, board: Board, step: Step) -> Usage | None:
    """Books one call of unknown cost, unless no model can be behind the step."""
    agent = board.team.get(step.agent_id or 0)
    if agent is None or agent.human or step.type.taker == Taker.MACHINE or (agent.endpoint and agent.endpoint.scripted):
        return None
    charge(change, board.run, CUT_OFF, agent)
    return CUT_OFF


def _update_record(board: Board, step: Step, succeeded: bool | None, usage: Usage | None) -> None:
    if usage:
        note_usage(step, usage)
    if agent := board.team.get(step.agent_id or 0):
        scores.add_to_record(agent, succeeded=succeeded, usage=usage)
    vars(board).pop("holdings", None)  # Counted again when next needed.


def stored_inputs(run: Run, wanted: Sequence[Wanted], *, attached: bool) -> list[dict[str, Any]]:
    """What several new steps are given alike is stored once. `Step.whole_input` puts each input together again."""
    stored: list[dict[str, Any]] = []
    holder: tuple[str, dict[str, Any]] | None = None
    for step in wanted:
        given = dict(step.input)
        long_ones = (name for name in ("diff", "text") if len(given.get(name) or "") > WORTH_SHARING)
        if of_run := [name for name in long_ones if given[name] == getattr(run, name)]:
            given = _without(given, of_run) | {"from_run": of_run}
        if step.seat and holder:
            key, held = holder
            if same := [name for name in SHARED_BY_SEATS if given.get(name) and given[name] == held.get(name)]:
                given = _without(given, same) | {"shared_with": {"step": key, "fields": same}}
        elif step.seat:
            holder = step.key, given
        if attached and step.kind != StepKind.FRAME and KINDS[step.kind].taker != Taker.MACHINE:
            given["attached"] = True
        stored.append(given)
    return stored


def _without(given: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in names}
