"""An item follows its run, in the transaction in which the run changes."""

from uuid import UUID

from apps.backlog import built_on, items, merge_rules
from apps.backlog.models import CLOSED, QUEUED, AutoMerge, Item, ItemRun, ItemStatus
from apps.core.errors import Conflict
from apps.decisions.rules.tally import REJECT
from apps.hives.changes import Change, changing, upkeep
from apps.hives.models import Agent, Event, Hive
from apps.hives.vocabulary import SERVER, Rank
from apps.runs import control, results
from apps.runs.board import Board
from apps.runs.models import Run, RunStatus, StepStatus, Verdict
from apps.runs.repositories import delivery, offers
from apps.runs.repositories.schemas import DeliveryState
from apps.runs.review.gate import Outcome
from apps.runs.steps.outputs import StepKind
from hivecenter.limits import BASE_FAILS, GITHUB_AWAY
from hivecenter.text import clip

ENDS_WELL = (Outcome.PASS, Outcome.PASS_WITH_NOTES, Outcome.UNREVIEWED, Outcome.DECIDED)


def on_run_event(change: Change, event: Event) -> None:
    if item := _open_item_of(event):
        with change.acting_as(SERVER):
            follow(change, item)


def on_merge(change: Change, event: Event) -> None:
    if item := _wanted_item_of(event):
        with change.acting_as(SERVER):
            follow(change, item)


def on_delivered(change: Change, event: Event) -> None:
    """An item that was started again goes back to its earlier run if that is merged, or gets a pull request."""
    if item := _item_that_left(event):
        run = Run.objects.get(id=event.subject)
        arrived = run.delivery in (DeliveryState.MERGED, DeliveryState.PULL_REQUEST_OPEN) and not run.set_aside
        # The run of a reopened item is merged too, and ends again when a revert fails.
        if arrived and not any(asked.get("reverts") for asked in run.merge_requests):
            with change.acting_as(SERVER):
                _go_back_to(change, item, run)


def on_sent_back(change: Change, event: Event) -> None:
    successor = Run.objects.get(Run.called(event.data["successor"]), hive=change.hive)
    if item := _wanted_item_of(event):
        item.run = successor
        follow(change, item)
    elif (item := _item_that_left(event)) and item.status != ItemStatus.DONE:
        _go_back_to(change, item, successor)


def _item_that_left(event: Event) -> Item | None:
    return Item.objects.filter(runs__run=UUID(event.subject)).exclude(run=UUID(event.subject)).first()


def _go_back_to(change: Change, item: Item, run: Run) -> None:
    """The run that the item had instead is stopped and leaves the inbox, unless it is merged too."""
    other = item.run
    if other and other.delivery in delivery.IN_BASE:
        return
    item.run = run
    item.save(update_fields=["run"])
    ItemRun.objects.get_or_create(item=item, run=run)
    follow(change, item)
    if other:
        # A worker may be halfway through its merge, which must then be recorded.
        if other.active and not other.steps.filter(kind=StepKind.MERGE, status=StepStatus.RUNNING).exists():
            control.stop(change, Board(change.hive, other, change.now))
        Run.objects.filter(id=other.id).update(blocked=False)
        delivery.set_aside(change, Run.objects.get(id=other.id), f"{item.label} went on with {run.label} instead.")


def on_reverted(change: Change, event: Event) -> None:
    if item := Item.objects.filter(run=UUID(event.subject)).first():
        follow(change, item)


def on_status_changed(change: Change, event: Event) -> None:
    """What comes after an item that is no longer done waits again, and does not merge by itself."""
    if event.data["previous"] == ItemStatus.DONE != event.data["status"]:
        with change.acting_as(SERVER):
            for later in Item.objects.filter(dependencies__earlier=UUID(event.subject)).order_by("number"):
                if later.status in QUEUED:
                    items.queue(change, later)
                elif later.merging:
                    follow(change, later)


