"""A run's pull request, from its opening to its end. Workers look at GitHub, and this decides what follows.

A report says how the request stands, so one that is lost, late or made twice does no harm.
"""

from datetime import timedelta
from itertools import takewhile
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core.errors import Forbidden
from apps.hives.changes import Change, changing
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import SERVER, Rank
from apps.runs import engine, results
from apps.runs.board import Board, about_run, find_run
from apps.runs.events import PullRequestClosed, PullRequestMerged, PullRequestRound
from apps.runs.flows.snapshot import Feedback, MergeRequest
from apps.runs.models import Record, Run, RunStatus
from apps.runs.repositories import delivery, merges
from apps.runs.repositories.schemas import (
    DeliveryState,
    FollowedOut,
    Merged,
    MergeIn,
    Needs,
    Point,
    PullRequestReport,
    PullRequestState,
)
from hivecenter.limits import GITHUB_AWAY
from hivecenter.text import clip

# For so long, a closed request is still looked at, since someone may reopen it.
REOPENED_WITHIN = timedelta(days=3)
# After so many refusals in a row, a fix is pushed only when a human asks.
PUSHES = 3
LATEST_MERGES = 20


def followed(hive: Hive, repository: str | None) -> list[FollowedOut]:
    """The requests that a worker is to look at."""
    closed = Q(delivery=DeliveryState.PULL_REQUEST_CLOSED, finished_at__gt=timezone.now() - REOPENED_WITHIN)
    states = (DeliveryState.PULL_REQUEST_OPEN, DeliveryState.REVERTING)
    runs = _in(hive, repository).filter(Q(delivery__in=states) | closed).order_by("number")
    found = []
    for run in runs.only("number", "base", "status", "merged", "delivery", "set_aside"):
        merged, needs = Merged.model_validate(run.merged), Needs.STATE
        if run.delivery == DeliveryState.REVERTING:
            merged.state, merged.url = PullRequestState.OPEN, delivery.revert_request(Board(hive, run, timezone.now()))
        elif merged.state == PullRequestState.OPEN and not (run.active or run.set_aside):
            room = Needs.FEEDBACK if merged.rounds < hive.policy.pull_request_rounds else Needs.ROOM
            needs = Needs.PUSH if merged.unpushed else room
        if merged.url:
            found.append(FollowedOut.from_row(merged, run=run.id, label=run.label, base=run.base, needs=needs))
    return found


def latest_merges(hive: Hive, repository: str, base: str) -> list[str]:
    """The commits that GitHub made, which a clone lacks until someone pulls."""
    by_request = Q(merged__state=PullRequestState.MERGED.value) | Q(reverted__url__startswith="http")
    runs = _in(hive, repository).filter(by_request, base=base).order_by("-finished_at")
    return [
        (merged or reverted or {})["commit"]
        for merged, reverted in runs.values_list("merged", "reverted")[:LATEST_MERGES]
    ]


def _in(hive: Hive, repository: str | None) -> QuerySet[Run]:
    return Run.objects.filter(hive=hive, **({"repository": repository} if repository else {}))


def report(actor: Agent, reference: str | UUID, spec: PullRequestReport) -> None:
    actor.require(Rank.WORKER, "report on a pull request")
    with changing(actor) as change:
        board = Board(change.hive, run := find_run(actor, reference), change.now)
        serves = Record.objects.filter(
            agent=actor, abilities__contains=["merge"], repositories__contains=[run.repository]
        )
        if not (actor.is_queen or serves.exists()):
            raise Forbidden("not_your_run", f"Only a queen, or a worker that merges for {run.label}, may report on it.")
        with change.acting_as(SERVER):
            if spec.url == delivery.revert_request(board):
                _follow_revert(change, board, spec)
            elif run.merged and run.merged["url"] == spec.url and run.merged.get("state") != PullRequestState.MERGED:
                _follow(change, board, spec)


def _follow_revert(change: Change, board: Board, spec: PullRequestReport) -> None:
    if spec.state == PullRequestState.MERGED and spec.commit:
        board.run.finished_at = change.now
        board.run.save(update_fields=["finished_at"])
        engine.record_revert(change, board, spec.commit, spec.url)
    elif spec.state == PullRequestState.CLOSED:
        delivery.set_aside(change, board.run, f"The pull request that was to undo it, {spec.url}, was closed.")


def _follow(change: Change, board: Board, spec: PullRequestReport) -> None:
    run = board.run
    if spec.state is None:
        trouble = spec.trouble and f"It is not being followed. {spec.trouble}"
        _store(run, delay=spec.delay, **({"problem": trouble} if trouble else {}))
    elif spec.state != PullRequestState.OPEN:
        if spec.state != run.merged.get("state"):
            _end(change, board, spec)
    else:
        _store(run, state=spec.state, delay=None)
        if run.active or run.set_aside or delivery.last_successor(run) != run:
            _store(run, problem=None)
        else:
            _push(change, board) if run.merged["unpushed"] else _answer(change, board, spec)
    delivery.announce(change, board)


