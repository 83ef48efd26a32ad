from celery import shared_task

from apps.hives.database.rounds import for_each
from apps.runs.control import sweep as sweeping
from apps.runs.steps import model_runner
from apps.runs.team import autoscaling


@shared_task
def sweep() -> None:
    for_each(sweeping.in_motion(), sweeping.sweep)


@shared_task
def serve(step_id: str, attempt: int) -> None:
    model_runner.serve(step_id, attempt)


@shared_task
def adapt() -> None:
    for_each(autoscaling.watched(), autoscaling.look)
