"""Where a run's change stands on its way into the base, and why. Every page, list and command speaks from here.

`refresh` works the state out from the run's facts, and stores it so that lists can filter by it.
"""

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core.errors import Conflict
from apps.hives.changes import Change
from apps.hives.models import Hive
from apps.runs import results
from apps.runs.board import Board, about_run
from apps.runs.events import DeliveryChanged
from apps.runs.flows.registry import FLOWS
from apps.runs.models import Block, Run, RunStatus, Step, StepStatus
from apps.runs.repositories.schemas import DeliveryOut, DeliveryState, Merged, PullRequestState
from apps.runs.review import diffs
from apps.runs.review.gate import Outcome
from apps.runs.steps.kinds import StepKey
from apps.runs.steps.outputs import MergeReport, MergeStatus
from hivecenter.text import clip

PASSING = (Outcome.PASS, Outcome.PASS_WITH_NOTES)

# Every other state reads "Not merged".
HEADINGS = {
    DeliveryState.READY: "Ready to merge",
    DeliveryState.MERGING: "Merging",
    DeliveryState.PULL_REQUEST_OPEN: "Pull request open",
    DeliveryState.MERGED: "Merged",
    DeliveryState.REVERTING: "Reverting",
    DeliveryState.REVERTED: "Reverted",
}
# The base holds the change.
IN_BASE = (DeliveryState.MERGED, DeliveryState.REVERTING)
# Nothing waits to be merged from its branch, so a worker deletes that.
SETTLED = (*IN_BASE, DeliveryState.REVERTED, DeliveryState.SUPERSEDED, DeliveryState.DROPPED)

Standing = tuple[DeliveryState | None, str | None]


def shown(run: Run) -> DeliveryOut | None:
    if run.delivery is None:
        return None
    state = DeliveryState(run.delivery)
    heading = HEADINGS.get(state, "Not merged")
    return DeliveryOut(state=state, heading=heading, reason=run.delivery_reason, settled=state in SETTLED)


def settled(hive: Hive, labels: list[str]) -> QuerySet[Run]:
    """After an erasure only its branch holds an unmerged change as it was written, so that run is left out."""
    runs = Run.objects.filter(Q(*map(Run.called, labels), _connector=Q.OR), hive=hive, delivery__in=SETTLED)
    return runs.exclude(diff_erased=True, merged__isnull=True, reverted__isnull=True).only("number", "base_commit")


def needing_human(hive: Hive) -> QuerySet[Run]:
    """The runs whose merge or revert did not happen. One that is blocked is in the inbox for that."""
    failed = Q(delivery=DeliveryState.REFUSED) | Q(delivery=DeliveryState.MERGED, delivery_reason__isnull=False)
    failed |= Q(delivery=DeliveryState.PULL_REQUEST_CLOSED) | Q(merged__problem__gt="", set_aside=None)
    return Run.objects.filter(failed, hive=hive, blocked=False)


def refresh(board: Board) -> bool:
    """Call it after changing a fact that the state rests on. Returns whether the state or its reason changed."""
    run = board.run
    state, reason = _standing(board) if board.flow.plans else (None, None)
    reason = reason and clip(reason, 2000)
    if changed := (run.delivery, run.delivery_reason) != (state, reason):
        if run.delivery in SETTLED and state not in SETTLED:  # Its branch was deleted, and does not come back.
            run.branch = None
        run.delivery, run.delivery_reason = state, reason
        run.save(update_fields=["delivery", "delivery_reason", "branch"])
    return changed


def announce(change: Change, board: Board) -> None:
    """Refreshes the state after a change that has no event of its own."""
    if refresh(board):
        about_run(change, board.run, DeliveryChanged(state=board.run.delivery, reason=board.run.delivery_reason))


def set_aside(change: Change, run: Run, reason: str | None) -> None:
    """Records why nobody wants the change any more or, with None, that someone wants it again."""
    if run.set_aside != reason:
        run.set_aside = reason
        run.save(update_fields=["set_aside"])
        announce(change, Board(change.hive, run, change.now))


def store_missing(hive: Hive) -> None:
    """For the runs of earlier releases, which stored neither a state nor that a run's item had been closed."""
    flows = [name for name, flow in FLOWS.items() if flow.plans]
    runs = Run.objects.filter(hive=hive, flow__in=flows, delivery=None).exclude(result__diff=None, merge_requests=[])
    unmerged = Q(merged__isnull=True) | Q(merged__url__startswith="http")
    runs.filter(unmerged, item__status__in=["done", "dropped"]).update(set_aside="Its item was closed.")
    for run in runs.iterator(10):
        refresh(Board(hive, run, timezone.now()))


def _standing(board: Board) -> Standing:
    run = board.run
    asked = run.merge_requests[-1] if run.merge_requests else {}
    step = board.steps.get(StepKey.of("merging", len(run.merge_requests)))
    under_way = run.active and (step is None or step.status in (StepStatus.PENDING, StepStatus.RUNNING))
    if run.merged and run.merged["url"] and run.merged.get("state") != PullRequestState.MERGED:
        return _of_pull_request(board)
    if run.active and not asked:
        return None, None
    if under_way:
        return DeliveryState.REVERTING if asked.get("reverts") else DeliveryState.MERGING, None
    if asked.get("reverts"):
        return _of_revert(board)
    if run.merged:
        return DeliveryState.MERGED, None
    if not (run.active or results.of(board).diff):
        return None, None
    if (later := last_successor(run)) != run:
        return DeliveryState.SUPERSEDED, f"Its work goes on in {later.label}."
    if run.set_aside:
        return DeliveryState.DROPPED, run.set_aside
    obstacle = why_not_mergeable(board)
    if not (step and asked) or asked.get("url"):
        return (DeliveryState.NOT_MERGED, obstacle) if obstacle else (DeliveryState.READY, None)
    if not (clash := _clash(run, step)):
        return DeliveryState.REFUSED, _failure(board)
    if run.active:
        state = DeliveryState.MERGING if asked.get("unattended") else DeliveryState.REFUSED
        return state, f"{clash} A fix round is under way."
    return DeliveryState.REFUSED, f"{clash} {obstacle or 'The fix has passed, so read it and merge again.'}"


