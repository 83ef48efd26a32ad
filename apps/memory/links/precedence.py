"""Order linked entries. Of those that answer a query alike, a human's word leads, and otherwise the latest.

A result brings at most one later entry along, so a long history or a run of follow-ups crowds nothing out.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple
from uuid import UUID

from apps.memory.links import topics
from apps.memory.links.topics import Likeness, Wording
from apps.memory.search import clues

# An entry names this many of the later entries on its topic.
MOST_NEWER = 3
# This many of the best results may bring a later entry that has earned no place of its own.
BRINGING = 3


class Standing(IntEnum):
    """Who stands behind an entry. A later entry never leads one of a higher standing."""

    PLAIN = 0
    HUMAN_WORD = 1
    # It is ratified, pinned by a human, or a human's correction.
    PROTECTED = 2


@dataclass(slots=True, eq=False)
class Note:
    id: UUID
    number: int
    observed_at: datetime
    created_at: datetime
    author: str
    text: str
    standing: Standing = Standing.PLAIN
    disputed: bool = False
    correction: bool = False

    @property
    def age(self) -> tuple[datetime, int]:
        return self.observed_at, self.number

    @property
    def label(self) -> str:
        return f"M-{self.number}"

    @property
    def wording(self) -> Wording:
        return topics.read(self.text)

    @property
    def states_nothing(self) -> bool:
        """It only guesses, or it is a learned record whose first line says that it is not in force."""
        heading = self.text.partition("\n")[0]
        return clues.is_tentative(self.text) or ("(Status: " in heading and heading.endswith(")"))


class Edge(NamedTuple):
    """A `Link`, without its two entries."""

    likeness: str
    relation: str | None = None

    @property
    def restates(self) -> bool:
        """Their text is equal, or a judge has said that they are the same."""
        if self.relation is None:
            return self.likeness == Likeness.SAME
        return self.relation == "same" and self.likeness in (Likeness.SAME, Likeness.RELATED)

    @property
    def contested(self) -> bool:
        return self.relation == "conflict" or (self.relation is None and self.likeness == Likeness.CONTESTING)


@dataclass(frozen=True)
class Asked:
    """What a query asks for. An empty one tells no two entries apart."""

    terms: Set[str] = frozenset()
    # Whether it names the author or the day of one note, and not that of the other.
    prefers: Callable[[Note, Note], bool] = lambda one, other: False

    def tells_apart(self, one: Note, other: Note) -> bool:
        return topics.tells_apart(self.terms, one.wording, other.wording) or self.prefers(one, other)

    def misses(self, one: Note, other: Note) -> bool:
        """Whether the other lacks any word of the query that `one` holds."""
        return not self.terms & one.wording.terms <= other.wording.terms


@dataclass
class Neighbourhood:
    notes: dict[UUID, Note]
    # These entries are known to be live and visible.
    live: set[UUID] = field(default_factory=set)
    edges: dict[UUID, dict[UUID, Edge]] = field(default_factory=lambda: defaultdict(dict))
    asked: Asked = field(default_factory=Asked)

    def connect(self, one: UUID, other: UUID, edge: Edge) -> None:
        for start, end in ((one, other), (other, one)):
            if start in self.notes and end in self.live:
                self.edges[start].setdefault(end, edge)

    def allow_for_clock(self) -> None:
        """A note was observed before any later one was written, even if the server's clock has gone back since."""
        earliest = datetime.max.replace(tzinfo=UTC)
        for note in sorted(self.notes.values(), key=lambda it: it.number, reverse=True):
            if earliest < note.observed_at <= note.created_at:
                self.notes[note.id] = replace(note, observed_at=earliest)
            earliest = min(earliest, note.created_at)

    def newer(self, entry: UUID) -> list[Note]:
        """The later entries on its topic, the latest first. Of many, conflicts are kept first and restatements last."""
        edges = self.edges[entry]
        later = [self.notes[other] for other in edges if self.notes[other].age > self.notes[entry].age]
        later.sort(key=lambda it: (edges[it.id].relation == "conflict", not edges[it.id].restates, it.age))
        return sorted(later[-MOST_NEWER:], key=lambda it: it.age, reverse=True)

    def outranking(self, entry: UUID) -> list[Note]:
        """The entries of a higher standing that it contradicts, or may contradict."""
        others = (self.notes[other] for other, edge in self.edges[entry].items() if edge.contested)
        found = [other for other in others if other.standing > self.notes[entry].standing]
        return sorted(found, key=lambda it: it.age, reverse=True)

    def needs(self, entry: UUID) -> set[UUID]:
        """The entries that go before it, and without which it may mislead."""
        shown = _Company(self, self.asked, ()).shown(entry)
        return set(takewhile(entry.__ne__, shown)) if entry in shown else set()

    def linked(self, entry: UUID) -> list[Note]:
        """The entries on its topic that nobody has found compatible with it."""
        return [self.notes[other] for other, edge in self.edges[entry].items() if edge.relation != "compatible"]

    def successors(self, notes: Iterable[Note], admits: Callable[[Note], bool]) -> list[Note]:
        """The later entries on the topic of these, and the later ones on theirs in turn. The latest comes first."""
        found: dict[UUID, Note] = {}
        waiting = list(notes)
        while waiting:
            note = waiting.pop()
            for other in self.linked(note.id):
                if other.id not in found and other.age > note.age and admits(other):
                    found[other.id] = other
                    waiting.append(other)
        return sorted(found.values(), key=lambda it: it.age, reverse=True)

    def conflicts(self, entry: UUID) -> list[Note]:
        found = [self.notes[other] for other, edge in self.edges[entry].items() if edge.relation == "conflict"]
        return sorted(found, key=lambda it: it.age, reverse=True) if entry in self.live else []

    def restatements(self, entry: UUID) -> list[Note]:
        """All that say what it says, itself included, the latest first."""
        group = self._connected(entry, lambda edge: edge.restates)
        # Two entries that were judged to differ do not become one by way of a third.
        judged = {edge.relation for each in group for other, edge in self.edges[each].items() if other in group}
        if not judged <= {None, "same"}:
            group = self._connected(entry, lambda edge: edge.likeness == Likeness.SAME)
        return sorted((self.notes[each] for each in group), key=lambda it: it.age, reverse=True)

    def _connected(self, entry: UUID, joins: Callable[[Edge], bool]) -> set[UUID]:
        group, waiting = {entry}, [] if self.notes[entry].disputed else [entry]
        while waiting:
            for other, edge in self.edges[waiting.pop()].items():
                if other not in group and joins(edge) and not self.notes[other].disputed:
                    group.add(other)
                    waiting.append(other)
        return group


