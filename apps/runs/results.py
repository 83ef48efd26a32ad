"""What a run has produced: read from its flow while it runs, and from the database once it has ended."""

from django.utils import timezone

from apps.hives.models import Hive
from apps.runs.board import Board
from apps.runs.flows.script import RunResult, Script
from apps.runs.models import ACTIVE, Run


def of(board: Board) -> RunResult:
    run = board.run
    if run.result is not None:
        return RunResult.model_validate(run.result)
    script = board.script()
    if not run.active:  # Release 0.1.0 stored none.
        store(run, script)
    return script.produced()


def store(run: Run, script: Script) -> None:
    run.result = script.produced().model_dump(mode="json")
    run.save(update_fields=["result"])


def store_missing(hive: Hive) -> None:
    """So that the finished runs of 0.1.0 no longer depend on their flows' code."""
    for run in Run.objects.filter(hive=hive, result__isnull=True).exclude(status__in=ACTIVE).iterator(10):
        of(Board(hive, run, timezone.now()))
