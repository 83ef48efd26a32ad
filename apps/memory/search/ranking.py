"""Order the entries that might answer a query, by a weighted sum of named features.

Nothing outside the mask is scored or counted, so a score says nothing about what the reader may not see.
"""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from apps.memory.search import clues, words
from apps.memory.search.clues import Query
from apps.memory.search.index import Floats, Index, Mask, Slots, highest

# Each name is a property of `Ranking`. `python -m benchmarks.ranking` fits these weights.
WEIGHTS = {
    "words": 1.33,
    "meaning": 2.66,
    "previous": 0.62,
    "beside": 1.71,
    "thread": 2.11,
    "opener": 1.29,
    "chain": 1.59,
    "other_subject": -3.83,
    "author": 2.76,
    "date": 3.77,
    "time": 2.0,
    "latest": 0.78,
    "substance": 1.45,
}
# The data has too little of these to fit them.
FIXED = {"confirmed": 0.3, "disputed": -1.0, "tentative": -0.7}

K1, B = 0.9, 0.4
# In an entry's own match, its cosine counts this many times as much as its words.
MEANING = 2
# An entry that shares no word with the query needs this cosine.
RELATED = 0.3
# The best of a note's many passages is near a query more often by chance.
PASSAGE = 0.9
# So many entries are compared exactly, by each of words and meaning. The best of them bring their neighbours.
BY_WORDS, BY_MEANING, POOL = 200, 400, 100
# An entry has its full substance at this many terms.
SUBSTANTIAL = 15
WEEK = 7 * 86_400
# A chain starts at up to STARTS of the best entries. A name in more than RARE entries is a topic, and leads nowhere.
STARTS, STEPS, RARE = 3, 2, 4
# A name is common in this share of the entries, and up to the second it is still one subject among many.
COMMON, ONE_OF_MANY = 0.01, 0.04
# The first HEAD results come from different threads, if those of the first FRONT have this share of the best score.
HEAD, FRONT, OF_THE_BEST = 3, 10, 0.3
# A difference of this much in the sum makes a score e times as large.
SPREAD = 4


class Ranked(NamedTuple):
    number: int
    # The best result of a query has 1.
    score: float
    # The share of the query's weight that its words cover.
    coverage: float
    similarity: float | None
    # The query's terms that it holds, and the entry from which a chain reached it.
    terms: frozenset[str] = frozenset()
    after: int | None = None

    @property
    def relevance(self) -> float:
        """From 0 to 1, and comparable between queries. One word in common is often chance, so it counts half."""
        shared = self.coverage / 2 if len(self.terms - words.LIGHT) == 1 and not self.complete else self.coverage
        return shared if self.similarity is None else (shared + max(0, self.similarity)) / 2

    @property
    def complete(self) -> bool:
        return self.coverage > 0.999


