"""Order linked entries. Of those that answer a query alike, a human's word leads, and otherwise the latest.

A result brings at most one later entry along, so a long history or a run of follow-ups crowds nothing out.
"""

from collections.abc import Callable, Collection, Iterable, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum
from itertools import islice
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from apps.memory.links import topics
from apps.memory.links.topics import Bearing, Likeness, Wording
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


class Edge(NamedTuple):
    """A `Link`, without its two entries."""

    likeness: str
    relation: str | None = None
    bearing: str = Bearing.CLOSE

    @property
    def restates(self) -> bool:
        """Their text is equal, or a judge has said that they are the same."""
        if self.relation is None:
            return self.likeness == Likeness.SAME
        return self.relation == "same" and self.likeness in (Likeness.SAME, Likeness.RELATED)

    @property
    def contested(self) -> bool:
        return self.relation == "conflict" or (self.relation is None and self.likeness == Likeness.CONTESTING)

    @property
    def binds(self) -> bool:
        """The two restate or contradict each other, or may."""
        return self.relation in ("same", "conflict") or self.likeness in ("same", "contesting")


@dataclass(slots=True, eq=False)
class Note:
    """An entry, with its links to those that are live for the reader."""

    id: UUID
    number: int
    observed_at: datetime
    created_at: datetime
    author: str
    text: str
    standing: Standing = Standing.PLAIN
    disputed: bool = False
    correction: bool = False
    # It is known to be live and visible.
    live: bool = True
    links: dict["Note", Edge] = field(default_factory=dict, repr=False)
    age: tuple[datetime, int] = field(init=False)

    def __post_init__(self) -> None:
        self.age = self.observed_at, self.number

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

    def connect(self, other: "Note", edge: Edge) -> None:
        if other.live:
            self.links.setdefault(other, edge)
        if self.live:
            other.links.setdefault(self, edge)

    def bearing(self, other: "Note") -> str:
        """Notes that are linked only by way of others count as close."""
        return edge.bearing if (edge := self.links.get(other)) else Bearing.CLOSE

    def linked(self) -> list["Note"]:
        """The entries on its topic that nobody has found compatible with it."""
        return [other for other, edge in self.links.items() if edge.relation != "compatible"]

    def newer(self) -> list["Note"]:
        """The later entries on its topic, the latest first. Of many, conflicts are kept first and restatements last."""
        later = latest_first(other for other in self.links if other.age > self.age)
        kept = sorted(later, key=lambda it: (self.links[it].relation != "conflict", self.links[it].restates))
        return latest_first(kept[:MOST_NEWER])

    def outranking(self) -> list["Note"]:
        """The entries of a higher standing that it contradicts, or may contradict."""
        return latest_first(it for it, edge in self.links.items() if it.standing > self.standing and edge.contested)

    def conflicts(self) -> list["Note"]:
        return latest_first(other for other, edge in self.links.items() if edge.relation == "conflict" and self.live)

    def restatements(self) -> list["Note"]:
        """All that say what it says, itself included, the latest first."""
        group = self._connected(lambda edge: edge.restates)
        # Two entries that were judged to differ do not become one by way of a third.
        judged = {edge.relation for each in group for other, edge in each.links.items() if other in group}
        if not judged <= {None, "same"}:
            group = self._connected(lambda edge: edge.likeness == Likeness.SAME)
        return latest_first(group)

    def updates(self, older: "Note") -> bool:
        edge = older.links.get(self)
        if (edge and edge.relation == "compatible") or self.disputed or self.age < older.age:
            return False
        if self.standing == Standing.PROTECTED or (self.standing >= older.standing and edge and edge.contested):
            return True
        if (bearing := older.bearing(self)) == Bearing.ASIDE:
            return False
        stands_for_it = topics.covers(self.wording, older.wording, announces=bearing == Bearing.CHANGES)
        return self.standing >= older.standing and stands_for_it and not self.states_nothing

    def _connected(self, joins: Callable[[Edge], bool]) -> set["Note"]:
        group, waiting = {self}, [] if self.disputed else [self]
        while waiting:
            for other, edge in waiting.pop().links.items():
                if other not in group and joins(edge) and not other.disputed:
                    group.add(other)
                    waiting.append(other)
        return group


