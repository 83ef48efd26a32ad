from celery import shared_task

from apps.ops import readiness, retention, ticking


@shared_task
def tick() -> None:
    ticking.tick()


@shared_task
def pulse_upkeep() -> None:
    readiness.pulse("upkeep")


@shared_task
def pulse_models() -> None:
    readiness.pulse("models")


@shared_task
def forget_old_events() -> None:
    retention.forget_old_events()