@dataclass
class Order:
    entries: list[UUID] = field(default_factory=list)
    # For an entry that is given: the others that it stands for, and the result that brought it along.
    restated_by: dict[UUID, list[UUID]] = field(default_factory=dict)
    brought_by: dict[UUID, UUID] = field(default_factory=dict)
    # This gives an entry and those that come with it, whichever result brought those.
    company: Callable[[UUID], list[UUID]] = lambda entry: [entry]

    def with_company(self, entries: Iterable[UUID]) -> list[UUID]:
        """These entries, each with those that come with it, as far as they are given and in the order given."""
        found: list[UUID] = []
        for entry in entries:
            wanted = set(self.company(entry))
            wanted |= {other for each in wanted for other in takewhile(each.__ne__, self.company(each))}
            found += [each for each in self.entries if each in wanted and each not in found]
        return found


def arrange(ranked: Sequence[UUID], around: Neighbourhood, limit: int, barred: Collection[UUID] = ()) -> Order:
    """Each result keeps its place, together with the entries that come with it. `barred` entries are never given."""
    company = _Company(around, around.asked, barred)
    order, placed = Order(company=company.shown), set(barred)
    earned = set(ranked[:limit])
    for place, hit in enumerate(ranked):
        if len(order.entries) >= limit:
            break
        for each in () if hit in placed else company.of(around.notes[hit]):
            shown, group = company.representative(each)
            # Further down a list, a result's later entry would push out a better result, so `newer` only names it.
            weak = place >= BRINGING and company.asked.terms and each.age > around.notes[hit].age
            if (
                weak
                and each.standing <= around.notes[hit].standing
                and all(it.id not in earned and it.id != hit for it in group)
            ):
                continue
            if shown.id not in placed and len(order.entries) < limit:
                order.entries.append(shown.id)
                order.brought_by[shown.id] = hit
                order.restated_by[shown.id] = [other.id for other in group if other is not shown]
                placed.update(other.id for other in group)
    return order


