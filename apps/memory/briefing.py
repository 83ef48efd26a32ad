"""What an agent should know now."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from django.db.models import Q
from more_itertools import flatten

from apps.hives import roster
from apps.hives.errors import Forbidden
from apps.hives.models import Agent
from apps.hives.vocabulary import EVERYONE, HUMANS, Kind
from apps.memory import layout, queries, recall, telling
from apps.memory.layout import Item, Section
from apps.memory.models import Entry, Status
from apps.memory.schemas import Briefing, BriefingQuery

PER_SECTION = 100
RECENT_DECISIONS = 10

SectionSource = Callable[[Agent], Section]
_sources: list[SectionSource] = []


def register(source: SectionSource) -> None:
    """A higher app adds a section of things that the agent is asked to do."""
    _sources.append(source)


def brief(actor: Agent, query: BriefingQuery) -> Briefing:
    reader = roster.named(actor, query.agent) if query.agent else actor
    if reader != actor and not actor.member.sees_all:
        raise Forbidden("rank_too_low", "Only humans and queens may read another agent's briefing. Leave out `agent`.")
    while True:
        sections, entries = _sections(reader, query)
        fitted = layout.fit(sections, query.max_chars)
        shown = [entries[entry_id] for entry_id in fitted.entries]
        # A preview tells the agent nothing. Otherwise, start again if an entry was retracted meanwhile.
        if reader != actor or len(telling.tell(reader, shown, "briefing")) == len(shown):
            break
    omitted = max(0, queries.live(reader).count() - len(shown)) + fitted.other_items_cut
    return Briefing(
        text=layout.finish(fitted, omitted, query.max_chars), entries=[entry.id for entry in shown], omitted=omitted
    )


def _sections(reader: Agent, query: BriefingQuery) -> tuple[list[Section], dict[Any, Entry]]:
    live = queries.live(reader).order_by("-number")
    entries: dict[Any, Entry] = {}

    def section(title: str, rows: Iterable[Entry]) -> Section:
        rows = list(rows)
        entries.update((row.id, row) for row in rows)
        return Section(title, [item(row) for row in rows])

    names = [reader.name.lower(), EVERYONE, *([HUMANS] if reader.human else [])]
    sections = [
        section("Pinned", live.exclude(pin=None).order_by("-pin", "pinned_at")),
        section("Addressed to you", live.filter(to__overlap=names).exclude(author=reader)[:PER_SECTION]),
        *(source(reader) for source in _sources),
        _guidance(reader),
        section("Recent decisions", live.filter(kind=Kind.DECISION)[:RECENT_DECISIONS]),
    ]
    if query.q and query.q.strip():
        within = Q(tags__contains=[query.tag]) if query.tag else None
        found = recall.search(reader, query.q, PER_SECTION, within=within)
        sections.append(section("For your query" + " (partial: a search shard is down)" * found.partial, found.entries))
    else:
        sections.append(
            section(
                "For your tags", live.filter(tags__overlap=[query.tag] if query.tag else _tags(reader))[:PER_SECTION]
            )
        )
        sections.append(section("Latest", [] if query.tag else live[:PER_SECTION]))
    return sections, entries


def item(entry: Entry) -> Item:
    who = "human" if entry.author_human else "agent" if entry.author_id else "server"
    marks = [
        *(["ratified"] if entry.ratified else []),
        *([entry.status.upper()] if entry.status != Status.ACTIVE else []),
        *([f"key {json.dumps(layout.clip(entry.key, 40), ensure_ascii=False)}"] if entry.key else []),
    ]
    data = f" {json.dumps(entry.data, ensure_ascii=False)[:200]}" if entry.data and entry.author_id else ""
    lead = ", ".join([f"[{entry.label}] {entry.kind} by {entry.author_name} ({who})", *marks])
    return Item(f"{lead}:", entry.content + data, entry.id)


def _tags(reader: Agent) -> list[str]:
    """An agent's tags are its role, its group and those that it wrote under lately."""
    lately = Entry.objects.filter(author=reader).order_by("-number").values_list("tags", flat=True)[:20]
    return [tag for tag in (reader.role, reader.group, *flatten(lately)) if tag]


def _guidance(reader: Agent) -> Section:
    policy = reader.write_policy
    notes = {"Write on:": policy.occasions, "Format:": policy.entry_format}
    if reader.write_policy_given.keys() & {"kinds", "max_entries_per_session"}:
        notes["You may write:"] = f"{', '.join(policy.kinds)}; {policy.max_entries_per_session} entries a session."
    return Section("Your write policy", [Item(lead, text) for lead, text in notes.items() if text])
