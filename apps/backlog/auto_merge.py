"""Let the items of a repository merge, or open pull requests, by themselves and one at a time."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from apps.backlog import dispatch, progress
from apps.backlog.events import AutoMergeAllowed, AutoMergeEnded
from apps.backlog.models import IN_ORDER, AutoMerge, Item, ItemStatus
from apps.backlog.schemas import AutoMergeIn
from apps.core.errors import NotFound
from apps.hives.agents import roster
from apps.hives.changes import Change, changing, upkeep
from apps.hives.models import Agent, Event, Hive
from apps.hives.vocabulary import SERVER, Rank
from apps.runs.board import Board
from apps.runs.models import ACTIVE, OPEN, Step
from apps.runs.repositories import merges
from apps.runs.repositories.schemas import MergeIn
from apps.runs.steps.outputs import StepKind
from hivecenter.limits import GITHUB_AWAY

# A pull request that GitHub did not answer for is opened again after so long.
AWAY_PAUSE = timedelta(minutes=2)


def allowed_in(hive: Hive) -> QuerySet[AutoMerge]:
    return AutoMerge.objects.filter(hive=hive).order_by("repository")


def allow(actor: Agent, spec: AutoMergeIn) -> AutoMerge:
    """It also covers the items that are waiting to be merged already."""
    actor.require(Rank.ADMIN, "let a repository merge by itself", human=True)
    with changing(actor) as change:
        if not (allowed := allowed_in(change.hive).filter(**dict(spec)).first()):
            given = {"pull_request": spec.pull_request, "allowed_by": actor.name, "allowed_at": change.now}
            allowed, _ = AutoMerge.objects.update_or_create(given, hive=change.hive, repository=spec.repository)
            change.emit(AutoMergeAllowed(**dict(spec)), spec.repository)
            reconsider(change, spec.repository)
    return allowed


def end(actor: Agent, repository: str) -> AutoMerge:
    actor.require(Rank.ADMIN, "stop a repository from merging by itself", human=True)
    with roster.ending_access(actor) as change:
        if (allowed := allowed_in(change.hive).filter(repository=repository).first()) is None:
            raise NotFound("auto_merge_not_found", f"{repository[:60]!r} does not merge by itself.")
        allowed.delete()
        change.emit(AutoMergeEnded(repository=repository), repository)
        reconsider(change, allowed.repository)
    return allowed


def reconsider(change: Change, repository: str | None = None) -> None:
    """Say anew, of each item that waits to be merged, whether it needs a human."""
    waiting = Item.objects.filter(hive=change.hive, status=ItemStatus.REVIEW)
    for item in waiting.filter(run__repository=repository) if repository else waiting:
        progress.follow(change, item)


def after_base_passed(change: Change, event: Event) -> None:
    """A merge that was refused because the base was broken is tried again."""
    with change.acting_as(SERVER):
        reconsider(change, event.subject)


def next_in_each_repository() -> QuerySet[Item]:
    under_way = Step.objects.filter(
        kind=StepKind.MERGE, status__in=OPEN, run__hive=OuterRef("hive"), run__repository=OuterRef("run__repository")
    )
    waiting = Item.objects.filter(~Exists(under_way), status=ItemStatus.REVIEW, merging=True, hive__paused=False)
    waiting = waiting.filter(run__merged__isnull=True).exclude(run__status__in=ACTIVE).select_related("hive")
    away = waiting.filter(
        run__delivery_reason__startswith=GITHUB_AWAY, run__finished_at__gt=timezone.now() - AWAY_PAUSE
    )
    waiting = waiting.exclude(id__in=away.values("id"))
    return waiting.order_by("hive", "run__repository", *IN_ORDER).distinct("hive", "run__repository")


def request(found: Item) -> None:
    """It asks only while a worker is there, so that ending auto-merge stops every merge that has not begun."""
    if not (found.run and dispatch.Available(found.hive, timezone.now()).can_merge(found.run.repository)):
        return
    with upkeep(found.hive_id) as change:
        item = next_in_each_repository().filter(id=found.id).first()
        if item and item.run:
            progress.follow(change, item)  # The trigger paths may have changed since it passed.
            if item.merging:
                board = Board(change.hive, item.run, change.now)
                way = allowed_in(change.hive).values("pull_request").get(repository=item.run.repository)
                merges.request_within(change, board, MergeIn.model_validate(way), unattended=True)