def reopen(actor: Agent, reference: str | UUID) -> Item:
    """It goes on from its run if that has a change that is not merged. Otherwise it gets a new run."""
    actor.require(Rank.QUEEN, "reopen an item")
    with changing(actor) as change:
        item = items.find(actor, reference)
        if item.status not in CLOSED:
            raise Conflict("item_open", f"{item.label} is {item.status}. Only a done or dropped item can be reopened.")
        if item.run and item.run.delivery == DeliveryState.REVERTING:
            raise Conflict("run_active", f"{item.run.label} is being reverted, and that reopens {item.label}.")
        if item.run and item.run.delivery not in (None, DeliveryState.MERGED, DeliveryState.SUPERSEDED):
            delivery.set_aside(change, item.run, None)
            follow(change, item)
        elif item.sponsor_id is None:
            items.set_status(change, item, ItemStatus.PROPOSED)
        else:
            item.run, item.sponsor = None, actor
            items.queue(change, item)
    return item


def catch_up(hive: Hive) -> None:
    """Stores what earlier releases did not. 0.2.0 also left a merged item dropped, and a retried one's run on offer."""
    results.store_missing(hive)
    delivery.store_missing(hive)
    merged = Item.objects.filter(hive=hive, status=ItemStatus.DROPPED, run__delivery=DeliveryState.MERGED)
    retried = Run.objects.filter(id__in=ItemRun.objects.values("run"), hive=hive, item=None, set_aside=None)
    retried = retried.filter(delivery__in=[DeliveryState.READY, DeliveryState.NOT_MERGED])
    if merged or retried:
        with upkeep(hive.id) as change:
            for item in merged:
                follow(change, item)
            for run in retried:
                delivery.set_aside(change, run, "Its item was started again from nothing.")


def follow(change: Change, item: Item) -> None:
    if (run := item.run) is None:
        return
    if run.delivery == DeliveryState.REVERTED:
        items.set_status(change, item, ItemStatus.BLOCKED, _reverted(change.hive, run))
    elif run.delivery == DeliveryState.MERGING:
        reason = run.delivery_reason or "Its merge is under way. A conflict would be fixed and reviewed first."
        items.set_status(change, item, ItemStatus.REVIEW, reason, merging=True)
    elif run.delivery == DeliveryState.PULL_REQUEST_OPEN:
        reason, followed = f"Its pull request is open: {run.delivery_reason}", not run.merged.get("problem")
        items.set_status(change, item, ItemStatus.REVIEW, clip(reason, 2000), merging=followed)
    elif run.delivery == DeliveryState.PULL_REQUEST_CLOSED:
        items.set_status(change, item, ItemStatus.BLOCKED, _not_merged(run))
    elif run.active and run.delivery == DeliveryState.REFUSED:
        items.set_status(change, item, ItemStatus.REVIEW, _not_merged(run))
    elif run.active:
        items.set_status(change, item, ItemStatus.RUNNING)
    elif run.delivery in delivery.IN_BASE:
        items.set_status(change, item, ItemStatus.DONE)
    elif failure := _failure(run, run.verdicts.order_by("id").last()):
        items.set_status(change, item, ItemStatus.BLOCKED, clip(failure, 1000))
    else:
        _await_merge(change, item, Board(change.hive, run, change.now))


def inbox_kind(run: Run | None) -> str:
    """The kind of inbox item for an item in review."""
    if run is None or run.delivery is None:
        return "unconfirmed_item"
    waits = run.delivery in (DeliveryState.READY, DeliveryState.REFUSED)
    return "merge" if waits and not (run.active or run.diff_erased) else "unmerged_item"


def changed_nothing(board: Board) -> bool:
    """Whether a run that was to change a repository has left it as it was."""
    return bool(board.flow.plans and board.run.repository) and not results.of(board).diff


def _open_item_of(event: Event) -> Item | None:
    return Item.objects.filter(run=UUID(event.subject)).exclude(status__in=CLOSED).first()


def _wanted_item_of(event: Event) -> Item | None:
    """Whoever merges, sends back or rechecks the run of a dropped item wants that item after all."""
    return Item.objects.filter(run=UUID(event.subject)).exclude(status=ItemStatus.DONE).first()


