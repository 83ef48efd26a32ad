"""The links around some entries, as far as a reader may see them. A search has them from its index."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Left
from pydantic_core import from_json

from apps.core import fast_sql
from apps.hives.models import Agent
from apps.memory.entries import queries
from apps.memory.links import precedence
from apps.memory.links.precedence import Edge, Note, Standing
from apps.memory.links.topics import OPENING
from apps.memory.models import Entry, EntryStatus, Pin, is_human_word
from apps.memory.search.index import Index, Mask

Notes = dict[UUID, Note]


class Linked(NamedTuple):
    """As much of an entry as ordering needs."""

    id: UUID
    observed_at: datetime
    created_at: datetime
    number: int
    author_name: str
    author_human: bool
    session: str
    kind: str
    status: str
    ratified: bool
    pin: str | None
    correction: bool
    content: str


FIELDS = Linked._fields[:-1]
AROUND = """
    SELECT first_id, second_id, likeness, relation, bearing FROM memory_link
    WHERE first_id = ANY(%s::uuid[]) OR second_id = ANY(%s::uuid[])
"""
# An index keeps this of each live entry: its `Linked`, whether it awaits the linker, and its links.
RECORD = f"""
    CASE WHEN memory_is_live(status) THEN convert_to(json_build_array(
        {", ".join(FIELDS)}, left(content, {OPENING}),
        (SELECT linked_with = '' FROM memory_searchrow WHERE entry_id = memory_entry.id),
        ARRAY(
            SELECT json_build_array(number, likeness, relation, bearing) FROM (
                SELECT *, second_id AS far FROM memory_link WHERE first_id = memory_entry.id
                UNION ALL SELECT *, first_id FROM memory_link WHERE second_id = memory_entry.id
            ) AS link, LATERAL (SELECT number FROM memory_searchrow WHERE entry_id = far LIMIT 1) AS other
        )
    )::text, 'UTF8') END
"""
MOST_NAMED = 3

_edge = cache(Edge)


def seen_by(reader: Agent, entries: Iterable[Entry]) -> Notes:
    return among(queries.live(reader), entries)


def without_links(entries: Iterable[Entry]) -> Notes:
    return {entry.id: _note(entry, live=False) for entry in entries}


def among(live: QuerySet[Entry], entries: Iterable[Entry], *, steps: int = 1) -> Notes:
    """`steps` is how many links away it looks. Only entries of `live` are ever reached."""
    notes = without_links(entries)
    expanded: set[UUID] = set()
    for _ in range(steps):
        frontier = notes.keys() - expanded
        expanded |= frontier
        links = fast_sql.fetch(AROUND, *[fast_sql.array(frontier)] * 2) if frontier else []
        if unchecked := {end for row in links for end in row[:2] if not (end in notes and notes[end].live)}:
            for row in live.filter(queries.with_ids(unchecked)).values_list(*FIELDS, Left("content", OPENING)):
                notes.setdefault(row[0], _note(Linked(*row))).live = True
        for first, second, *edge in links:
            if first in notes and second in notes:
                notes[first].connect(notes[second], _edge(*edge))
    precedence.allow_for_clock(notes.values())
    return notes


class Indexed:
    """The notes that one search has taken from an index, by number. `live` has the entries that its reader may use."""

    def __init__(self, index: Index, live: Mask) -> None:
        self.index, self.live = index, live
        self.notes: dict[int, Note] = {}
        # These await the linker.
        self.unlinked: set[Note] = set()
        self._unread_links: dict[Note, list[Any]] = {}

    def get(self, numbers: Sequence[int]) -> list[Note]:
        """Those of these entries that are live."""
        slots = self.index.slots(number for number in numbers if number not in self.notes)
        for record in filter(None, self.index.entries["record"][slots[self.index.padded(self.live)[slots]]].tolist()):
            entry_id, observed_at, created_at, *rest, unlinked, links = from_json(record)
            times = datetime.fromisoformat(observed_at), datetime.fromisoformat(created_at)
            note = self.notes[rest[0]] = _note(Linked(UUID(entry_id), *times, *rest))
            self._unread_links[note] = links
            if unlinked:
                self.unlinked.add(note)
        return [self.notes[number] for number in numbers if number in self.notes]

    def read_links(self, notes: Sequence[Note]) -> bool:
        """Give these notes their links, and say whether any of them had not had them yet.

        An earlier end matters only for the first few notes, or if the two restate or contradict each other.
        """
        notes = [note for note in notes if note in self._unread_links]
        links = [
            (place, note, number, _edge(*edge))
            for place, note in enumerate(notes)
            for number, *edge in self._unread_links.pop(note)
        ]
        observed = self.index.entries["observed"]
        own = observed[self.index.slots(note.number for note in notes)].tolist()
        theirs = observed[self.index.slots(link[2] for link in links)].tolist()
        wanted = [
            (note, number, edge)
            for (place, note, number, edge), when in zip(links, theirs, strict=True)
            if place < precedence.BRINGING
            or number > note.number
            or when > own[place]
            or number in self.notes
            or edge.binds
        ]
        self.get(list({number for _, number, _ in wanted}))
        for note, number, edge in wanted:
            if other := self.notes.get(number):
                note.connect(other, edge)
        precedence.allow_for_clock(self.notes.values())
        return bool(notes)


def marks_of(own: Note, unnamed: Collection[Note] = ()) -> list[str]:
    """The references that an entry's line carries. It says `see the later` only of one that may outdate it."""
    conflicts = own.conflicts()
    later = [note for note in own.newer() if note not in unnamed and note not in conflicts]
    earlier = [note for note in own.linked() if note.age < own.age and not own.links[note].restates]
    named: Mapping[str, list[Note]] = {
        "CONFLICTS with": conflicts,
        "see the later": [note for note in later if note.updates(own)],
        "see also": [note for note in later if not note.updates(own)],
        "see the human's correction": [note for note in earlier if note.correction and note.standing > own.standing],
        "outranked by": [note for note in own.outranking() if not note.correction],
    }
    return [f"{words} {' '.join(note.label for note in notes[:MOST_NAMED])}" for words, notes in named.items() if notes]


def _note(entry: Entry | Linked, *, live: bool = True) -> Note:
    protected = entry.ratified or entry.correction or entry.pin == Pin.HUMAN
    standing = Standing.PROTECTED if protected else Standing.HUMAN_WORD if is_human_word(entry) else Standing.PLAIN
    said = entry.observed_at, entry.created_at, entry.author_name, entry.content[:OPENING]
    return Note(entry.id, entry.number, *said, standing, entry.status == EntryStatus.DISPUTED, entry.correction, live)