def is_update(around: Neighbourhood, older: Note, later: Note) -> bool:
    edge = around.edges[older.id].get(later.id)
    if (edge and edge.relation == "compatible") or later.disputed or later.age < older.age:
        return False
    if later.standing == Standing.PROTECTED or (later.standing >= older.standing and edge and edge.contested):
        return True
    states_something = topics.covers(later.wording, older.wording) and not later.states_nothing
    return later.standing >= older.standing and states_something


@dataclass(frozen=True)
class _Company:
    """Finds the entries that come with a result."""

    around: Neighbourhood
    asked: Asked
    barred: Collection[UUID]
    found: dict[UUID, list[Note]] = field(default_factory=dict)

    def of(self, hit: Note) -> list[Note]:
        if hit.id not in self.found:
            self.found[hit.id] = self._find(hit) if self.around.edges[hit.id] else [hit]
        return self.found[hit.id]

    def shown(self, entry: UUID) -> list[UUID]:
        return [self.representative(each)[0].id for each in self.of(self.around.notes[entry])]

    def _find(self, hit: Note) -> list[Note]:
        note, group = self.representative(hit)
        same = {each.id for each in group}
        later = self.around.successors(group, lambda other: other.id not in same and self._fits(note, other))
        whole = [each for each in later if not self.asked.misses(note, each)]
        brief = [each for each in later if len(each.wording.words - note.wording.words) <= 2 * topics.UNSAID]
        # One that lacks a word of the query may be an update in new words, unless it is long or one of many.
        fitting = [each for each in later if each in whole or (each in brief and len(later) < topics.CROWD)]
        updates = (each for each in fitting if is_update(self.around, note, each))
        if update := next(updates, None):
            notes = [*self._source(note, update), update, note]
        else:
            # A later note that is no update follows it, unless it is a long one with a subject of its own.
            notes = [*self._source(note, note), note, *[each for each in whole if each in brief][:1]]
        outranking = [other for each in notes for other in self.around.outranking(each.id)]
        return [other for other in outranking if other.id not in self.barred] + notes

    def representative(self, note: Note) -> tuple[Note, list[Note]]:
        """The restatement that stands for all of them, and all of them."""
        if not any(edge.restates for edge in self.around.edges[note.id].values()):
            return note, [note]
        group = [each for each in self.around.restatements(note.id) if each.id not in self.barred]
        # A later copy of the very same text has nothing over the one that was found, which may be in the right thread.
        rivals = (it for it in group if it is note or it.text != note.text or it.standing > note.standing)
        return max(rivals, key=lambda it: (it.standing, not self.asked.prefers(note, it)), default=note), group

    def _fits(self, note: Note, other: Note) -> bool:
        return other.id not in self.barred and not self.asked.tells_apart(note, other)

    def _source(self, note: Note, first: Note) -> list[Note]:
        """The earlier entry that goes before `first`: one of a higher standing, or the report that it follows up."""
        earlier = [other for other in self.around.linked(note.id) if other.age < note.age]
        for other in sorted(earlier, key=lambda it: it.age, reverse=True):
            goes_first = other.standing > first.standing or self._follows_up(first, other)
            if goes_first and self._fits(note, other) and not self.asked.misses(note, other):
                return [other]
        return []

    def _follows_up(self, note: Note, report: Note) -> bool:
        """One short note may be a correction. Several, and none that covers the report, only follow it up."""
        if not self.asked.terms or note.standing > report.standing or len(self.around.edges[report.id]) < 2:
            return False
        later = [each for each in self.around.linked(report.id) if each.age > report.age]
        size = max(len(report.wording.words), 2 * topics.UNSAID)
        return len(later) > 1 and all(
            len(it.wording.words) <= size and not topics.covers(it.wording, report.wording) for it in later
        )