def _failure(run: Run, verdict: Verdict | None) -> str | None:
    if verdict is None:
        return f"{run.label} was stopped."
    if verdict.outcome == Outcome.BLOCKED or run.status == RunStatus.FAILED:
        return " ".join([f"{run.label} is blocked.", *verdict.reasons])
    if verdict.outcome == Outcome.DECIDED and verdict.winner == REJECT:  # What comes after it counted on a yes.
        return f"{run.label} was not approved."
    return None if verdict.outcome in ENDS_WELL else f"{run.label} ended as {verdict.outcome.replace('_', ' ')}."


def _await_merge(change: Change, item: Item, board: Board) -> None:
    run, result = board.run, results.of(board)
    if not (board.flow.plans and result.diff):
        if changed_nothing(board):
            said = clip(result.synthesis or result.merged_text or "", 700)
            reason = f"{run.label} changed no file. Send it back, or call it done if none had to. It says: {said}"
            items.set_status(change, item, ItemStatus.REVIEW, reason)
        elif result.unanswered:
            reason = " ".join([f"{run.label} passed, but a human must say that it is done.", *result.unanswered])
            items.set_status(change, item, ItemStatus.REVIEW, clip(reason, 1000))
        else:
            items.set_status(change, item, ItemStatus.DONE)
        return
    if obstacle := delivery.why_not_mergeable(board):
        reason = obstacle
    elif (
        result.merge_error and not _cause_may_be_gone(board, result.merge_error)
    ) or run.status == RunStatus.CANCELLED:
        reason = _not_merged(run)
    elif not (allowed := AutoMerge.objects.filter(hive=change.hive, repository=run.repository).first()):
        passed = "passed with notes" if run.verdicts.latest("id").outcome == Outcome.PASS_WITH_NOTES else "passed"
        waits = _not_merged(run) if run.delivery_reason else f"{run.label} {passed}, and waits for a human to merge it."
        reason = " ".join([waits, *result.unanswered])
    elif unmet := item.dependencies.exclude(earlier__status=ItemStatus.DONE).first():
        reason = f"{run.label} passed, but a human must merge it, since {unmet.earlier.label} is no longer done."
    elif Run.objects.filter(id__in=Run.with_earlier(run.id), reverted__isnull=False).exists():
        reason = f"{run.label} passed, but a human must merge it, since it carries on a change that was reverted."
    elif objection := merge_rules.objection(
        result, _waived(run), change.hive.policy.trigger_paths, board.settings.trigger_paths
    ):
        reason = f"{run.label} passed, but a human must merge it. {objection}"
    else:
        does = "opens a pull request" if allowed.pull_request else "merges"
        reason = f"It {does} by itself, one change at a time, once a worker that serves {run.repository} is free."
        reason = clip(f"{reason} {result.merge_error}", 1000) if GITHUB_AWAY in (result.merge_error or "") else reason
        items.set_status(change, item, ItemStatus.REVIEW, reason, merging=True)
        return
    items.set_status(change, item, ItemStatus.REVIEW, clip(reason, 1000))


def _reverted(hive: Hive, run: Run) -> str:
    labels = clip(", ".join(each.label for each in built_on.of(hive, run)), 500)
    return " ".join(
        [
            f"{run.label} was reverted by {run.reverted['by']}.",
            *[f"Built on it: {labels}."] * bool(labels),
            "Send it back with what was wrong, retry the item from nothing, or drop it.",
        ]
    )


def _not_merged(run: Run) -> str:
    return f"{run.label} is not merged. {run.delivery_reason}"


def _cause_may_be_gone(board: Board, merge_error: str) -> bool:
    if merge_error.startswith(GITHUB_AWAY):
        return True
    refused_at = board.run.finished_at or board.now
    return merge_error.startswith(BASE_FAILS) and offers.base_mended_after(board.hive, board.run.repository, refused_at)


def _waived(run: Run | None) -> bool:
    """A run that was sent back carries on the change of the one before it, and so its waivers too."""
    while run:
        if run.blocks.exclude(waived_by=None).exists() or any(verdict.waivers for verdict in run.verdicts.all()):
            return True
        run = run.follows
    return False