def _of_revert(board: Board) -> Standing:
    run = board.run
    if run.reverted:
        return DeliveryState.REVERTED, f"{run.reverted['by']} undid its merge with {run.reverted['commit'][:12]}."
    if url := revert_request(board):
        return DeliveryState.REVERTING, f"The pull request {url} undoes it, once that is merged."
    return DeliveryState.MERGED, None if run.set_aside else _failure(board)


def revert_request(board: Board) -> str | None:
    """The pull request that is to undo the run's merge, while it is open."""
    run = board.run
    step = board.steps.get(StepKey.of("merging", len(run.merge_requests)))
    opened = step and step.output and step.output["status"] == MergeStatus.REVERTED and step.output["url"]
    return opened if opened and run.merged and not run.set_aside else None


def _of_pull_request(board: Board) -> Standing:
    run, merged = board.run, Merged.model_validate(board.run.merged)
    if merged.state == PullRequestState.CLOSED:
        if (later := last_successor(run)) != run:
            return DeliveryState.SUPERSEDED, f"Its work goes on in {later.label}."
        if run.set_aside:
            return DeliveryState.DROPPED, run.set_aside
        return DeliveryState.PULL_REQUEST_CLOSED, f"Its pull request, {merged.url}, was closed without a merge."
    if run.active:
        pushing = run.merge_requests and run.merge_requests[-1].get("url")
        news = "A fix is being pushed." if pushing else "A fix round is under way."
    elif run.set_aside:
        news = f"{run.set_aside} It gets no more fix rounds."
    else:
        news = merged.problem or (merged.unpushed and "A fix waits for a worker to push it.") or ""
    delay = merged.delay and f"{merged.delay} It is looked at again later."
    return DeliveryState.PULL_REQUEST_OPEN, " ".join(filter(None, [merged.url, news, delay]))


def _failure(board: Board) -> str:
    stopped = board.run.status == RunStatus.CANCELLED
    return results.of(board).merge_error or ("It was stopped." if stopped else "No worker carried it out.")


def _clash(run: Run, step: Step) -> str | None:
    """Why a merge led to a fix round, if it did."""
    report = MergeReport.model_validate(step.output) if step.output else None
    base = run.base or "its base"
    if report and report.status == MergeStatus.CONFLICT:
        return f"It conflicted with {base} in {clip(', '.join(report.conflicts), 500)}."
    if report and report.status == MergeStatus.FAILED_CHECKS:
        return f"On today's {base} it failed {', '.join(check.name for check in report.checks if not check.passed)}."
    return None


def why_not_mergeable(board: Board) -> str | None:
    try:
        require_mergeable(board)
    except Conflict as refusal:
        return None if refusal.code == "hive_paused" else refusal.message
    return None


def require_mergeable(board: Board, seen: str | None = None) -> None:
    """`seen` is the hash of the diff that the person read."""
    run, label = board.run, board.run.label
    if run.merged and not (run.merged.get("unpushed") or run.merged.get("state") == PullRequestState.CLOSED):
        done = (
            f"has the pull request {run.merged['url']}"
            if run.delivery == DeliveryState.PULL_REQUEST_OPEN
            else "is merged"
        )
        raise Conflict("already_merged", f"{label} {done} already, as {run.merged['commit'][:12]}.")
    if (later := last_successor(run)) != run:
        raise Conflict("sent_back", f"{label} was sent back, and its work goes on in {later.label}. Merge that run.")
    if run.diff_erased:
        raise Conflict("diff_erased", f"A text was erased from the diff of {label}. Send it back to have it done anew.")
    if run.active:
        raise Conflict("run_active", f"{label} has not finished. Wait for its verdict, or for the merge under way.")
    diff, verdict = results.of(board).diff, run.verdicts.order_by("id").last()
    if not (board.flow.plans and diff):
        raise Conflict("nothing_to_merge", f"The agents of {label} changed no files, so there is nothing to merge.")
    digest = diffs.sha256(diff)
    held = Block.objects.filter(hive=board.hive, diff_sha256=digest, waived_by=None).first()
    if held or (verdict and verdict.outcome == Outcome.BLOCKED):
        cause = held.text if held else verdict and verdict.reasons[0]
        raise Conflict("run_blocked", f"{label} is blocked. {cause} Send it back, or waive the block.")
    if verdict is None or verdict.outcome not in PASSING or verdict.diff_sha256 != digest:
        raise Conflict("not_reviewed", f"The change of {label} is unreviewed. Send it back to have it reviewed.")
    if seen not in (None, digest):
        raise Conflict("change_differs", f"The change of {label} is no longer the one that you read. Read it again.")
    if board.settings.part_chars is None:  # Only runs of 0.1.0 lack it, and they recorded no base to merge into.
        raise Conflict("run_too_old", f"{label} was started by release 0.1.0. Merge its branch with git.")
    if board.hive.paused:
        raise Conflict("hive_paused", "The hive is paused, so no worker would take the merge. Resume it first.")


def last_successor(run: Run) -> Run:
    """The latest run in the chain of those that follow this one. It is the run itself if none follows it."""
    while later := Run.objects.filter(follows=run, number__gt=run.number).only("number").order_by("number").last():
        run = later
    return run
