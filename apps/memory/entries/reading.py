"""Get and list entries, and look into one's past."""

from uuid import UUID

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from apps.hives.database import paging
from apps.hives.errors import BadCursor
from apps.hives.model_calls import spending
from apps.hives.models import Agent, Event
from apps.hives.schemas import EventOut, HiveOut
from apps.llm import embeddings
from apps.memory.entries import presenting, queries, readers
from apps.memory.models import Entry
from apps.memory.schemas import EntryOut, EntryQuery, History, HistoryQuery, HiveDetail, MemoryCounts

VERSIONS, EVENTS = 100, 50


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
    shown = presenting.entries(reader, readers.tell(reader, entries, "list"), whole=query.key is not None)
    return paging.Page[EntryOut](items=shown, next=cursor)


def history(reader: Agent, reference: str | UUID, query: HistoryQuery | None = None) -> History:
    entry, query = queries.find(reader, reference), query or HistoryQuery()
    related = Q(id__in=[entry.id, entry.superseded_by]) | Q(status="superseded", superseded_by=entry.id)
    if entry.key:
        related = Q(key=entry.key) | Q(id__in=[entry.superseded_by, *entry.supersedes])
    versions, next_versions = _versions(queries.visible(reader).filter(related), query)
    events, next_events = paging.cut(
        Event.objects.filter(reader.visible, subject=str(entry.id)),
        paging.PageQuery(limit=query.limit or EVENTS, cursor=query.events_cursor),
        "-seq",
    )
    return History(
        versions=presenting.entries(reader, readers.tell(reader, versions, "history"), whole=True),
        events=[EventOut.model_validate(event) for event in events],
        told=readers.told(entry),
        next_versions=next_versions,
        next_events=next_events,
    )


def _versions(rows: QuerySet[Entry], query: HistoryQuery) -> tuple[list[Entry], str | None]:
    """The latest observation first. The cursor is the number of the last one shown."""
    limit = query.limit or VERSIONS
    if query.versions_cursor:
        number = paging.position(query.versions_cursor)
        if not (then := rows.filter(number=number).values_list("observed_at", flat=True).first()):
            raise BadCursor("bad_cursor", "The version at this cursor is no longer there. Start over without it.")
        rows = rows.filter(Q(observed_at__lt=then) | Q(observed_at=then, number__lt=number))
    found = list(rows.order_by("-observed_at", "-number")[: limit + 1])
    return found[:limit], str(found[limit - 1].number) if len(found) > limit else None


def hive_detail(reader: Agent) -> HiveDetail:
    model = embeddings.model_name() or "none"
    embedded = Q(search=None) | Q(search__embedded_with=model, search__linked_with=model)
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
