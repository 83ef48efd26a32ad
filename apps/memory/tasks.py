import time

from celery import shared_task

from apps.core.failures import for_each
from apps.hives.models import Hive
from apps.llm import embeddings
from apps.memory import consolidations
from apps.memory.entries import lifecycle
from apps.memory.links import conflicts, linker
from apps.memory.search import indexer, indexes

# The linker keeps a hive's index this long after its last new entry.
LINKER_IDLE_SECONDS = 600


@shared_task
def expire_due() -> None:
    for_each(lifecycle.hives_due(), lifecycle.expire)


@shared_task
def purge() -> None:
    for_each(Hive.objects.filter(archived_at=None), lifecycle.purge)


@shared_task
def start_consolidations() -> None:
    consolidations.dispatch_waiting()
    for_each(consolidations.hives_to_check(), consolidations.start_if_due)


@shared_task
def consolidate(run_id: str) -> None:
    consolidations.consolidate(run_id)


@shared_task
def embed_new() -> None:
    """Index, embed and link what is new."""
    deadline = time.monotonic() + indexer.EMBED_SECONDS
    indexer.embed_new()
    while time.monotonic() < deadline and indexer.reindex_some():
        indexer.embed_new()
    linker.link_new()
    embeddings.unload_if_idle()
    indexes.drop_idle(LINKER_IDLE_SECONDS)


@shared_task
def judge_links() -> None:
    for_each(conflicts.hives_waiting(), conflicts.judge)
