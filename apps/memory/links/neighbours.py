"""The links around some entries, as far as a reader may see them, and the order that they give to results."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Left

from apps.core import fast_sql
from apps.hives.models import Agent
from apps.memory.entries import queries
from apps.memory.links import linker, precedence
from apps.memory.links.precedence import Asked, Edge, Neighbourhood, Note, Order, Standing, is_update
from apps.memory.links.topics import OPENING
from apps.memory.models import LIVE, Entry, EntryStatus, Pin, is_human_word


class Linked(NamedTuple):
    """As much of an entry as ordering and visibility need."""

    id: UUID
    number: int
    observed_at: datetime
    created_at: datetime
    expires_at: datetime | None
    author_id: int | None
    author_name: str
    author_human: bool
    session: str
    kind: str
    status: str
    ratified: bool
    pin: str | None
    correction: bool
    audience: list[str]
    federated: bool
    trusted: bool
    content: str

    def is_live(self, now: datetime) -> bool:
        return self.status in LIVE and (self.expires_at is None or self.expires_at > now)


FIELDS = Linked._fields[:-1]
AROUND = """
    SELECT first_id, second_id, likeness, relation FROM memory_link
    WHERE first_id = ANY(%s::uuid[]) OR second_id = ANY(%s::uuid[])
"""
# These are the links of some entries, each with its other end unless that is known already. An earlier end matters
# only for the first few entries, or if the two restate or contradict each other. The rows that have no second end
# mark the entries that are not linked yet.
OF_RESULTS = f"""
    SELECT link.first_id, link.second_id, link.likeness, link.relation, {", ".join(f"far.{name}" for name in FIELDS)},
        left(far.content, {OPENING})
    FROM unnest(%s::uuid[], %s::timestamptz[]) WITH ORDINALITY AS near (id, observed_at, place)
    CROSS JOIN LATERAL (
        SELECT *, second_id AS far_id FROM memory_link WHERE first_id = near.id
        UNION ALL SELECT *, first_id FROM memory_link WHERE second_id = near.id
    ) AS link
    CROSS JOIN LATERAL (SELECT link.far_id = ANY(%s::uuid[]) AS known) AS other
    LEFT JOIN LATERAL (SELECT * FROM memory_entry WHERE id = link.far_id AND NOT other.known LIMIT 1) AS far ON true
    WHERE other.known OR far.status IN {tuple(LIVE)} AND (
        near.place <= {precedence.BRINGING} OR link.first_id = near.id OR far.observed_at > near.observed_at
        OR link.relation IN ('same', 'conflict') OR link.likeness IN ('same', 'contesting')
    )
    UNION ALL SELECT entry_id{", NULL" * (3 + len(Linked._fields))} FROM memory_searchrow
    WHERE entry_id = ANY(%s::uuid[]) AND linked_with = ''
"""
# The links of what is brought along are read in turn, this many times at most.
STEPS = 3
# Among this many of the best results, an entry that is not linked yet is compared at once.
COMPARED = 12
MOST_NAMED = 3

# This returns those of the `Linked` rows that are live for the reader.
Live = Callable[[Iterable[Any]], Iterable[Any]]
# This returns the cosine similarity of each pair of the entries with these numbers, or NaN where it is unknown.
Cosines = Callable[[Sequence[int]], Any]


def seen_by(reader: Agent, entries: Iterable[Entry]) -> Neighbourhood:
    return among(queries.live(reader), entries)


def without_links(entries: Iterable[Entry]) -> Neighbourhood:
    return Neighbourhood({entry.id: _note(entry) for entry in entries})


def among(live: QuerySet[Entry], entries: Iterable[Entry], *, steps: int = 1) -> Neighbourhood:
    """`steps` is how many links away it looks. Only entries of `live` are ever reached."""

    around = without_links(entries)
    expanded: set[UUID] = set()
    for _ in range(steps):
        frontier = around.notes.keys() - expanded
        expanded |= frontier
        links = fast_sql.fetch(AROUND, *[fast_sql.array(frontier)] * 2) if frontier else []
        if unchecked := {end for row in links for end in row[:2]} - around.live:
            for row in live.filter(queries.with_ids(unchecked)).values_list(*FIELDS, Left("content", OPENING)):
                _add(around, Linked(*row))
        for first, second, likeness, relation in links:
            around.connect(first, second, Edge(likeness, relation))
    around.allow_for_clock()
    return around


def in_order(
    entries: Sequence[Entry],
    asked: Asked,
    limit: int,
    fetch: Callable[[Collection[UUID]], Iterable[Entry]],
    *,
    live: Live,
    cosines: Cosines | None = None,
) -> tuple[list[Entry], Neighbourhood, Order]:
    """A search's results, the best first, with what their links bring along. If that is nothing, it costs one query.

    `fetch` returns those of some entries that are live for the reader and pass the search's filter.
    An entry still names a later one that the filter keeps out.
    """
    rows = {entry.id: entry for entry in entries}
    around = without_links(entries)
    around.live.update(rows)
    around.asked = asked
    ranked, barred = list(rows), set[UUID]()
    if unlinked := _read_links(around, ranked, live, ranked[:COMPARED]):
        for first, second, likeness in linker.among(entries[:COMPARED], unlinked, cosines):
            around.connect(first, second, Edge(likeness))
    for step in range(STEPS + 1):
        if step == STEPS:
            barred = around.notes.keys() - rows.keys()
        around.allow_for_clock()
        order = precedence.arrange(ranked, around, limit, barred)
        if not (brought := [each for each in order.entries if each not in rows]):
            break
        rows |= {entry.id: entry for entry in fetch(brought)}
        barred |= set(brought) - rows.keys()
        _read_links(around, brought, live)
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


def _read_links(
    around: Neighbourhood, entries: Sequence[UUID], live: Live, maybe_new: Collection[UUID] = ()
) -> set[UUID]:
    """Add the links of these entries, and their live ends. Returns those of `maybe_new` that await the linker."""
    times = [around.notes[each].observed_at for each in entries]
    known, new = fast_sql.array(around.live), fast_sql.array(maybe_new)
    found = fast_sql.fetch(OF_RESULTS, fast_sql.array(entries), times, known, new) if entries else []
    for entry in live(Linked(*row[4:]) for row in found if row[4]):
        _add(around, entry)
    for first, second, likeness, relation, *_ in found:
        if second:
            around.connect(first, second, Edge(likeness, relation))
    return {row[0] for row in found if not row[1]}


def _add(around: Neighbourhood, entry: Linked) -> None:
    around.notes.setdefault(entry.id, _note(entry))
    around.live.add(entry.id)


def _note(entry: Entry | Linked) -> Note:
    protected = entry.ratified or entry.pin == Pin.HUMAN or entry.correction
    return Note(
        entry.id,
        entry.number,
        entry.observed_at,
        entry.created_at,
        entry.author_name,
        entry.content[:OPENING],
        standing=Standing.PROTECTED if protected else Standing(is_human_word(entry)),
        disputed=entry.status == EntryStatus.DISPUTED,
        correction=entry.correction,
    )
