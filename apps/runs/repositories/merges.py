"""Ask for a passed change to be merged, or a merged one reverted. A worker carries that out, as a step."""

import re
from collections.abc import Sequence
from uuid import UUID

from apps.core.errors import Conflict
from apps.core.markdown import fenced
from apps.hives.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.runs import engine, results
from apps.runs.board import Board, find_run
from apps.runs.events import MergeRequested, RevertRequested, RunEvent
from apps.runs.flows.script import RunResult
from apps.runs.flows.snapshot import MergeRequest
from apps.runs.models import Run, RunStatus, Verdict
from apps.runs.repositories.delivery import IN_BASE, require_mergeable
from apps.runs.repositories.schemas import DeliveryState, MergeIn
from apps.runs.review import diffs, evidence
from hivecenter.text import clip, one_line, plain_text, printable

FILES_LISTED = 30
# A code host acts on these wherever they stand in a commit message, and a squash copies a request's text into one.
# Each matches the place at which a space disarms it.
DIRECTIVES = re.compile(
    r"""
      (?<=[#!])(?=\d) | (?<=\bGH-)(?=\d)                             # Fixes #7
    | (?<=/issues/)(?=\d) | (?<=/work_items/)(?=\d) | (?<=/pull/)(?=\d)  # The same, by its address
    | (?<=@)(?<![a-z0-9]@)(?=\w)                                       # A mention, and not an email address
    | (?<=\[)(?=[a-z]{1,20}[ _-][a-z _-]{1,40}\])                       # [skip ci], and the like for other services
    | (?<=\*NO_)(?=CI) | (?<=skip-)(?=checks) | (?<=-by)(?=:)           # ***NO_CI***, and trailers that hosts look for
    """,
    re.IGNORECASE | re.VERBOSE,
)


