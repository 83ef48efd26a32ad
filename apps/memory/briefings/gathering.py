"""The entries that a briefing chooses from, in one query: every step's prompt has a briefing."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import QuerySet

from apps.hives.models import Agent
from apps.hives.vocabulary import EVERYONE, HUMANS
from apps.memory.entries import queries
from apps.memory.models import LEARNING, Entry

PER_SECTION = 100
RECENT_DECISIONS = 10

LEARNED = f"starts_with(coalesce(session, ''), '{LEARNING}')"
NEWEST = "ORDER BY number DESC LIMIT"
PARTS = {
    "pinned": "pin IS NOT NULL",
    "addressed": f'"to" && %s::text[] AND author_id IS DISTINCT FROM %s {NEWEST} {PER_SECTION}',
    "decisions": f"kind = 'decision' {NEWEST} {RECENT_DECISIONS}",
    "tagged": f"tags && %s::text[] {NEWEST} %s",
    "latest": f"NOT {LEARNED} {NEWEST} %s",
    "learned": f"{LEARNED} {NEWEST} %s",
}
GATHER = "WITH live AS NOT MATERIALIZED ({}) " + " UNION ALL ".join(
    f"(SELECT *, '{part}' AS part FROM live WHERE {condition})" for part, condition in PARTS.items()
)


@dataclass(frozen=True)
class Gathered:
    pinned: list[Entry]
    addressed: list[Entry]
    decisions: list[Entry]
    tagged: list[Entry]
    latest: list[Entry]
    learned: list[Entry]


def gather(reader: Agent, entries: QuerySet[Entry], tags: list[str], *, latest: bool) -> Gathered:
    """Each part is newest first, except the pins: those by hand, and then the oldest first."""
    live, parameters = queries.with_small_data(entries).query.sql_with_params()
    names = [reader.name.lower(), EVERYONE, *([HUMANS] if reader.human else [])]
    limits = [PER_SECTION * bool(tags), PER_SECTION * latest, PER_SECTION * latest]
    parts = defaultdict(list)
    rows = Entry.objects.raw(GATHER.format(live), [*parameters, names, reader.id, tags, *limits])
    for entry in sorted(rows, key=lambda entry: -entry.number):
        parts[vars(entry)["part"]].append(entry)
    parts["pinned"].sort(key=lambda entry: entry.pinned_at or entry.created_at)
    parts["pinned"].sort(key=lambda entry: entry.pin or "", reverse=True)
    return Gathered(*(parts[part] for part in PARTS))
