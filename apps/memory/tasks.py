import time

from celery import shared_task

from apps.hives.database.rounds import for_each
from apps.hives.models import Hive
from apps.llm import embeddings
from apps.memory.consolidations import consolidation, consolidator
from apps.memory.entries import decay
from apps.memory.links import judging, linking
from apps.memory.search import catching_up, indexing


@shared_task
def expire_due() -> None:
    for_each(decay.hives_due(), decay.expire)


@shared_task
def purge() -> None:
    for_each(Hive.objects.filter(archived_at=None), decay.purge)


@shared_task
def start_consolidations() -> None:
    consolidation.dispatch_waiting()
    for_each(consolidation.hives_to_check(), consolidation.start_if_due)


@shared_task
def consolidate(run_id: str) -> None:
    consolidator.consolidate(run_id)


@shared_task
def embed_new() -> None:
    """Index, embed and link what is new."""
    deadline = time.monotonic() + indexing.EMBED_SECONDS
    indexing.embed_new()
    while time.monotonic() < deadline and catching_up.reindex_some():
        indexing.embed_new()
    linking.link_new()
    embeddings.unload_if_idle()


@shared_task
def judge_links() -> None:
    for_each(judging.hives_waiting(), judging.judge)
