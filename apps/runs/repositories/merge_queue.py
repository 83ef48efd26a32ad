"""Merges that were asked for together take turns, so that each is checked on top of the one before."""

from django.db.models import Q, QuerySet

from apps.hives.changes import Change
from apps.runs.board import Board
from apps.runs.models import OPEN, Run, RunStatus, Step, StepStatus
from apps.runs.repositories.delivery import IN_BASE
from apps.runs.repositories.schemas import DeliveryState
from apps.runs.steps import attempts
from apps.runs.steps.outputs import StepKind

MOST_AT_ONCE = 100


def must_wait(run: Run, step: Step) -> bool:
    """Whether this is a merge whose turn has not come. One that is paused holds up only those that need it."""
    if step.kind != StepKind.MERGE:
        return False
    ahead = _named(run, "after").filter(status=RunStatus.RUNNING, steps__kind=StepKind.MERGE, steps__status__in=OPEN)
    return ahead.exists() or _named(run, "needs").exclude(delivery__in=IN_BASE).exists()


def give_up_if_futile(change: Change, board: Board) -> None:
    """A change is not merged without one that it needs."""
    for step in (each for each in board.with_status(StepStatus.PENDING) if each.kind == StepKind.MERGE):
        if failed := _named(board.run, "needs").exclude(delivery__in=[*IN_BASE, DeliveryState.MERGING]).first():
            attempts.give_up(change, board, step, f"It comes after {failed.label}, which was not merged.")


def _named(run: Run, field: str) -> QuerySet[Run]:
    named = Q(Q(id__in=[]), *map(Run.called, run.merge_requests[-1].get(field, ())), _connector=Q.OR)
    return Run.objects.filter(named, hive=run.hive_id).only("number")
