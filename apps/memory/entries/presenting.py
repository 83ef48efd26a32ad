"""Entries and consolidations as a given reader may see them."""

from collections.abc import Iterable
from typing import TypeVar

from django.utils import timezone

from apps.hives.models import Agent
from apps.memory.entries import queries
from apps.memory.models import Consolidation, Entry
from apps.memory.schemas import Answer, ConsolidationOut, Draft, EntryOut

Out = TypeVar("Out", bound=EntryOut)

COPIED = (
    *("id", "label", "kind", "key", "content", "data", "tags", "author_human", "to", "thread", "confidence"),
    *("ratified", "pinned", "pin", "objector", "objection", "sources", "superseded_by", "consolidated_into"),
    *("observed_at", "created_at", "ttl_seconds", "expires_at"),
)


def entries(reader: Agent, rows: Iterable[Entry]) -> list[EntryOut]:
    return entries_as(EntryOut, reader, rows)


def entry(reader: Agent, row: Entry) -> EntryOut:
    return entries(reader, [row])[0]


def entries_as(schema: type[Out], reader: Agent, rows: Iterable[Entry]) -> list[Out]:
    """An entry may cite, or be answered by, one with a narrower audience. Those links are left out."""
    rows, now = list(rows), timezone.now()
    links = {link for row in rows for link in (*row.cites, row.answered_by) if link}
    linked = queries.visible(reader).only("content", "author_name").in_bulk(links) if links else {}
    return [
        schema(
            **{name: getattr(row, name) for name in COPIED},
            author=row.author_name,
            session=row.session or None,
            status=row.status_at(now),
            confirmations=len(row.confirmed_by),
            cites=[link for link in row.cites if link in linked],
            answer=Answer.model_validate(linked[row.answered_by]) if row.answered_by in linked else None,
        )
        for row in rows
    ]


def consolidation(reader: Agent, row: Consolidation) -> ConsolidationOut:
    out = ConsolidationOut.model_validate(row)
    if not reader.member.sees_all:
        out.summaries = list(
            queries.visible(reader).filter(id__in=row.summaries).order_by("number").values_list("id", flat=True)
        )
        out.preview = [Draft.model_validate(draft) for draft in row.preview if reader.member.sees(draft["audience"])]
    return out
