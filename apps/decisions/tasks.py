from celery import shared_task

from apps.decisions import closing
from apps.hives.database.rounds import for_each


@shared_task
def close_due() -> None:
    for_each(closing.due().values_list("hive", flat=True).distinct(), closing.close_due)
