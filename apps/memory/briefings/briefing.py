"""A briefing tells an agent what it should know now: pins, messages, ballots, the rules and recent entries."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone
from more_itertools import flatten

from apps.core.errors import Forbidden
from apps.core.messages import Term
from apps.hives import secrets
from apps.hives.agents import roster
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import EVERYONE, HUMANS
from apps.memory.briefings import layout
from apps.memory.briefings.layout import Item, Section
from apps.memory.entries import queries, quotes, readers
from apps.memory.links import neighbours, precedence
from apps.memory.models import LEARNING, Entry, EntryStatus
from apps.memory.notes import standing_rules
from apps.memory.schemas import Briefing, BriefingQuery
from apps.memory.search import recall
from apps.memory.search.recall import Found
from hivecenter.text import clip

PER_SECTION = 100
RECENT_DECISIONS, RECENT_RUNS = 10, 3
# An entry of this relevance bears on a task.
BEARS = 0.2

# A part that holds few of the entries repeats the condition of its index on `Entry`.
LEARNED = f"(session LIKE '{LEARNING}%%')"
RUN_RESULT = "(author_id IS NULL AND starts_with(coalesce(key, ''), 'run/'))"
ADDRESSED = '"to" <> ARRAY[]::text[] AND "to" && %s::text[]'
NEWEST = "ORDER BY number DESC LIMIT"
PARTS = {
    "pinned": "pin IS NOT NULL",
    "addressed": f"{ADDRESSED} AND author_id IS DISTINCT FROM %s {NEWEST} {PER_SECTION}",
    "decisions": f"kind = 'decision' {NEWEST} {RECENT_DECISIONS}",
    "tagged": f"tags && %s::text[] {NEWEST} %s",
    "latest": f"NOT {LEARNED} AND NOT {RUN_RESULT} {NEWEST} %s",
    "stated": f"author_human AND kind IN ('fact', 'system') AND NOT {LEARNED} {NEWEST} %s",
    "runs": f"{RUN_RESULT} {NEWEST} %s",
    "learned": f"{LEARNED} {NEWEST} %s",
}
GATHER = "WITH live AS NOT MATERIALIZED ({}) " + " UNION ALL ".join(
    f"(SELECT *, '{part}' AS part FROM live WHERE {condition})" for part, condition in PARTS.items()
)

# A line holds less than this, and the rest leaves room to recognise a credential that starts within it.
READ = layout.LONGEST_TEXT + 2400

# How many entries that bear on it a task is given.
FOR_A_TASK = 15
# A reader that has the code before it gets fewer, and less of each.
FEW, SHORT_TEXT = 3, 600
# Files of notes are learned by the hundred sections, and runs end by the dozen, so a briefing shows how each begins.
OPENING = 200
# Of the room that is left, the standing rules may take this much, and each of the busy sections after them this much.
RULES_SHARE, SHARE = 0.85, 0.5

SectionSource = Callable[[Agent], Section]
_sources: list[SectionSource] = []


def item(entry: Entry, hive: Hive, marks: Sequence[str] = (), *, dated: bool = True) -> Item:
    """An entry's line in a briefing or a prompt."""
    who = "human" if entry.author_human else "agent" if entry.author_id else "server"
    key = entry.key and quotes.masked(hive, entry, entry.key)
    # A learned entry's key and data only name its file.
    file = key.rpartition("#")[0] if key and entry.learned else None
    lead = [
        f"[{entry.label}] {entry.kind} by {entry.author_name} ({who})",
        *([f"{quotes.local(hive, entry.observed_at):%Y-%m-%d}"] if dated else []),
        *(["ratified"] if entry.ratified else []),
        *(["a correction"] if entry.correction else []),
        *([entry.status.upper()] if entry.status != EntryStatus.ACTIVE else []),
        *([f"from {_quoted(file)}" if file else f"key {_quoted(clip(key, 40))}"] if key else []),
        *marks,
    ]
    text = quotes.masked(hive, entry, clip(entry.content, READ))
    data = vars(entry).get("small_data") if entry.author_id and not file else None
    if data and data not in ("{}", "[]", "null"):
        text += f" {quotes.masked(hive, entry, data)[:200]}"
    return Item(f"{', '.join(lead)}:", text, entry.id)


def add_section(source: SectionSource) -> None:
    """A higher app adds a section of things that the agent is asked to do."""
    _sources.append(source)


def brief(actor: Agent, query: BriefingQuery, repository: str | None = None) -> Briefing:
    reader = roster.named(actor, query.agent) if query.agent else actor
    if reader != actor and not actor.member.sees_all:
        raise Forbidden(
            "rank_too_low",
            "Only humans and queens may read another agent's briefing. Leave out ",
            Term("`agent`", "the agent"),
            ".",
        )
    fitted, gathered = _told(
        reader, lambda: _sections(reader, query, repository), query.max_chars, preview=reader != actor
    )
    # With room left among the latest, every live entry was gathered.
    complete = not (query.q or query.tag) and len(gathered.entries) < PER_SECTION
    live = len(gathered.entries) if complete else queries.live(reader).count()
    omitted = max(0, live - gathered.spoken_for(fitted)) + fitted.other_items_cut
    return Briefing(text=layout.finish(fitted, omitted, query.max_chars), entries=fitted.entries, omitted=omitted)