def _store(run: Run, **facts: Any) -> None:
    merged = Merged.model_validate(run.merged | facts).model_dump(mode="json")
    if merged != run.merged:
        run.merged = merged
        run.save(update_fields=["merged"])


def _end(change: Change, board: Board, spec: PullRequestReport) -> None:
    """A fix that was not pushed is no part of what was merged, so the run goes back to the change before it."""
    run, merged = board.run, spec.state == PullRequestState.MERGED
    if run.merged.get("unpushed"):
        rounds = [number for number, asked in enumerate(run.merge_requests) if asked.get("feedback")]
        for asked in run.merge_requests[rounds[-1] :] if rounds else ():
            asked["dropped"] = True
        script = board.script()
        results.store(run, script)
        run.base_commit = script.merge.new_base or run.base_commit
        run.merged["head"] = script.merge.head or run.merged["head"]
    facts = {"commit": spec.commit or run.merged["commit"], "at": change.now} if merged else {}
    _store(run, state=spec.state, problem=None, delay=None, unpushed=False, **facts)
    run.blocked, run.finished_at, run.set_aside = False, change.now, None if merged else run.set_aside
    run.save(update_fields=["blocked", "finished_at", "set_aside", "merge_requests", "base_commit"])
    if run.active:
        engine.end(change, board, RunStatus.DONE if run.verdicts.exists() else RunStatus.CANCELLED)
    delivery.refresh(board)
    ended = PullRequestMerged(url=spec.url, commit=run.merged["commit"]) if merged else PullRequestClosed(url=spec.url)
    about_run(change, run, ended)


def _push(change: Change, board: Board) -> None:
    run = board.run
    digest = (verdict := run.verdicts.order_by("id").last()) and verdict.diff_sha256
    tried = list(takewhile(lambda asked: asked.get("url") and asked["diff_sha256"] == digest, run.merge_requests[::-1]))
    cause = results.of(board).merge_error or "It was stopped."
    if obstacle := delivery.why_not_mergeable(board):
        _store(run, problem=f"Its fix was not pushed. {obstacle}")
    elif (len(tried) >= PUSHES and not cause.startswith(GITHUB_AWAY)) or run.status == RunStatus.CANCELLED:
        _store(run, problem=f"Its fix was not pushed. {cause} To try again, run “hivecenter merge {run.label} --pr”.")
    elif not change.hive.paused:
        _store(run, problem=None)
        merges.request_within(change, board, MergeIn.model_validate({"pull_request": True}))


def _answer(change: Change, board: Board, spec: PullRequestReport) -> None:
    run, merged, limit = board.run, Merged.model_validate(board.run.merged), change.hive.policy.pull_request_rounds
    new = [point for point in spec.feedback if point.key not in merged.handled]
    if new and run.diff_erased:
        problem = f"A text was erased from its diff, so it gets no fix round. {_still_open(new)}"
    elif new and merged.rounds >= limit:
        remedy = "Mend it yourself, send the run back, or allow a pull request more fix rounds."
        problem = f"It has reached the limit of {limit} fix rounds. {_still_open(new)} {remedy}"
    elif new and spec.head and spec.base_commit and spec.diff:
        _start_round(change, board, merged, spec, new)
        return
    elif "feedback" not in spec.model_fields_set:  # Only its state was looked at.
        return
    else:
        problem = " ".join(filter(None, [_unmended(board, spec), _unverified(spec)]))
    _store(run, problem=clip(problem, 1500) or None)


def _still_open(points: list[Point]) -> str:
    return f"Still open: {clip(' '.join(clip(point.text, 200) for point in points), 800)}"


def _unmended(board: Board, spec: PullRequestReport) -> str | None:
    """What the last round changed nothing for, as long as that stands."""
    asked = board.run.merge_requests[-1].get("feedback") if board.run.merge_requests else None
    return results.of(board).merge_error if asked and set(asked["keys"]) & set(spec.standing) else None


def _unverified(spec: PullRequestReport) -> str | None:
    if not spec.unverified:
        return None
    return (
        f"Comments by {clip(', '.join(spec.unverified), 300)} were not acted on, since GitHub does not tell you "
        "whether they may write. Read them, and send the run back with what is to be done."
    )


def _start_round(change: Change, board: Board, merged: Merged, spec: PullRequestReport, new: list[Point]) -> None:
    run, keys = board.run, [point.key for point in new]
    feedback = Feedback(
        keys=keys,
        problems=[point.text for point in new],
        failed_checks=[{"name": point.text, "output": point.log} for point in new if point.log],
        **spec.model_dump(include={"head", "base_commit", "diff", "conflicts"}),
    )
    where = {
        "base": run.base,
        "base_commit": run.base_commit,
        "branch": run.branch,
        "onto": merged.head or merged.commit,
    }
    asked = MergeRequest(by=SERVER, pull_request=True, message="", body="", feedback=feedback, **where)
    _store(run, problem=None, unpushed=True, rounds=merged.rounds + 1, handled=[*merged.handled, *keys])
    merges.ask(change, board, asked, PullRequestRound(url=spec.url, round=merged.rounds + 1))