class Ranking:
    """Words and meaning pick a pool from all entries within the mask. Each feature has a value for each of the pool."""

    def __init__(
        self, index: Index, mask: Mask, query: Query, vector: Floats | None, floor: float = 0, limit: int = 0
    ) -> None:
        self.index, self.entries, self.mask, self.query = index, index.entries, mask, query
        self.vector, self.floor = vector if index.vectors else None, floor
        self.size = int(np.count_nonzero(mask))
        self._match_words()
        numbers = self.entries["number"]
        wanted = [highest(self.bm25, BY_WORDS + limit, numbers), self._match_meaning(BY_MEANING + limit)]
        if query.spans:
            wanted.append(highest((self.bm25 + 1) * (self.dated > 0), BY_WORDS, numbers))
        found = _distinct(*wanted)
        self._compare(found)
        on_the_day = self.dated[found] == 1 if self._is_about_a_date() else False
        found = found[(self.bm25[found] > 0) | (self.cosine[found] >= RELATED) | on_the_day]
        lift = self._by_author(found) + (self.dated[found] if query.spans else 0)
        leaders = found[highest(self._own(found) + 0.5 * lift + 1, POOL + limit, numbers[found])]
        neighbours = self._neighbours(leaders)
        self._follow_names(leaders)
        subjects = [f"name {name}" for name in query.names if clues.is_subject(name)]
        self.subjects = [holders for holders, _ in index.postings.find(subjects, mask)]
        self.pool = _distinct(leaders, *neighbours[:, leaders], np.fromiter(self.after, int))
        self.before, behind = neighbours[:, self.pool]
        around = np.array([self.pool, self.before, behind, neighbours[0, self.before]])
        self._compare(_distinct(*around))
        self.own, self.own_before, self.own_behind, self.own_earlier = self._own(around)

    def order(self, weights: Mapping[str, float] = WEIGHTS) -> tuple[list[int], Floats]:
        """The places of the pool from best to worst, and their scores. Of equals, the latest comes first."""
        total = sum(weight * getattr(self, name) for name, weight in {**weights, **FIXED}.items())
        scores = np.exp((total - np.max(total, initial=-np.inf)) / SPREAD).round(6)
        order = np.lexsort((-self._of("number"), -self._of("observed"), -scores))
        return varied(order.tolist(), scores, self._of("thread")), scores[order]

    def best(self, limit: int, at_least: float = 0, weights: Mapping[str, float] = WEIGHTS) -> list[Ranked]:
        hits = map(self._ranked, *self.order(weights))
        return list(islice((hit for hit in hits if hit.relevance >= at_least), limit))

    def by_words(self, count: int) -> list[int]:
        """The numbers of the entries that hold a word of the query, by BM25 alone."""
        numbers = self.entries["number"]
        slots = highest(self.bm25, count, numbers)
        return numbers[slots[np.lexsort((-numbers[slots], -self.bm25[slots]))]].tolist()

    # The features.

    @property
    def words(self) -> Floats:
        """BM25, against that of the best entry and of the whole query, so that the best of poor matches stays poor."""
        return self.bm25[self.pool]

    @property
    def meaning(self) -> Floats:
        """The cosine of its whole text or of its best passage."""
        return self._meaning(self.pool)

    @property
    def previous(self) -> Floats:
        """How well the two entries before it in its thread match, so that a reply is found by its question."""
        return self.own_before + self.own_earlier

    @property
    def beside(self) -> Floats:
        """The best match of the entry and its two neighbours."""
        return np.maximum(self.own, np.maximum(self.own_before, self.own_behind))

    @property
    def thread(self) -> Floats:
        """The best match in its thread. An entry without a thread is a thread of one."""
        threads = np.where(self._of("thread") > 0, self._of("thread"), -self.pool)
        places, best = np.sort(threads).searchsorted(threads), np.zeros(len(self.pool), np.float32)
        np.maximum.at(best, places, self.own)
        return best[places]

    @property
    def opener(self) -> Mask:
        """It opens its thread, or has none."""
        return self.before == 0

    @property
    def chain(self) -> Floats:
        """If rare names lead to it from one of the best matches, how much better that one matches."""
        lift = np.zeros(len(self.pool), np.float32)
        for slot, (_, start) in self.after.items():
            place = self.pool.searchsorted(slot)
            lift[place] = max(0, self.own[self.pool.searchsorted(start)] - self.own[place])
        return lift

    @property
    def other_subject(self) -> Mask:
        """The query names one service among many, and it names only others. No chain leads to it."""
        if not any(RARE < len(holders) <= ONE_OF_MANY * self.size for holders in self.subjects):
            return np.zeros(len(self.pool), bool)
        return self._of("has_subject") & ~np.isin(self.pool, np.concatenate([*self.subjects, list(self.after)]))

    @property
    def author(self) -> Mask:
        """The query names its author."""
        return self._by_author(self.pool)

    @property
    def date(self) -> Floats:
        """The query names when it was observed."""
        return self.dated[self.pool] if self.query.spans else 0 * self.own

    @property
    def time(self) -> Mask:
        """The query asks when, and it tells a time."""
        return self._of("tells_time") & self.query.asks_when

    @property
    def latest(self) -> Floats:
        """If the query asks what is current, the share of the pool that was observed before it."""
        observed = self._of("observed")
        return np.sort(observed).searchsorted(observed) / len(observed) if self.query.asks_latest else 0 * self.own

    @property
    def substance(self) -> Floats:
        """It says more than "thanks, will do"."""
        return np.minimum(1, self._of("length") / SUBSTANTIAL)

    @property
    def tentative(self) -> Mask:
        return self._of("tentative")

    @property
    def confirmed(self) -> Mask:
        return self._of("confirmed")

    @property
    def disputed(self) -> Mask:
        return self._of("disputed")

    # What the features are made from.

    def _match_words(self) -> None:
        found = dict(zip(self.query.terms, self.index.postings.find(self.query.terms, self.mask), strict=True))
        sought = words.without_bridges(self.query.terms, [term for term, (slots, _) in found.items() if len(slots)])
        self.holders = {term: found[term][0] for term in sought}
        size, lengths = self.size, self.entries["length"]
        usual = max(1, int((lengths * self.mask).sum()) / max(1, size))
        self.bm25 = np.zeros(len(self.mask), np.float32)
        of_authors = {name: set(words.terms(name)) for name in self.query.authors}
        weights = {}
        for term in sought:
            slots, counts = found[term]
            if named := [self.index.authors[name] for name, its in of_authors.items() if term in its]:
                # An entry counts as holding its author's name.
                own = np.isin(self.entries["author"], named) & self.mask
                own[slots] = True
                slots = self.holders[term] = np.flatnonzero(own)
                counts = np.ones(len(slots), np.uint8)
            # A word that occurs nowhere weighs as one that occurs once.
            holding = max(1, len(slots))
            weights[term] = math.log(1 + (max(size, holding) - holding + 0.5) / (holding + 0.5))
            damping = lengths[slots].astype(np.float32) * (K1 * B / usual) + K1 * (1 - B)
            self.bm25[slots] += counts / (counts + damping) * (weights[term] * (K1 + 1))
        whole = sum(weights.values()) or 1
        self.bm25 /= 0.5 * self.bm25.max() + 0.3 * whole
        if not words.LIGHT.issuperset(weights):
            weights |= dict.fromkeys(words.LIGHT.intersection(weights), 0)
        whole = sum(weights.values())
        self.shares = {term: weight / whole for term, weight in weights.items()}

    def _match_meaning(self, count: int) -> Slots:
        self.cosine = np.full(len(self.mask), np.nan, np.float32)
        self.passage = np.zeros(len(self.mask), np.float32)
        if self.vector is None or not (vectors := self.index.vectors):
            return np.zeros(0, int)
        rows = vectors.nearest(self.vector, self.mask, count)
        slots = vectors.rows["slot"][rows]
        passages = rows != self.entries["vector"][slots]
        np.maximum.at(self.passage, slots[passages], PASSAGE * self._cosines(rows[passages]))
        return slots

    def _cosines(self, rows: Slots) -> Floats:
        assert self.index.vectors and self.vector is not None
        return (self.index.vectors.cosines(rows, self.vector) - self.floor) / (1 - self.floor)

    def _compare(self, slots: Slots) -> None:
        if self.vector is not None:
            slots = slots[(self.entries["vector"][slots] > 0) & np.isnan(self.cosine[slots])]
            self.cosine[slots] = np.maximum(self._cosines(self.entries["vector"][slots]), self.passage[slots])

    def _meaning(self, slots: Slots) -> Floats:
        """An entry without a vector is taken to mean what it says, so that it is not ranked down."""
        cosine = self.cosine[slots]
        return np.where(np.isnan(cosine), 0.5 * self.bm25[slots], cosine)

    def _own(self, slots: Slots) -> Floats:
        """How well entries match by themselves."""
        return self.bm25[slots] + MEANING * self._meaning(slots)

    def _of(self, column: str) -> NDArray[Any]:
        return self.entries[column][self.pool]

    def _by_author(self, slots: Slots) -> Mask:
        named = np.zeros(len(self.index.authors) + 1, bool)
        named[[self.index.authors[name] for name in self.query.authors]] = True
        return named[self.entries["author"][slots]]

    @cached_property
    def dated(self) -> Floats:
        """1 within a period that the query names. Things are also written down later, so the next week counts."""
        starts, ends = np.sort(self.query.spans, axis=0).T
        observed = self.entries["observed"]
        begun = starts.searchsorted(observed, "right")
        within, soon_after = (begun > (ends + delay).searchsorted(observed, "right") for delay in (0, WEEK))
        return np.where(within, 1, 0.6 * soon_after) * self.mask

    def _is_about_a_date(self) -> bool:
        """As in "what happened yesterday?", the query names a date and nothing else."""
        return bool(self.query.spans) and words.LIGHT.union(self.query.date_terms).issuperset(self.query.terms)

    def _neighbours(self, leaders: Slots) -> Slots:
        """The entry before and the one after each entry of the leaders' threads, among those within the mask."""
        threads = self.entries["thread"]
        wanted = np.zeros(len(self.index.threads), bool)
        wanted[threads[leaders]] = True
        wanted[0] = False
        members = np.flatnonzero(wanted[threads] & self.mask) if wanted.any() else leaders[:0]
        members = members[np.argsort(threads[members] << 36 | self.entries["number"][members], kind="stable")]
        joined = threads[members[1:]] == threads[members[:-1]]
        neighbours = np.zeros((2, len(threads)), np.int32)
        neighbours[0, members[1:][joined]] = members[:-1][joined]
        neighbours[1, members[:-1][joined]] = members[1:][joined]
        return neighbours

    def _follow_names(self, leaders: Slots) -> None:
        """Follow chains: "Ada Berg wrote the client" leads to "Ada Berg reports to Bo", if her name is rare."""
        self.after: dict[int, tuple[int, int]] = {}
        own = self._own(leaders)
        best = np.argsort(-own, kind="stable")[:STARTS]
        step = {slot: slot for slot in leaders[best[own[best] >= 0.8 * own.max(initial=0)]].tolist()}
        seen, asked = set(step), {hash(f"name {name}") for name in clues.leads_in(self.query.text)}
        for _ in range(STEPS if len(self.query.terms) > 1 else 0):
            names = {n: slot for slot in reversed(step) for n in self.entries["names"][slot].tolist() if n}
            names = {name: slot for name, slot in names.items() if name not in asked}
            following = {}
            for slot, (holders, _) in zip(
                names.values(), self.index.postings.find(list(names), self.mask), strict=True
            ):
                for other in set(holders.tolist()) - seen if len(holders) <= RARE else ():
                    self.after[other], following[other] = (slot, step[slot]), step[slot]
                    seen.add(other)
            step = following

    @cached_property
    def _held(self) -> list[list[bool]]:
        """For each of the pool, whether it holds each term. An entry of a day holds the words that name the day."""
        held = np.zeros((len(self.holders), len(self.pool)), bool)
        for row, (term, holders) in zip(held, self.holders.items(), strict=True):
            if len(holders):
                row[:] = holders.take(holders.searchsorted(self.pool), mode="clip") == self.pool
            if term in self.query.date_terms:
                row |= self.date == 1
        return held.T.tolist()

    def _ranked(self, place: int, score: float) -> Ranked:
        slot, numbers = int(self.pool[place]), self.entries["number"]
        terms = frozenset(compress(self.shares, self._held[place]))
        cosine, coverage = float(self.cosine[slot]), sum(self.shares[term] for term in terms)
        after = int(numbers[self.after[slot][0]]) if slot in self.after else None
        similarity = None if math.isnan(cosine) else cosine
        return Ranked(int(numbers[slot]), float(score), coverage, similarity, terms, after)


