from celery import shared_task

from apps.hives.rounds import for_each
from apps.runs import adapting, serving
from apps.runs import sweep as sweeping


@shared_task
def sweep() -> None:
    for_each(sweeping.in_motion(), sweeping.sweep)


@shared_task
def serve(step_id: str, attempt: int) -> None:
    serving.serve(step_id, attempt)


@shared_task
def adapt() -> None:
    for_each(adapting.watched(), adapting.look)
