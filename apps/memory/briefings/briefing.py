"""What an agent should know now."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import Q
from more_itertools import flatten

from apps.hives.agents import roster
from apps.hives.errors import Forbidden
from apps.hives.models import Agent
from apps.hives.text import clip
from apps.memory.briefings import layout
from apps.memory.briefings.gathering import PER_SECTION, gather
from apps.memory.briefings.layout import Item, Section
from apps.memory.entries import queries, readers
from apps.memory.models import Entry, Status
from apps.memory.schemas import Briefing, BriefingQuery
from apps.memory.search import recall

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
        if reader != actor or len(readers.tell(reader, shown, "briefing")) == len(shown):
            break
    # With room left among the latest, every live entry was gathered.
    complete = not (query.q or query.tag) and len(entries) < PER_SECTION
    live = len(entries) if complete else queries.live(reader).count()
    omitted = max(0, live - len(shown)) + fitted.other_items_cut
    return Briefing(
        text=layout.finish(fitted, omitted, query.max_chars), entries=[entry.id for entry in shown], omitted=omitted
    )


def _sections(reader: Agent, query: BriefingQuery) -> tuple[list[Section], dict[Any, Entry]]:
    entries: dict[Any, Entry] = {}

    def section(title: str, rows: Sequence[Entry]) -> Section:
        entries.update((row.id, row) for row in rows)
        return Section(title, [item(row) for row in rows])

    text = (query.q or "").strip()
    tags = [] if text else [query.tag] if query.tag else _tags(reader)
    gathered = gather(reader, tags, latest=not (text or query.tag))
    sections = [
        section("Pinned", gathered.pinned),
        section("Addressed to you", gathered.addressed),
        *(source(reader) for source in _sources),
        _guidance(reader),
        section("Recent decisions", gathered.decisions),
    ]
    if text:
        found = recall.search(reader, text, PER_SECTION, within=Q(tags__contains=[query.tag]) if query.tag else None)
        sections.append(section("For your query" + " (partial: a search shard is down)" * found.partial, found.entries))
    else:
        sections += [section("For your tags", gathered.tagged), section("Latest", gathered.latest)]
    return sections, entries


def item(entry: Entry) -> Item:
    who = "human" if entry.author_human else "agent" if entry.author_id else "server"
    marks = [
        *(["ratified"] if entry.ratified else []),
        *([entry.status.upper()] if entry.status != Status.ACTIVE else []),
        *([f"key {json.dumps(clip(entry.key, 40), ensure_ascii=False)}"] if entry.key else []),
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
