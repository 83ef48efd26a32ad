from celery import shared_task
from django.utils import timezone

from apps.hives.database.rounds import for_each
from apps.permissions import closing, queries


@shared_task
def expire_due() -> None:
    for_each(set(queries.due(timezone.now()).values_list("hive", flat=True)), closing.close_due)
