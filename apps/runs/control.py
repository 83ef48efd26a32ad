"""Pause, resume, stop and guide one run, or all the runs of a hive."""

from uuid import UUID

from apps.core.errors import BadInput, Conflict
from apps.core.messages import Term
from apps.decisions import outcomes
from apps.hives.changes import Change, changing
from apps.hives.events import HivePaused, HiveResumed, HiveStopped
from apps.hives.models import Agent
from apps.hives.vocabulary import QueenType, Rank
from apps.runs import engine, notes, results
from apps.runs.board import Board, about_run, active_runs, budget_reached
from apps.runs.events import ModeProposed, PlanApproved, RunPaused, RunResumed
from apps.runs.models import OPEN, Note, Run, RunStatus, StepStatus
from apps.runs.review import verdicts
from apps.runs.schemas import Approval, ModeIn, NoteIn, Resumption
from apps.runs.steps.outputs import StepKind


def pause(actor: Agent, reference: str | UUID) -> Run:
    """No step is claimed. Those in progress may finish."""
    actor.require(Rank.QUEEN, "pause a run")
    with engine.changing_run(actor, reference) as (change, board):
        if _active(board).status != RunStatus.PAUSED:
            engine.set_status(change, board, RunStatus.PAUSED, RunPaused())
    return board.run


def resume(actor: Agent, reference: str | UUID, spec: Resumption, *, approving: bool = True) -> Run:
    """With `approving`, resuming a run that waits on its plan approves the plan as it is."""
    actor.require(Rank.QUEEN, "resume a run")
    with engine.changing_run(actor, reference) as (change, board):
        run = _active(board)
        if spec.budget:
            actor.require(Rank.QUEEN, "change a budget", human=True)
            run.budget |= spec.budget.model_dump(exclude_unset=True)
            run.save(update_fields=["budget"])
        if run.status == RunStatus.WAITING and approving:
            _approve(change, actor, board, Approval())
        elif run.status == RunStatus.PAUSED:
            if cap := budget_reached(change.hive, run):
                raise Conflict(
                    "budget_spent", cap, " Resume it with a higher ", Term("`budget`", "budget"), ", or stop it."
                )
            run.spent_budget = None
            engine.wake(change, board)
            engine.set_status(change, board, RunStatus.RUNNING, RunResumed())
    return board.run


def approve(actor: Agent, reference: str | UUID, spec: Approval) -> Run:
    with engine.changing_run(actor, reference) as (change, board):
        _approve(change, actor, board, spec)
    return board.run


def _approve(change: Change, actor: Agent, board: Board, spec: Approval) -> None:
    actor.require(Rank.QUEEN, "approve a plan", human=True)
    run = board.run
    for step in board.with_status(StepStatus.WAITING):
        label = step.lineage[-1]["question"]
        raise Conflict("no_plan_waiting", f"{run.label} waits for the answer to {label}, not on a plan.")
    if run.awaited:
        raise Conflict(
            "no_plan_waiting", f"{run.label} waits for a human's word on {run.awaited.label}, not on a plan."
        )
    if run.status != RunStatus.WAITING:
        raise Conflict("no_plan_waiting", f"{run.label} is {run.status}, and no plan of it waits for approval.")
    run.approved_plan = spec.model_dump(mode="json")["subtasks"] or board.script().plan.subtasks
    run.save(update_fields=["approved_plan"])
    engine.set_status(change, board, RunStatus.RUNNING, PlanApproved(subtasks=run.approved_plan))


def change_mode(actor: Agent, reference: str | UUID, spec: ModeIn) -> Run:
    """Puts it to a vote of the run's agents. The work goes on meanwhile."""
    actor.require(Rank.WORKER, "ask to change a run's mode")
    with engine.changing_run(actor, reference) as (change, board):
        run = board.run
        require_mode_change(actor, board)
        if spec.mode in (run.mode, QueenType.ADAPTIVE):
            raise BadInput(
                "invalid_input", f"mode: {run.label} is {run.mode}. Name the other of strategic and tactical."
            )
        voters = [agent.name for agent in board.team.values()]
        if not voters:
            raise Conflict("too_few_agents", f"{run.label} has no agent left who could vote.")
        run.mode_changes.append(spec.model_dump(mode="json") | {"voters": voters})
        run.save(update_fields=["mode_changes"])
        about_run(change, run, ModeProposed(mode=spec.mode, reason=spec.reason))
    return board.run