def latest_first(notes: Iterable[Note]) -> list[Note]:
    return sorted(notes, key=attrgetter("age"), reverse=True)


def allow_for_clock(notes: Iterable[Note]) -> None:
    """A note was observed before any later one was written, even if the server's clock has gone back since."""
    earliest = datetime.max.replace(tzinfo=UTC)
    for note in sorted(notes, key=attrgetter("number"), reverse=True):
        if earliest < note.observed_at <= note.created_at:
            note.observed_at, note.age = earliest, (earliest, note.number)
        earliest = min(earliest, note.created_at)


def successors(notes: Collection[Note], admits: Callable[[Note], bool]) -> list[Note]:
    """The later entries on the topic of these, and the later ones on theirs in turn. The latest comes first."""
    found, waiting, met = [], list(notes), set(notes)
    while waiting:
        note = waiting.pop()
        for other, edge in note.links.items():
            if other not in met and other.age > note.age and edge.relation != "compatible":
                met.add(other)
                if admits(other):
                    found.append(other)
                    waiting.append(other)
    return latest_first(found)


@dataclass(frozen=True)
class Asked:
    """What a query asks for. An empty one tells no two entries apart."""

    terms: Set[str] = frozenset()
    # Whether it names the author or the day of one note, and not that of the other.
    prefers: Callable[[Note, Note], bool] = lambda one, other: False

    def tells_apart(self, one: Note, other: Note) -> bool:
        announced = other.age > one.age and one.bearing(other) == Bearing.CHANGES
        by_words = topics.names_another if announced else topics.tells_apart
        return by_words(self.terms, one.wording, other.wording) or self.prefers(one, other)

    def misses(self, one: Note, other: Note) -> bool:
        """Whether the other lacks any word of the query that `one` holds."""
        return not self.terms & one.wording.terms <= other.wording.terms


@dataclass
class Order:
    entries: list[Note] = field(default_factory=list)
    # For an entry that is given: the others that it stands for, and the result that brought it along.
    restated_by: dict[Note, list[Note]] = field(default_factory=dict)
    brought_by: dict[Note, Note] = field(default_factory=dict)
    # This gives an entry and those that come with it, whichever result brought those.
    company: Callable[[Note], list[Note]] = lambda entry: [entry]

    def with_company(self, entries: Iterable[Note]) -> list[Note]:
        """These entries, each with those that come with it, as far as they are given and in the order given."""
        found: list[Note] = []
        for entry in entries:
            wanted = set(self.company(entry))
            wanted |= {other for each in wanted for other in self.needs(each)}
            found += [each for each in self.entries if each in wanted and each not in found]
        return found

    def needs(self, entry: Note) -> list[Note]:
        """The entries that go before it, and without which it may mislead."""
        company = self.company(entry)
        return company[: company.index(entry)] if entry in company else []


def arrange(ranked: Sequence[Note], limit: int, asked: Asked = Asked(), barred: Collection[Note] = ()) -> Order:
    """Each result keeps its place, together with the entries that come with it. `barred` entries are never given."""
    company = _Company(asked, barred)
    order, placed = Order(company=company.shown), set(barred)
    earned = set(ranked[:limit])
    for place, hit in enumerate(ranked):
        if len(order.entries) >= limit:
            break
        for each in () if hit in placed else company.of(hit):
            shown, group = company.representative(each)
            # Further down a list, a result's later entry would push out a better result, so `newer` only names it.
            weak = place >= BRINGING and asked.terms and each.age > hit.age and each.standing <= hit.standing
            if weak and earned.isdisjoint(group) and hit not in group:
                continue
            if shown not in placed and len(order.entries) < limit:
                order.entries.append(shown)
                order.brought_by[shown] = hit
                order.restated_by[shown] = [other for other in group if other is not shown]
                placed.update(group)
    return order


