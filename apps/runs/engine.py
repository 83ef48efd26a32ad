"""Bring a run up to date with its flow. Every change to a run ends here, in the same transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from uuid import UUID

from django.db import transaction

from apps.core.fast_sql import insert, save_all
from apps.hives import hints
from apps.hives.agents import roster
from apps.hives.changes import Change, changing
from apps.hives.models import Agent, Event
from apps.hives.vocabulary import SERVER
from apps.runs import results, run_votes
from apps.runs.board import Board, about_run, active_runs, budget_reached, find_run
from apps.runs.events import (
    MergeRefused,
    PullRequestPushed,
    RevertRefused,
    RunCancelled,
    RunDone,
    RunEvent,
    RunFailed,
    RunMerged,
    RunPaused,
    RunResumed,
    RunReverted,
    RunWaiting,
)
from apps.runs.flows.script import Script, Wanted
from apps.runs.models import OPEN, RunStatus, Step, StepStatus
from apps.runs.repositories import delivery, offers
from apps.runs.repositories.schemas import Merged, Reverted
from apps.runs.review import verdicts
from apps.runs.steps import attempts
from apps.runs.steps.kinds import KINDS, Taker
from apps.runs.steps.outputs import StepKind
from apps.runs.team import staff

ENDINGS: dict[RunStatus, type[RunEvent]] = {
    RunStatus.DONE: RunDone,
    RunStatus.FAILED: RunFailed,
    RunStatus.CANCELLED: RunCancelled,
}


@contextmanager
def changing_run(actor: Agent, reference: str | UUID) -> Iterator[tuple[Change, Board]]:
    with changing(actor) as change:
        board = Board(change.hive, find_run(actor, reference), change.now)
        yield change, board
        settle(change, board)


def settle(change: Change, board: Board) -> None:
    run = board.run
    if not run.active:
        return
    with change.acting_as(SERVER):
        offers.adopt_checker(board)
        script = _advance(change, board)
        _note_progress(board, script)
        verdicts.hold_diff(change, run, script)
        if run.merge_requests and not script.finished:
            delivery.announce(change, board)
        asks = bool(board.with_status(StepStatus.WAITING))
        if run.status == RunStatus.WAITING and not (asks or script.awaits_human):
            set_status(change, board, RunStatus.RUNNING, RunResumed())
        if script.finished:
            _conclude(change, board, script)
        elif run.status == RunStatus.RUNNING and (asks or script.awaits_human):
            set_status(change, board, RunStatus.WAITING, RunWaiting(proposal=run.awaited_id, on_question=asks))
        elif run.status == RunStatus.RUNNING and not change.hive.paused:
            if (cap := budget_reached(change.hive, run)) and not script.merge.keeps_verdict:
                run.spent_budget = cap
                set_status(change, board, RunStatus.PAUSED, RunPaused(cause=cap, needs_human=True))
            else:
                _hand_to_models(change, board)


def after_vote(change: Change, event: Event) -> None:
    """A proposal has closed, and a run may have been waiting for it."""
    if run := active_runs(change.hive).filter(awaited=UUID(event.subject)).first():
        settle(change, Board(change.hive, run, change.now))


def _note_progress(board: Board, script: Script) -> None:
    run = board.run
    awaited = board.boxes[script.waiting_vote.key].proposal.id if script.waiting_vote.key else None
    if (run.awaited_id, run.mode) != (awaited, script.plan.mode):
        run.awaited_id, run.mode = awaited, script.plan.mode
        run.save(update_fields=["awaited", "mode"])
    if script.merge.new_base and script.merge.new_base != run.base_commit:
        run.base_commit = script.merge.new_base
        run.save(update_fields=["base_commit"])
    if run.merged and script.merge.head and script.merge.head != run.merged.get("head"):
        run.merged["head"] = script.merge.head
        run.save(update_fields=["merged"])


def _conclude(change: Change, board: Board, script: Script) -> None:
    """The result is stored first, since those who hear of the verdict or the merge read it."""
    run = board.run
    results.store(run, script)
    if not script.merge.keeps_verdict:
        verdicts.reach(change, board, script)
    elif run.merge_requests[-1].get("reverts"):
        _conclude_revert(change, board, script)
    elif run.merged and (script.merge.report or run.merge_requests[-1].get("feedback")):
        _conclude_fix(change, board, script)
    elif (report := script.merge.report) and report.commit:
        by, head = run.merge_requests[-1]["by"], report.url and script.merge.head
        merged = Merged(commit=report.commit, by=by, at=change.now, url=report.url, head=head)
        run.merged = merged.model_dump(mode="json")
        was_reverted, run.reverted = run.reverted, None
        run.save(update_fields=["merged", "reverted"])
        if was_reverted:
            verdicts.remember(change, run, run.verdicts.latest("id"))
        about_run(change, run, RunMerged(commit=merged.commit, url=merged.url))
    else:
        about_run(change, run, MergeRefused(cause=script.merge.error or ""))
    end(change, board, RunStatus.FAILED if script.conclusion.failed else RunStatus.DONE)


def _conclude_fix(change: Change, board: Board, script: Script) -> None:
    """The pull request lacks nothing now: the fix was pushed, or its round changed nothing."""
    run, commit = board.run, script.merge.report and script.merge.report.commit
    run.merged |= {"unpushed": False, "problem": None, "commit": commit or run.merged["commit"]}
    run.save(update_fields=["merged"])
    if commit:
        about_run(change, run, PullRequestPushed(url=run.merged["url"], commit=commit))


def _conclude_revert(change: Change, board: Board, script: Script) -> None:
    """A revert that opened a pull request is recorded only once that is merged."""
    report = script.merge.report
    if not (report and report.commit):
        about_run(change, board.run, RevertRefused(cause=script.merge.error or ""))
    elif not report.url:
        record_revert(change, board, report.commit)


def record_revert(change: Change, board: Board, commit: str, url: str | None = None) -> None:
    """The run is unmerged from now on, so it can be sent back, rechecked or merged like any other."""
    run = board.run
    reverted = Reverted(commit=commit, url=url, by=run.merge_requests[-1]["by"], at=change.now, merge=run.merged)
    run.merged, run.reverted = None, reverted.model_dump(mode="json")
    run.save(update_fields=["merged", "reverted"])
    delivery.refresh(board)
    about_run(change, run, RunReverted(commit=commit, url=url))
    verdicts.remember(change, run, run.verdicts.latest("id"))


def set_status(change: Change, board: Board, status: RunStatus, event: RunEvent) -> None:
    board.run.status, board.run.swept_at = status, change.now
    board.run.save(update_fields=["status", "swept_at", "spent_budget", "awaited", "finished_at"])
    delivery.refresh(board)
    about_run(change, board.run, event)


def wake(change: Change, board: Board) -> None:
    """The time for which a run stood still is not held against its pending steps, nor taken for an outage."""
    board.run.swept_at = change.now
    board.run.save(update_fields=["swept_at"])
    for step in board.with_status(StepStatus.PENDING):
        step.ready_at = change.now
        step.save(update_fields=["ready_at"])


def end(change: Change, board: Board, status: RunStatus) -> None:
    for step in board.steps.values():
        if step.status in OPEN:
            attempts.cancel(change, board, step)
    roster.take_out(change, Agent.objects.filter(id__in=board.run.temporary_agents, removed_at=None), announced=False)
    board.run.finished_at, board.run.spent_budget, board.run.awaited = change.now, None, None
    set_status(change, board, status, ENDINGS[status]())
    run_votes.cancel_open(change, board)


def dispatch(*steps: Step) -> None:
    if steps:
        transaction.on_commit(partial(hints.run_soon, "apps.runs.tasks.serve", *(str(step.id) for step in steps)))


def _advance(change: Change, board: Board) -> Script:
    """Add the steps that the flow wants, and tally its votes. A step that nobody could ever take is absent at once."""
    while True:
        script = board.script()
        if script.waiting_vote.changed_ballots and run_votes.revise(change, board, script):
            continue
        for key in script.dropped & board.steps.keys():
            attempts.cancel(change, board, board.steps[key], "The queen decided without waiting for it.")
        new = _steps(change, board, [step for step in script.steps if step.key not in board.steps])
        insert(new)
        board.steps.update((step.key, step) for step in new)
        if any(step.kind in (StepKind.REVIEW, StepKind.VERIFY) for step in new):
            staff.staff_gate(change, board, script)
        if script.merge.new_base and any(step.type.taker == Taker.MAKER for step in new):
            staff.staff_again(change, board)
        hopeless = [step for step in board.with_status(StepStatus.PENDING) if board.is_hopeless(step)]
        if not hopeless and not script.due:
            return script
        for due in script.due:
            run_votes.tally(change, board, due)
        for step in hopeless:
            attempts.give_up(change, board, step, step.cause or _why_nobody(board, step))


def _steps(change: Change, board: Board, wanted: list[Wanted]) -> list[Step]:
    for step in wanted:
        KINDS[step.kind].input.model_validate(step.input)
    inputs = attempts.stored_inputs(board.run, wanted, attached=bool(board.settings.attachments))
    return [
        Step(run=board.run, position=position, ready_at=change.now, **vars(step) | {"input": stored})
        for position, (step, stored) in enumerate(zip(wanted, inputs, strict=True), len(board.steps))
    ]


def _why_nobody(board: Board, step: Step) -> str:
    left = (
        "Nobody is left who may verify it, so the finding stands."
        if step.kind == StepKind.VERIFY
        else f"{step.seat} cannot take part."
        if step.seat
        else "No agent is left who may take it."
    )
    used = {str(agent.endpoint_id) for agent in board.team.values() if step.seat in (None, agent.name)}
    return " ".join([left, *(cause for endpoint, cause in board.run.refusing.items() if endpoint in used)])


def _hand_to_models(change: Change, board: Board) -> None:
    """Model-backed agents claim here, so a step's successors start with no round trip."""
    models = {agent.id for agent in board.team.values() if agent.endpoint_id}
    calls = board.run.calls + sum(step.agent_id in models for step in board.with_status(StepStatus.RUNNING))
    taken: list[Step] = []
    for step in board.with_status(StepStatus.PENDING) if models else ():
        if not board.may_start_steps or calls + len(taken) >= board.run.budget["model_calls"]:
            break
        if mate := next((mate for mate in board.offered_to(step) if mate.model_backed), None):
            attempts.assign(change, board, step, mate)
            taken.append(step)
    save_all(taken, *attempts.STATE)
    dispatch(*taken)