def require_mode_change(actor: Agent, board: Board) -> None:
    actor.require(Rank.WORKER, "ask to change a run's mode")
    run = _active(board)
    if "plan" not in board.steps or board.steps["plan"].agent_id != actor.id:
        actor.require(Rank.QUEEN, "ask to change the mode of a plan that another wrote")
    if board.settings.queen_type != QueenType.ADAPTIVE:
        raise Conflict("mode_is_fixed", f"The queen of {run.label} is {board.settings.queen_type}, not adaptive.")
    if {step.kind for step in board.steps.values() if step.status in OPEN} != {StepKind.WORK}:
        raise Conflict("not_working", "The mode can change only while work is going on and no vote is.")


def cancel(actor: Agent, reference: str | UUID) -> Run:
    """Model calls end, and every later report is refused."""
    actor.require(Rank.QUEEN, "stop a run")
    with engine.changing_run(actor, reference) as (change, board):
        if board.run.status != RunStatus.CANCELLED:
            _active(board)
            stop(change, board)
    return board.run


def add_note(actor: Agent, reference: str | UUID, spec: NoteIn) -> Note:
    actor.require(Rank.QUEEN, "steer a run")
    with engine.changing_run(actor, reference) as (change, board):
        return notes.add(change, actor, _active(board), spec)


def stop(change: Change, board: Board) -> None:
    # Stopping a review must not be a way around what it has already found.
    script = board.script()
    if not script.merge.keeps_verdict:
        verdicts.record(change, board.run, script)
    results.store(board.run, script)
    engine.end(change, board, RunStatus.CANCELLED)


def _active(board: Board) -> Run:
    if not board.run.active:
        raise Conflict("run_ended", f"{board.run.label} is {board.run.status}. Send it back to start a linked run.")
    return board.run


def note_to_hive(actor: Agent, spec: NoteIn) -> list[Note]:
    actor.require(Rank.QUEEN, "steer the hive")
    with changing(actor) as change:
        if not (runs := active_runs(change.hive)):
            raise Conflict(
                "no_active_run", "No run is active. To tell agents something, write an entry addressed to them."
            )
        return [notes.add(change, actor, run, spec) for run in runs]


def pause_hive(actor: Agent) -> None:
    """No step is claimed and no model is called. Memory and votes go on."""
    actor.require(Rank.QUEEN, "pause the hive")
    with changing(actor) as change:
        _set_paused(change, actor, True)


def resume_hive(actor: Agent) -> None:
    actor.require(Rank.QUEEN, "resume the hive")
    with changing(actor) as change:
        if change.hive.paused:
            _set_paused(change, actor, False)
            for run in active_runs(change.hive):
                board = Board(change.hive, run, change.now)
                engine.wake(change, board)
                engine.settle(change, board)


def stop_hive(actor: Agent) -> None:
    """Stops every run, cancels every open proposal, and leaves the hive paused."""
    actor.require(Rank.QUEEN, "stop the hive")
    with changing(actor) as change:
        _set_paused(change, actor, True)
        for run in active_runs(change.hive):
            stop(change, Board(change.hive, run, change.now))
        outcomes.cancel_all(change, "The hive was stopped.")
        change.emit(HiveStopped(), change.hive.slug)


def _set_paused(change: Change, actor: Agent, paused: bool) -> None:
    if change.hive.paused != paused:
        change.hive.paused = paused
        change.hive.save(update_fields=["paused"])
        change.emit(HivePaused() if paused else HiveResumed(), change.hive.slug)
    actor.hive = change.hive
