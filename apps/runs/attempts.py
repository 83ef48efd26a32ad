"""The life of one step: taken, then done or failed; failed twice, absent."""

from typing import Any

from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.memory.layout import clip
from apps.runs.board import Board
from apps.runs.events import about_step
from apps.runs.models import Step, StepStatus
from apps.runs.outputs import MAKING, StepKind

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
STARTED = {StepKind.SYNTHESIZE: "synthesis.started", **dict.fromkeys(MAKING, "worker.started")}
DONE = {
    StepKind.PLAN: "plan.ready",
    StepKind.REVIEW: "review.reported",
    StepKind.VERIFY: "review.verified",
    StepKind.CRITIQUE: "review.critiqued",
    **dict.fromkeys(MAKING, "worker.done"),
}
NEWS = {StepKind.TRIAGE: "simple", StepKind.PLAN: "subtasks", StepKind.VERIFY: "verdict"}


def take(change: Change, board: Board, step: Step, agent: Agent, claim_key: str | None = None) -> None:
    _begin(change, step, agent)
    step.claim_key = claim_key
    step.lease_until = None if agent.endpoint_id else change.now + board.lease
    step.save(update_fields=STATE)
    about_step(change, STARTED.get(StepKind(step.kind), "step.started"), board.run, step)


def finish(change: Change, board: Board, step: Step, output: dict[str, Any]) -> None:
    _end(change, step, StepStatus.DONE, None)
    step.output = output
    step.save(update_fields=[*STATE, "output"])
    kind = StepKind(step.kind)
    news = {NEWS[kind]: output[NEWS[kind]]} if kind in NEWS else {}
    about_step(change, DONE.get(kind, "step.done"), board.run, step, **news)


def fail(change: Change, board: Board, step: Step, cause: str) -> None:
    """Costs an attempt, even if nobody had come for the step."""
    if step.status == StepStatus.PENDING:
        _begin(change, step, None)
    _end(change, step, StepStatus.PENDING, clip(cause, 600))
    about_step(change, "worker.failed", board.run, step, cause=step.cause)
    if step.attempt >= MAX_ATTEMPTS:
        give_up(change, board, step, step.cause or "")
    else:
        step.ready_at, step.agent, step.agent_name = change.now, None, None
        step.save(update_fields=STATE)


def give_up(change: Change, board: Board, step: Step, cause: str) -> None:
    step.status, step.cause = StepStatus.ABSENT, cause
    step.agent_name = next((attempt["agent"] for attempt in reversed(step.lineage) if attempt["agent"]), None)
    step.save(update_fields=STATE)
    about_step(change, "worker.absent", board.run, step, cause=cause)


def cancel(change: Change, step: Step) -> None:
    if step.status == StepStatus.RUNNING:
        _end(change, step, StepStatus.CANCELLED, "The run was stopped.")
    step.status = StepStatus.CANCELLED
    step.save(update_fields=STATE)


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