def commit_message(board: Board, result: RunResult, verdict: Verdict | None) -> str:
    run, files = board.run, diffs.files(result.diff or "")
    listed = [f"- {_name(file.path)} (+{len(file.added)} -{len(file.removed)})" for file in files[:FILES_LISTED]]
    more = [f"- and {len(files) - FILES_LISTED} more files"] if len(files) > FILES_LISTED else []
    trailers = [f"Hivecenter-Run: {board.hive.slug}/{run.label}"]
    # While a conflict is being fixed, the last verdict is about another diff.
    if verdict and verdict.diff_sha256 in (None, diffs.sha256(result.diff or "")):
        checked = _checked(result).removeprefix("Checks ")  # The trailer's name says that already.
        trailers += [f"Verdict: {_line(_judged(verdict))}", f"Checks: {_line(checked)}"]
    paragraphs = [
        _line(run.objective.strip().splitlines()[0], 72),
        # It is indented, so that it cannot pass for a trailer.
        f"  {_line(_account(result))}".rstrip(),
        "\n".join([*listed, *more]),
        "\n".join(board.settings.references),
        "\n".join(trailers),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def pull_request_text(board: Board, result: RunResult, verdict: Verdict) -> str:
    """Whatever a person or an agent wrote is fenced, so that it is no Markdown either."""
    fixed = [f"{each.summary}{' (proved by a test)' * each.proved}" for each in result.findings if each.fixed]
    sections = {
        "Objective": [board.run.objective],
        "What changed": [_account(result)],
        "Checks": [_checked(result)],
        "Found and fixed": fixed,
        "Notes": verdict.notes,
        "Waived": verdict.waivers,
    }
    parts = [f"## Verdict of {board.run.label}", fenced("text", _line(_judged(verdict)))]
    for title, passages in sections.items():
        if text := "\n".join(passages):
            parts += [f"### {title}", fenced("text", _line(text, 8000))]
    return "\n\n".join([*parts, *board.settings.references]) + "\n"


def _line(text: str, limit: int = 3000) -> str:
    """What a person or an agent wrote, so that it closes nothing, mentions nobody and moves no terminal."""
    return clip(DIRECTIVES.sub(" ", one_line(plain_text(text), limit + 1)), limit)


def _name(path: str) -> str:
    return _line(printable(path).replace("\n", r"\n").replace("\t", r"\t"))


def _account(result: RunResult) -> str:
    return result.synthesis or result.merged_text or ""


def _checked(result: RunResult) -> str:
    return evidence.account(result.latest_checks, result.evidence)


def _judged(verdict: Verdict) -> str:
    reviewed = f", reviewed on {', '.join(verdict.dimensions)}" if verdict.dimensions else ""
    return (
        verdict.outcome.replace("_", " ") + reviewed + (f", diff {verdict.diff_sha256}" if verdict.diff_sha256 else "")
    )


def revert(actor: Agent, reference: str | UUID) -> Run:
    """Asks for a commit that undoes the run's merge. It reaches the base the way that the merge did."""
    actor.require(Rank.QUEEN, "revert a change", human=True)
    with changing(actor) as change:
        board = Board(change.hive, run := find_run(actor, reference), change.now)
        require_revertible(board)
        account = f"This reverts {run.label}, which was merged as {run.merged['commit']}."
        subject = _line(run.objective.strip().splitlines()[0], 63)
        asked = MergeRequest(
            by=change.actor_name,
            reverts=run.merged["commit"],
            pull_request=bool(run.merged["url"]),
            base=run.base,
            base_commit=run.base_commit,
            branch=None,
            message=f'Revert "{subject}"\n\n{account}\n\nHivecenter-Revert: {board.hive.slug}/{run.label}\n',
            body=f"{account}\n\n{run.merged['url'] or ''}",
            diff_sha256=run.verdicts.latest("id").diff_sha256,
        )
        ask(change, board, asked, RevertRequested())
    return run


def require_revertible(board: Board) -> None:
    run, label = board.run, board.run.label
    if run.delivery == DeliveryState.REVERTED:
        raise Conflict("already_reverted", f"{label} is reverted already, by {run.reverted['commit'][:12]}.")
    if run.delivery == DeliveryState.PULL_REQUEST_OPEN:
        raise Conflict("not_merged", f"{label} is not merged yet. Close its pull request: {run.merged['url']}")
    if run.delivery not in IN_BASE:
        raise Conflict("not_merged", f"{label} is not merged, so there is nothing to revert.")
    if not run.verdicts.exists():
        raise Conflict("not_reviewed", f"The pull request was merged before {label} had a verdict. Undo it on GitHub.")
    if run.active:
        raise Conflict("run_active", f"{label} is being reverted already.")
    if board.hive.paused:
        raise Conflict("hive_paused", "The hive is paused, so no worker would take the revert. Resume it first.")


def request(actor: Agent, reference: str | UUID, spec: MergeIn) -> Run:
    actor.require(Rank.QUEEN, "merge a change", human=True)
    with changing(actor) as change:
        board = Board(change.hive, find_run(actor, reference), change.now)
        request_within(change, board, spec)
    return board.run


def request_within(
    change: Change,
    board: Board,
    spec: MergeIn,
    *,
    unattended: bool = False,
    after: Sequence[str] = (),
    needs: Sequence[str] = (),
) -> None:
    """In the name of the change's actor. The caller has checked that it may."""
    require_mergeable(board, spec.diff_sha256)
    run, result, verdict = board.run, results.of(board), board.run.verdicts.latest("id")
    message, merged = commit_message(board, result, verdict), run.merged
    if run.delivery != DeliveryState.PULL_REQUEST_OPEN:
        merged = run.merged = None  # Its request was closed, if it had one.
    elif not spec.pull_request:
        raise Conflict("already_merged", f"{run.label} has the pull request {merged['url']} already.")
    elif result.rounds:
        message = "Fix up: " + commit_message(
            board, result.model_copy(update={"synthesis": result.rounds[-1].result}), verdict
        )
    asked = MergeRequest(
        by=change.actor_name,
        pull_request=spec.pull_request,
        url=merged and merged["url"],
        onto=merged and merged["head"],
        base=run.base,
        base_commit=run.base_commit,
        branch=run.branch,
        message=message,
        body=pull_request_text(board, result, verdict),
        diff_sha256=verdict.diff_sha256,
        unattended=unattended,
        after=list(after),
        needs=list(needs),
    )
    ask(change, board, asked, MergeRequested(pull_request=spec.pull_request))


def ask(change: Change, board: Board, asked: MergeRequest, event: RunEvent) -> None:
    """Reopens the finished run for one more step."""
    run = board.run
    run.merge_requests.append(asked.model_dump(mode="json"))
    run.result = run.finished_at = run.set_aside = None
    run.save(update_fields=["merge_requests", "merged", "result", "set_aside"])
    engine.set_status(change, board, RunStatus.RUNNING, event)
    engine.settle(change, board)
