"""A day's budget is for that day: the items that it paused go on by themselves once there is budget again."""

from django.db.models import QuerySet

from apps.backlog.models import ItemStatus
from apps.hives.events.changes import upkeep
from apps.runs import engine
from apps.runs.board import Board
from apps.runs.control import budgets, steering
from apps.runs.event_types import RunResumed
from apps.runs.models import Run, RunStatus


def paused_by_a_budget() -> QuerySet[Run]:
    runs = Run.objects.filter(status=RunStatus.PAUSED, spent_budget__isnull=False, hive__paused=False)
    runs = runs.filter(item__status__in=[ItemStatus.RUNNING, ItemStatus.REVIEW])
    return runs.select_related("hive").defer("diff", "text", "previous")


def resume_if_funded(found: Run) -> None:
    """A run that has used up its own budget stays paused for a human."""
    if budgets.reached(found.hive, found):
        return
    with upkeep(found.hive_id) as change:
        if run := paused_by_a_budget().filter(id=found.id).first():
            board, run.spent_budget = Board(change.hive, run, change.now), None
            steering.wake(change, board)
            engine.set_status(change, board, RunStatus.RUNNING, RunResumed())
            engine.settle(change, board)
