"""Entries and consolidations as a given reader may see them."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core import paging
from apps.core.errors import BadCursor
from apps.hives import ledger
from apps.hives.models import Agent, Event
from apps.hives.schemas import EventOut, HiveOut
from apps.hives.vocabulary import Kind
from apps.llm import embeddings
from apps.memory.entries import queries, quotes, readers
from apps.memory.events import MemoryErased
from apps.memory.links import neighbours
from apps.memory.models import Consolidation, Entry, SearchRow
from apps.memory.schemas import (
    ENTRY_TEXT,
    Answer,
    ConsolidationOut,
    Draft,
    EntryOut,
    EntryQuery,
    History,
    HistoryQuery,
    HiveDetail,
    MemoryCounts,
)

Out = TypeVar("Out", bound=EntryOut)

# Agents typed these fields, so they may hold a credential.
TYPED = (*ENTRY_TEXT, "objection", "objections")

VERSIONS, EVENTS = 100, 50


def get_entry(reader: Agent, reference: str | UUID) -> EntryOut:
    entry = queries.find(reader, reference)
    if not readers.tell(reader, [entry], "get"):
        entry.refresh_from_db()
    out = present(reader, entry)
    if out.answer:
        readers.tell(reader, [queries.find(reader, out.answer.id)], "answer")
    return out


def list_entries(reader: Agent, query: EntryQuery) -> paging.Page[EntryOut]:
    entries, cursor = paging.cut(queries.matching(reader, query), query, "-number")
    shown = present_all(reader, readers.tell(reader, entries, "list"), whole=query.key is not None)
    return paging.Page[EntryOut](items=shown, next=cursor)


def history(reader: Agent, reference: str | UUID, query: HistoryQuery | None = None) -> History:
    entry, query = queries.find(reader, reference), query or HistoryQuery()
    related = Q(id__in=[entry.id, entry.superseded_by]) | Q(status="superseded", superseded_by=entry.id)
    if entry.key:
        related = Q(key=entry.key) | Q(id__in=[entry.superseded_by, *entry.supersedes])
    versions, next_versions = _versions(queries.visible(reader).filter(related), query)
    erasures = Q(subject=reader.hive.slug, type=MemoryErased.event_name, data__entries__contains=[entry.label])
    events, next_events = paging.cut(
        Event.objects.filter(reader.visible, Q(subject=str(entry.id)) | erasures),
        paging.PageQuery(limit=query.limit or EVENTS, cursor=query.events_cursor),
        "-seq",
    )
    return History(
        versions=present_all(reader, readers.tell(reader, versions, "history"), whole=True),
        events=[EventOut.model_validate(event) for event in events],
        told=readers.told(entry),
        next_versions=next_versions,
        next_events=next_events,
    )


def present_all(reader: Agent, rows: Iterable[Entry], *, whole: bool = False) -> list[EntryOut]:
    """Credentials are masked, unless their author or a human admin asked for them `whole`, by id or key."""
    return present_as(EntryOut, reader, rows, whole=whole)


def present(reader: Agent, row: Entry) -> EntryOut:
    return present_all(reader, [row], whole=True)[0]


def present_as(
    schema: type[Out],
    reader: Agent,
    rows: Iterable[Entry],
    *,
    whole: bool = False,
    notes: neighbours.Notes | None = None,
) -> list[Out]:
    """An entry may cite, be answered by or be linked to one with a narrower audience. Those are left out."""
    rows, now, hive = list(rows), timezone.now(), reader.hive
    named = {other for row in rows for other in (*row.cites, row.answered_by) if other}
    seen = queries.visible(reader).defer("data").in_bulk(named) if named else {}
    _load_data(rows)
    links = notes or neighbours.seen_by(reader, rows)

    def shown(row: Entry, name: str) -> Any:
        value = getattr(row, name)
        # Data can be large, so an agent's data is searched for credentials only once, when it is stored.
        clean = not value or (name == "data" and row.author_id and not row.secret)
        return value if clean or (whole and quotes.may_read_secrets(reader, row)) else quotes.masked(hive, row, value)

    def answer(row: Entry) -> Answer | None:
        if row.answered_by not in seen:
            return None
        reply = seen[row.answered_by]
        return Answer(id=reply.id, content=shown(reply, "content"), author=reply.author_name)

    return [
        schema.from_row(
            row,
            **{name: shown(row, name) for name in TYPED},
            author=row.author_name,
            session=row.session or None,
            status=row.status_at(now),
            confirmations=len(row.confirmed_by),
            cites=[other for other in row.cites if other in seen],
            answer=answer(row),
            secret=None if row.secret_dismissed else row.secret,
            newer=[other.id for other in links[row.id].newer()],
            conflicts_with=[other.id for other in links[row.id].conflicts()],
        )
        for row in rows
    ]


def present_consolidation(reader: Agent, row: Consolidation) -> ConsolidationOut:
    out = ConsolidationOut.model_validate(row)
    if not reader.member.sees_all:
        summaries = queries.visible(reader).filter(id__in=row.summaries)
        out.summaries = list(summaries.order_by("number").values_list("id", flat=True))
        out.preview = [Draft.model_validate(draft) for draft in row.preview if reader.member.sees(draft["audience"])]
    return out


def _unembedded(live: QuerySet[Entry], active: int) -> int:
    """Indexes find the few rows that differ from the rest. Only some of the server's entries have no search row."""
    if not (model := embeddings.model_name()):
        return active - live.filter(author=None, kind=Kind.SIGNAL, search=None).count()
    unlinked, unembedded = (
        Q(**{f"{name}__lt": model}) | Q(**{f"{name}__gt": model}) for name in ("linked_with", "embedded_with")
    )
    waiting = SearchRow.objects.filter(
        unlinked | (unembedded & Q(filed=True)) | (unembedded & Q(filed=False)), live=True
    )
    return live.filter(search__in=waiting).count()


def hive_detail(reader: Agent) -> HiveDetail:
    live = queries.live(reader)
    active, pinned = live.count(), live.filter(pin__isnull=False).count()
    counts = {"active": active, "pinned": pinned, "unembedded": _unembedded(live, active)}
    stale = queries.stale(reader.hive, timezone.now()).filter(reader.visible).count()
    memory, spent = MemoryCounts(stale=stale, **counts), ledger.today(reader.hive)
    detail = HiveDetail(**dict(HiveOut.model_validate(reader.hive)), memory=memory, spent_today=spent)
    if not reader.member.sees_all:
        detail.spent_today.failure = None
    return detail


def _load_data(rows: Sequence[Entry]) -> None:
    """A search leaves the data in the database. This fetches it in one query."""
    if lacking := {row.id: row for row in rows if "data" in row.get_deferred_fields()}:
        for entry_id, data in Entry.objects.filter(id__in=lacking).values_list("id", "data"):
            lacking.pop(entry_id).data = data
        for erased in lacking.values():
            erased.data = None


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
