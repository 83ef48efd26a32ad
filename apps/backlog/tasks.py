from celery import shared_task

from apps.backlog import auto_merge
from apps.backlog.items import resuming, starting
from apps.backlog.schedules import firing
from apps.hives.database.rounds import for_each


@shared_task
def advance() -> None:
    for_each(firing.due(), firing.fire)
    for_each(auto_merge.next_in_each_repository(), auto_merge.request)
    for_each(resuming.paused_by_a_budget(), resuming.resume_if_funded)
    for_each(starting.hives_with_ready_items(), starting.fill_free_places)