def for_task(
    reader: Agent,
    text: str,
    *,
    without_authors: Collection[int] = (),
    leaving_out: Q | None = None,
    few: bool = False,
    max_chars: int = 9000,
) -> Briefing:
    """The pins, what is addressed to the reader, and only what bears on a text. It is empty if there is nothing."""
    within = queries.not_from(reader, without_authors) & ~(leaving_out or Q())
    most, width = (FEW, SHORT_TEXT) if few else (FOR_A_TASK, layout.LONGEST_TEXT)

    def build() -> Sections:
        live = queries.live(reader).filter(within)
        gathered = _gather(reader, live, [], latest=False)
        sections = Sections(reader, live, [*gathered.pinned, *gathered.addressed])
        sections.add_standing(gathered)
        if text.strip():
            found = recall.search(reader, text, most, within=within, at_least=BEARS)
            sections.add_found("What bears on this", found, width)
        return sections

    fitted, gathered = _told(reader, build, max_chars, preview=False)
    omitted = max(0, len(gathered.entries) - gathered.spoken_for(fitted))
    body = layout.finish(fitted, omitted, max_chars) if fitted.lines else ""
    return Briefing(text=body, entries=fitted.entries, omitted=omitted)


@dataclass(frozen=True)
class Gathered:
    pinned: list[Entry]
    addressed: list[Entry]
    decisions: list[Entry]
    tagged: list[Entry]
    latest: list[Entry]
    stated: list[Entry]
    runs: list[Entry]
    learned: list[Entry]


def _gather(reader: Agent, entries: QuerySet[Entry], tags: list[str], *, latest: bool) -> Gathered:
    """Each part is newest first, except the pins: those by hand, and then the oldest first."""
    live, parameters = queries.with_small_data(entries).query.sql_with_params()
    names = [reader.name.lower(), EVERYONE, *([HUMANS] if reader.human else [])]
    limits = [PER_SECTION * bool(tags), *[PER_SECTION * latest] * 4]
    parts = defaultdict(list)
    rows = Entry.objects.raw(GATHER.format(live), [*parameters, names, reader.id, tags, *limits])
    for entry in sorted(rows, key=lambda entry: -entry.number):
        parts[vars(entry)["part"]].append(entry)
    parts["pinned"].sort(key=lambda entry: entry.pinned_at or entry.created_at)
    parts["pinned"].sort(key=lambda entry: entry.pin or "", reverse=True)
    return Gathered(*(parts[part] for part in PARTS))


class Sections:
    def __init__(self, reader: Agent, live: QuerySet[Entry], gathered: Sequence[Entry]) -> None:
        self.hive, self.live = reader.hive, live
        self.entries = {entry.id: entry for entry in gathered}
        self.notes = neighbours.among(live, gathered, steps=2)
        self.sections: list[Section] = []
        # For each line: the entries that must come with it, and those that it stands for.
        self.needs: dict[UUID, set[UUID]] = {}
        self.restated_by: dict[UUID, list[UUID]] = {}

    def add_standing(self, gathered: Gathered) -> None:
        """Pins and messages stay whatever came later, which follows them. Today's need no date."""
        today = quotes.local(self.hive, timezone.now()).date()
        for title, rows in (("Pinned", gathered.pinned), ("Addressed to you", gathered.addressed)):
            items = []
            for row in rows:
                marks = neighbours.marks_of(self.notes[row.id])
                dated = bool(marks) or quotes.local(self.hive, row.observed_at).date() != today
                items.append(item(row, self.hive, marks, dated=dated))
            self.sections.append(Section(title, items))
        later = [note for row in (*gathered.pinned, *gathered.addressed) for note in self.notes[row.id].newer()]
        self._add("Later, on the same matters", precedence.arrange(later, 10**6))

    def add_rules(self, rules: Sequence[Entry]) -> None:
        """Each is whole, in the order of its file. What came later on their topics follows them."""
        items = [
            replace(item(row, self.hive, neighbours.marks_of(self.notes[row.id])), text=quotes.text(self.hive, row))
            for row in rules
        ]
        self.sections.append(Section("Standing rules", items, share=RULES_SHARE, whole=True))
        own = {row.id for row in rules}
        later = [note for row in rules for note in self.notes[row.id].newer() if note.id not in own]
        self._add("Later than these rules", precedence.arrange(later, 10**6))

    def add(self, title: str, rows: Sequence[Entry], width: int = layout.LONGEST_TEXT, *, share: float = 1) -> None:
        self._add(title, precedence.arrange([self.notes[row.id] for row in rows], 10**6), width)
        self.sections[-1] = replace(self.sections[-1], share=share)

    def add_found(self, title: str, found: Found, width: int = layout.LONGEST_TEXT) -> None:
        self.entries |= {entry.id: entry for entry in found.entries}
        self._add(title + " (partial: some entries could not be searched in full)" * found.partial, found.order, width)

    def _add(self, title: str, order: precedence.Order, width: int = layout.LONGEST_TEXT) -> None:
        if missing := {note.id for note in order.entries} - self.entries.keys():
            self.entries |= queries.with_small_data(self.live).in_bulk(missing)
        items = []
        for note in (note for note in order.entries if note.id in self.entries):
            same = self.restated_by.setdefault(note.id, [each.id for each in order.restated_by[note]])
            self.needs.setdefault(note.id, {each.id for each in order.needs(note) if each in order.brought_by})
            marks = neighbours.marks_of(note, order.restated_by[note])
            marks += [f"said {len(same) + 1} times"] if same else []
            items.append(item(self.entries[note.id], self.hive, marks))
        self.sections.append(Section(title, items, width))

    def fit(self, size: int) -> layout.Layout:
        """An entry is left out if there is no room for the later one on its topic."""
        sections, standing = self.sections, {each.entry for section in self.sections[:2] for each in section.items}
        while True:
            fitted = layout.fit(sections, size)
            shown = set(fitted.entries)
            if not (alone := {each for each in shown - standing if not self.needs.get(each, set()) <= shown}):
                return fitted
            sections = [replace(s, items=[each for each in s.items if each.entry not in alone]) for s in sections]

    def spoken_for(self, fitted: layout.Layout) -> int:
        return len({each for shown in fitted.entries for each in (shown, *self.restated_by.get(shown, ()))})


