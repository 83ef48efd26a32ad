from celery import shared_task


@shared_task
def expire_due() -> None:
    pass