def _distinct(*slots: Slots) -> Slots:
    """In order, and without slot 0."""
    ordered = np.sort(np.concatenate([[0], *slots]))
    return ordered[1:][ordered[1:] != ordered[:-1]]


def varied(order: list[int], scores: Floats, threads: Slots) -> list[int]:
    """One conversation does not take all of the first places, since it may be the wrong one."""
    head: dict[int, int] = {}
    for place in order[:FRONT]:
        if len(head) < HEAD and scores[place] >= OF_THE_BEST:
            head.setdefault(int(threads[place]) or -1 - place, place)
    return list(dict.fromkeys([*head.values(), *order]))


def to_embed(index: Index, mask: Mask, query: Query) -> str:
    """The query without the names of authors, projects and the like, which words find well enough.

    In a vector, such a name would outweigh what is asked about it, and draw every entry that mentions it.
    """
    names = query.names
    found = index.postings.find([f"name {name}" for name in names], mask)
    least = max(RARE, COMMON * np.count_nonzero(mask))
    common = [name for name, (slots, _) in zip(names, found, strict=True) if len(slots) > least]
    return clues.without_names(query.text, [*query.authors, *common])


def nearest(index: Index, number: int, text: str, count: int, floor: float | None) -> dict[int, float | None]:
    """The live entries nearest to one, by the vectors of their whole texts. Without a `floor` it goes by words."""
    entries, [slot] = index.entries, index.slots([number])
    others = entries["live"].copy()
    others[slot] = False
    if floor is None or not index.vectors or not entries["vector"][slot]:
        hits = Ranking(index, others, Query(text, datetime.now(UTC)), None).best(count, weights={"words": 1})
        return {hit.number: None for hit in hits}
    [vector] = index.vectors.unit(entries["vector"][[slot]])
    slots = _distinct(index.vectors.rows["slot"][index.vectors.nearest(vector, others, 4 * count)])
    cosines = (index.vectors.cosines(entries["vector"][slots], vector) - floor) / (1 - floor)
    best = np.lexsort((-entries["number"][slots], -cosines))[:count]
    return dict(zip(entries["number"][slots[best]].tolist(), cosines[best].tolist(), strict=True))
