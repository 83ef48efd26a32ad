"""Get and list entries, and look into one's past."""

from uuid import UUID

from django.db.models import Count, Q
from django.utils import timezone

from apps.hives.database import paging
from apps.hives.events import feed
from apps.hives.model_calls import spending
from apps.hives.models import Agent
from apps.hives.schemas import EventOut, HiveOut
from apps.llm import embeddings
from apps.memory.entries import presenting, queries, readers
from apps.memory.schemas import EntryOut, EntryQuery, History, HiveDetail, MemoryCounts

MAX_VERSIONS = 100


def get(reader: Agent, reference: str | UUID) -> EntryOut:
    entry = queries.find(reader, reference)
    if not readers.tell(reader, [entry], "get"):
        entry.refresh_from_db()
    out = presenting.entry(reader, entry)
    if out.answer:
        readers.tell(reader, [queries.find(reader, out.answer.id)], "answer")
    return out


def listing(reader: Agent, query: EntryQuery) -> paging.Page[EntryOut]:
    entries, cursor = paging.cut(queries.matching(reader, query), query, "-number")
    return paging.Page[EntryOut](items=presenting.entries(reader, readers.tell(reader, entries, "list")), next=cursor)


def history(reader: Agent, reference: str | UUID) -> History:
    entry = queries.find(reader, reference)
    related = (
        Q(key=entry.key)
        if entry.key
        else Q(id__in=[entry.id, entry.superseded_by]) | Q(status="superseded", superseded_by=entry.id)
    )
    versions = list(queries.visible(reader).filter(related).order_by("-observed_at", "-number")[:MAX_VERSIONS])
    return History(
        versions=presenting.entries(reader, readers.tell(reader, versions, "history")),
        events=[EventOut.model_validate(event) for event in feed.about(reader, entry.id)],
        told=readers.told(entry),
    )


def hive_detail(reader: Agent) -> HiveDetail:
    embedded = Q(search=None) | Q(search__embedded_with=embeddings.model_name() or "none")
    counts = queries.live(reader).aggregate(
        active=Count("id"), pinned=Count("pin"), unembedded=Count("id", filter=~embedded)
    )
    stale = queries.stale(reader.hive, timezone.now()).filter(reader.visible).count()
    detail = HiveDetail.model_validate(
        dict(HiveOut.model_validate(reader.hive))
        | {"memory": MemoryCounts(stale=stale, **counts), "spent_today": spending.today(reader.hive)}
    )
    if not reader.member.sees_all:
        detail.spent_today.failure = None
    return detail
