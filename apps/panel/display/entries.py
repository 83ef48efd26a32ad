"""Entries together with what the viewer may do to each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from apps.hives import secrets
from apps.hives.models import Agent
from apps.memory.entries import queries, read, rules
from apps.memory.models import Entry
from apps.memory.schemas import EntryOut
from hivecenter.text import clip

# Counting stops here, so that a page costs the same however much the hive knows.
COUNT_CAP = 999

Offered = tuple[EntryOut, frozenset[str]]


@dataclass(frozen=True)
class Excerpt:
    label: str
    text: str


def actions(viewer: Agent, entry: Entry) -> frozenset[str]:
    """The service's own list, with `unretract` if a retraction could be undone. One that could not asks first."""
    if viewer.hive.archived:
        return frozenset()
    return rules.actions(viewer, entry) | ({"unretract"} if viewer.is_queen else set())


def listed(viewer: Agent, entries: Iterable[Entry]) -> list[Offered]:
    rows = list(entries)
    return [(shown, actions(viewer, row)) for row, shown in zip(rows, read.present_all(viewer, rows), strict=True)]


def with_actions(viewer: Agent, shown: Sequence[EntryOut]) -> list[Offered]:
    rows = Entry.objects.defer("data").in_bulk([entry.id for entry in shown])
    return [(entry, actions(viewer, rows[entry.id])) for entry in shown if entry.id in rows]


def capped_count(entries: QuerySet[Entry]) -> str:
    count = entries.order_by("-number")[: COUNT_CAP + 1].count()  # In this order, an index finds them.
    return f"{COUNT_CAP}+" if count > COUNT_CAP else str(count)


def excerpts(viewer: Agent, ids: Iterable[UUID | str]) -> dict[str, Excerpt]:
    """By id, for links. A credential is masked here as in any other list."""
    rows = queries.visible(viewer).filter(id__in=list(ids)).only("number", "content")
    return {str(row.id): Excerpt(row.label, clip(secrets.masked(viewer.hive, row.content), 200)) for row in rows}