@dataclass(frozen=True)
class _Company:
    """Finds the entries that come with a result."""

    asked: Asked
    barred: Collection[Note]
    found: dict[Note, list[Note]] = field(default_factory=dict)

    def of(self, hit: Note) -> list[Note]:
        if hit not in self.found:
            self.found[hit] = self._find(hit) if hit.links else [hit]
        return self.found[hit]

    def shown(self, entry: Note) -> list[Note]:
        return [self.representative(each)[0] for each in self.of(entry)]

    def _find(self, hit: Note) -> list[Note]:
        note, group = self.representative(hit)
        later = successors(group, lambda other: self._fits(note, other))

        def is_whole(each: Note) -> bool:
            return not self.asked.misses(note, each)

        def is_brief(each: Note) -> bool:
            return len(each.wording.words - note.wording.words) <= 2 * topics.UNSAID

        def is_reworded(each: Note) -> bool:
            """It lacks a word of the query, but announces a change, or is close and not one of many."""
            bearing = note.bearing(each)
            return is_brief(each) and (
                bearing == Bearing.CHANGES or (bearing == Bearing.CLOSE and len(later) < topics.CROWD)
            )

        fitting = (each for each in later if is_whole(each) or is_reworded(each))
        if update := next((each for each in fitting if each.updates(note) and not self._follows_up(each, note)), None):
            notes = [*self._source(note, update), update, note]
        else:
            # A later note that is no update follows it, unless it is a long one with a subject of its own.
            follows = (each for each in later if is_whole(each) and is_brief(each))
            notes = [*self._source(note, note), note, *islice(follows, 1)]
        return [other for each in notes for other in each.outranking() if other not in self.barred] + notes

    def representative(self, note: Note) -> tuple[Note, list[Note]]:
        """The restatement that stands for all of them, and all of them."""
        if not any(edge.restates for edge in set(note.links.values())):
            return note, [note]
        group = [each for each in note.restatements() if each not in self.barred]
        # A later copy of the very same text has nothing over the one that was found, which may be in the right thread.
        rivals = (it for it in group if it is note or it.text != note.text or it.standing > note.standing)
        return max(rivals, key=lambda it: (it.standing, not self.asked.prefers(note, it)), default=note), group

    def _fits(self, note: Note, other: Note) -> bool:
        return other not in self.barred and not self.asked.tells_apart(note, other)

    def _source(self, note: Note, first: Note) -> list[Note]:
        """The earlier entry that goes before `first`: one of a higher standing, or the report that it follows up."""
        for other in latest_first(other for other in note.linked() if other.age < note.age):
            goes_first = other.standing > first.standing or self._follows_up(first, other)
            if goes_first and self._fits(note, other) and not self.asked.misses(note, other):
                return [other]
        return []

    def _follows_up(self, note: Note, report: Note) -> bool:
        """One note may be a correction. A series about something else, or several short notes, only follow it up."""
        if not self.asked.terms or note.standing > report.standing:
            return False
        ours, theirs = note.wording, report.wording
        differs = min(len(ours.words - theirs.words), len(theirs.words - ours.words)) > 1
        revises = report.bearing(note) == Bearing.CHANGES and len(theirs.words) <= 2 * topics.UNSAID
        if (
            differs
            and not revises
            and any(other.age > report.age and ours.repeats(other.wording) for other in note.links)
        ):
            return True
        later = [each for each in report.linked() if each.age > report.age]
        size = max(len(theirs.words), 2 * topics.UNSAID)
        return len(later) > 1 and all(
            len(it.wording.words) <= size and not topics.covers(it.wording, theirs) for it in later
        )
