from celery import shared_task

from apps.core.failures import for_each
from apps.runs import timeouts
from apps.runs.steps import model_runner
from apps.runs.team import autoscaler


@shared_task
def sweep() -> None:
    for_each(timeouts.in_motion(), timeouts.sweep)


@shared_task
def serve(*step_ids: str) -> None:
    model_runner.serve(*step_ids)


@shared_task
def adapt() -> None:
    for_each(autoscaler.watched(), autoscaler.look)
