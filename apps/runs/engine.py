"""Bring a run up to date with its flow. Every change to a run ends here, in the same transaction."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from uuid import UUID

from django.db import transaction

from apps.hives import hints
from apps.hives.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.rows import insert
from apps.hives.vocabulary import SERVER
from apps.runs import attempts, budgets, queries, staffing, verdicts
from apps.runs.board import Board
from apps.runs.events import about_run
from apps.runs.flows.script import Script
from apps.runs.models import OPEN, RunStatus, Step, StepStatus
from apps.runs.outputs import StepKind


@contextmanager
def changing_run(actor: Agent, reference: str | UUID) -> Iterator[tuple[Change, Board]]:
    with changing(actor) as change:
        board = Board(change.hive, queries.find(actor, reference), change.now)
        yield change, board
        settle(change, board)


def settle(change: Change, board: Board) -> None:
    run = board.run
    if not run.active:
        return
    with change.acting_as(SERVER):
        script = _advance(change, board)
        if script.finished:
            verdicts.reach(change, board, script)
            end(change, board, RunStatus.FAILED if script.failed else RunStatus.DONE)
        elif run.status == RunStatus.RUNNING and script.awaits_approval:
            set_status(change, board, RunStatus.WAITING, "run.waiting")
        elif run.status == RunStatus.RUNNING and not change.hive.paused:
            if cap := budgets.reached(change.hive, run):
                run.spent_budget = cap
                set_status(change, board, RunStatus.PAUSED, "run.paused", cause=cap, needs_human=True)
            else:
                _hand_to_models(change, board)


def set_status(change: Change, board: Board, status: RunStatus, event_type: str, **data: object) -> None:
    board.run.status = status
    board.run.save(update_fields=["status", "spent_budget", "finished_at"])
    about_run(change, event_type, board.run, **data)


def end(change: Change, board: Board, status: RunStatus, **data: object) -> None:
    for step in board.steps.values():
        if step.status in OPEN:
            attempts.cancel(change, step)
    Agent.objects.filter(id__in=board.run.temporary_agents, removed_at=None).update(removed_at=change.now)
    board.run.finished_at, board.run.spent_budget = change.now, None
    set_status(change, board, status, f"run.{status}", **data)


def dispatch(step: Step) -> None:
    transaction.on_commit(partial(hints.run_soon, "apps.runs.tasks.serve", str(step.id), step.attempt))


def _advance(change: Change, board: Board) -> Script:
    """Add the steps that the flow wants. One that nobody could ever take is absent at once, which may free others."""
    while True:
        script = board.script()
        new = [
            Step(run=board.run, position=position, ready_at=change.now, **vars(wanted))
            for position, wanted in enumerate(
                (step for step in script.steps if step.key not in board.steps), len(board.steps)
            )
        ]
        insert(new)
        board.steps.update((step.key, step) for step in new)
        if any(step.kind in (StepKind.REVIEW, StepKind.VERIFY) for step in new):
            staffing.staff_gate(change, board, script)
        hopeless = [step for step in board.with_status(StepStatus.PENDING) if not board.eligible(step)]
        if not hopeless:
            return script
        for step in hopeless:
            attempts.give_up(change, board, step, step.cause or _why_nobody(board, step))


def _why_nobody(board: Board, step: Step) -> str:
    left = (
        "Nobody is left who may verify it, so the finding stands."
        if step.kind == StepKind.VERIFY
        else "No agent is left who may take it."
    )
    return " ".join([left, *board.run.refusing.values()])


def _hand_to_models(change: Change, board: Board) -> None:
    """Model-backed agents claim here, so a step's successors start with no round trip."""
    for step in board.with_status(StepStatus.PENDING):
        running = board.with_status(StepStatus.RUNNING)
        load = Counter(each.agent_id for each in running)
        in_flight = sum(load[agent.id] for agent in board.team.values() if agent.endpoint_id)
        if not board.may_start_steps or board.run.calls + in_flight >= board.run.budget["model_calls"]:
            return
        if models := [hand.id for hand in board.offered_to(step) if hand.model_backed]:
            attempts.take(change, board, step, board.team[min(models, key=load.__getitem__)])
            dispatch(step)