def _sections(reader: Agent, query: BriefingQuery, repository: str | None) -> Sections:
    text, live = (query.q or "").strip(), queries.live(reader)
    tags = [] if text else [query.tag] if query.tag else _tags(reader)
    gathered = _gather(reader, live, tags, latest=not (text or query.tag))
    rules = standing_rules.among(live, repository) if gathered.learned else []
    sections = Sections(reader, live, [*rules, *flatten(vars(gathered).values())])
    sections.add_standing(gathered)
    for asked in (*(source(reader) for source in _sources), _guidance(reader)):
        items = [Item(each.lead, secrets.masked(reader.hive, each.text), each.entry) for each in asked.items]
        sections.sections.append(Section(asked.title, items))
    sections.add_rules(rules)
    # A section gives way only if there is something to give way to.
    others = {each.id for each in (*gathered.latest, *gathered.learned)} - {
        each.id for each in (*rules, *gathered.stated)
    }
    sections.add("What humans stated", gathered.stated, share=SHARE if others else 1)
    sections.add("Recent decisions", gathered.decisions, share=SHARE if others else 1)
    if text:
        within = Q(tags__contains=[query.tag]) if query.tag else None
        sections.add_found("For your query", recall.search(reader, text, PER_SECTION, within=within))
    else:
        ruled = {each.id for each in rules}
        notes = [each for each in gathered.learned if each.id not in ruled]
        share = SHARE if notes else 1
        sections.add("For your tags", gathered.tagged, share=share)
        sections.add("Latest", gathered.latest, share=share)
        sections.add("From the team's notes", notes, OPENING, share=RULES_SHARE if gathered.runs else 1)
        sections.add("The latest runs", gathered.runs[:RECENT_RUNS], OPENING)
    return sections


def _told(reader: Agent, build: Callable[[], Sections], size: int, *, preview: bool) -> tuple[layout.Layout, Sections]:
    while True:
        sections = build()
        fitted = sections.fit(size)
        shown = [sections.entries[entry_id] for entry_id in fitted.entries]
        # A preview tells the agent nothing. Otherwise, start again if an entry was retracted meanwhile.
        if preview or len(readers.tell(reader, shown, "briefing")) == len(shown):
            return fitted, sections


def _tags(reader: Agent) -> list[str]:
    """An agent's tags are its role, its group and those that it wrote under lately."""
    lately = Entry.objects.filter(author=reader).order_by("-number").values_list("tags", "session")[:20]
    written = flatten(tags for tags, session in lately if not (session or "").startswith(LEARNING))
    return [tag for tag in (reader.role, reader.group, *written) if tag]


def _guidance(reader: Agent) -> Section:
    policy = reader.write_policy
    notes = {"Write on:": policy.occasions, "Format:": policy.entry_format}
    if reader.write_policy_given.keys() & {"kinds", "max_entries_per_session"}:
        notes["You may write:"] = f"{', '.join(policy.kinds)}; {policy.max_entries_per_session} entries a session."
    return Section("Your write policy", [Item(lead, text) for lead, text in notes.items() if text])


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
