from celery import shared_task

from apps.webhooks import outbox, sending

EACH_ROUND = 100


@shared_task
def deliver_due() -> None:
    for delivery_id in sending.due().order_by("due_at").values_list("id", flat=True)[:EACH_ROUND]:
        outbox.dispatch(delivery_id)


@shared_task
def deliver(delivery_id: int) -> None:
    sending.send(delivery_id)
