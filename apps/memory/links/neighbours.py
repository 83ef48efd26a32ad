"""The links around some entries, as far as a reader may see them, and the order that they give to results."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Left

from apps.core import fast_sql
from apps.hives.models import Agent
from apps.memory.entries import queries
from apps.memory.links import linker, precedence
from apps.memory.links.precedence import Asked, Edge, Neighbourhood, Note, Order, Standing, is_update
from apps.memory.links.topics import OPENING
from apps.memory.models import Entry, EntryStatus, Pin, is_human_word

FIELDS = (
    *("id", "number", "observed_at", "created_at", "author_name", "author_human", "session", "kind"),
    *("status", "ratified", "pin", "correction"),
)
# A row without a second end marks an entry that is not linked yet.
AROUND = """
    SELECT first_id, second_id, likeness, relation FROM memory_link
    WHERE first_id = ANY(%s::uuid[]) OR second_id = ANY(%s::uuid[])
    UNION ALL SELECT entry_id, NULL, NULL, NULL FROM memory_searchrow
    WHERE entry_id = ANY(%s::uuid[]) AND linked_with = ''
"""
# From this many of the best results, later entries are followed for up to STEPS links.
FOLLOWED, STEPS = 3, 3
# Among this many of the best results, an entry that is not linked yet is compared at once.
COMPARED = 12
MOST_NAMED = 3

# This returns those of the entries that are live and that the reader may see.
Fetch = Callable[[Collection[UUID]], Iterable[Any]]
# This returns the cosine similarity of each pair of the entries with these numbers, or NaN where it is unknown.
Cosines = Callable[[Sequence[int]], Any]


def seen_by(reader: Agent, entries: Iterable[Entry]) -> Neighbourhood:
    return among(queries.live(reader), entries)


def without_links(entries: Iterable[Entry]) -> Neighbourhood:
    return Neighbourhood({entry.id: _note(entry) for entry in entries})


def among(live: QuerySet[Entry], entries: Iterable[Entry], *, steps: int = 1) -> Neighbourhood:
    """`steps` is how many links away it looks. Only entries of `live` are ever reached."""

    def fetch(ids: Collection[UUID]) -> Iterable[Any]:
        rows = live.filter(queries.with_ids(ids)).annotate(opening=Left("content", OPENING))
        return rows.values_list(*FIELDS, "opening", named=True)

    around = without_links(entries)
    expanded: set[UUID] = set()
    for _ in range(steps):
        if frontier := around.notes.keys() - expanded:
            _expand(around, frontier, fetch)
            expanded |= frontier
    around.allow_for_clock()
    return around


def in_order(
    entries: Sequence[Entry],
    asked: Asked,
    limit: int,
    fetch: Fetch,
    *,
    unfiltered: Fetch | None = None,
    cosines: Cosines | None = None,
) -> tuple[list[Entry], Neighbourhood, Order]:
    """A search's results, the best first, with what their links bring along. Without links it costs one query.

    A search's filter holds for what is brought along. With `unfiltered`, an entry still names what it keeps out.
    """
    rows: dict[UUID, Entry] = {entry.id: entry for entry in entries}
    around = without_links(entries)
    around.live.update(rows)
    around.asked = asked

    def load(ids: Collection[UUID]) -> list[Entry]:
        allowed = list(fetch(ids))
        rows.update((entry.id, entry) for entry in allowed)
        return list(unfiltered(ids)) if unfiltered else allowed

    ranked, frontier = list(rows), set(rows)
    expanded = set(frontier)
    for _ in range(STEPS):
        if not frontier:
            break
        if unlinked := _expand(around, frontier, load, unlinked_among=frontier.intersection(ranked[:COMPARED])):
            for first, second, likeness in linker.among(entries[:COMPARED], unlinked, cosines):
                around.connect(first, second, Edge(likeness))
        latest = (around.successors([around.notes[hit]], lambda other: True)[:1] for hit in ranked[:FOLLOWED])
        frontier = {note.id for found in latest for note in found} - expanded
        expanded |= frontier
    around.allow_for_clock()
    order = precedence.arrange(ranked, around, limit, barred=around.notes.keys() - rows.keys())
    return [rows[each] for each in order.entries], around, order


def marks_of(entry: UUID, around: Neighbourhood, unnamed: Collection[UUID] = ()) -> list[str]:
    """The references that an entry's line carries. It says `see the later` only of one that may outdate it."""
    own, conflicts = around.notes[entry], around.conflicts(entry)
    later = [note for note in around.newer(entry) if note.id not in unnamed and note not in conflicts]
    higher = [
        note
        for note in around.linked(entry)
        if note.standing > own.standing and note.age < own.age and not around.edges[entry][note.id].restates
    ]
    named: Mapping[str, list[Note]] = {
        "CONFLICTS with": conflicts,
        "see the later": [note for note in later if is_update(around, own, note)],
        "see also": [note for note in later if not is_update(around, own, note)],
        "see the human's correction": [note for note in higher if note.correction],
        "outranked by": [note for note in around.outranking(entry) if not note.correction],
    }
    return [f"{words} {' '.join(note.label for note in notes[:MOST_NAMED])}" for words, notes in named.items() if notes]


def _expand(
    around: Neighbourhood, frontier: Collection[UUID], fetch: Fetch, unlinked_among: Collection[UUID] = ()
) -> set[UUID]:
    """Add the links of the frontier, and their live ends. Returns those of `unlinked_among` that await the linker."""
    found = fast_sql.fetch(AROUND, *[fast_sql.array(frontier)] * 2, fast_sql.array(unlinked_among))
    links = [row for row in found if row[1]]
    if unchecked := {end for row in links for end in row[:2]} - around.live:
        for entry in fetch(unchecked):
            around.notes.setdefault(entry.id, _note(entry))
            around.live.add(entry.id)
    for first, second, likeness, relation in links:
        around.connect(first, second, Edge(likeness, relation))
    return {row[0] for row in found if not row[1]}


def _note(entry: Any) -> Note:
    """`entry` is an entry, or a row with its `FIELDS` and its opening."""
    protected = entry.ratified or entry.pin == Pin.HUMAN or entry.correction
    return Note(
        entry.id,
        entry.number,
        entry.observed_at,
        entry.created_at,
        entry.author_name,
        entry.content[:OPENING] if isinstance(entry, Entry) else entry.opening,
        standing=Standing.PROTECTED if protected else Standing(is_human_word(entry)),
        disputed=entry.status == EntryStatus.DISPUTED,
        correction=entry.correction,
    )
