"""Gather the entries that might answer a query, and have them ranked."""

import heapq
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import BooleanField, ExpressionWrapper, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Left

from apps.memory.entries.queries import numbered
from apps.memory.links.claims import OPENING
from apps.memory.models import Entry, EntryStatus
from apps.memory.search import chains, clues, ranking
from apps.memory.search.ranking import Candidate, Match, Ranked, Ranking
from apps.memory.search.reading_queries import start_of
from apps.memory.search.shards.searching import Index

# How many entries are looked at in their threads, and how many of the best bring their neighbours.
POOL, LEADERS = 100, 30
# How many entries of the days that a query names are scored, however old they are.
OF_THE_DAY = 500


@dataclass(frozen=True)
class Bounds:
    recent: int
    older_by_words: int
    older_by_meaning: int


@dataclass(frozen=True)
class Search:
    """The index only proposes. Nothing is scored or counted that `live` does not hold, so scores leak nothing."""

    query: clues.Query
    index: Index
    live: QuerySet[Entry]
    # The part of `live` that a shard can apply, so that hidden entries take no place among its best.
    reach: Q
    bounds: Bounds

    def rank(self, limit: int, *, chains: bool) -> tuple[list[Ranked], dict[str, float]]:
        """Also returns the share of the query's weight that each term has."""
        recent = list(self.live.order_by("-number").values_list("number", flat=True)[: self.bounds.recent])
        matches = self._with_older(recent, limit) if len(recent) == self.bounds.recent else self._match(recent)
        on_the_day = self._on_the_day()
        matches |= self._match(on_the_day - matches.keys())
        scores = Ranking(self.query, matches, on_the_day)
        shortlist = scores.shortlist(max(POOL, limit))
        candidates = self._describe(shortlist)
        leading = {hit.number for hit in scores.rank(candidates)[:LEADERS]}
        leaders = [candidate for candidate in candidates if candidate.number in leading]
        candidates += self._describe(_neighbours(leaders).difference(shortlist))
        scores.admit(self._match(_neighbours(candidates) - matches.keys()))
        ranked = scores.rank(candidates)
        shares = {term: weight / scores.whole for term, weight in scores.weights.items()}
        return self._with_chains(ranked, candidates, scores) if chains else ranked, shares

    def _with_chains(self, ranked: list[Ranked], candidates: list[Candidate], scores: Ranking) -> list[Ranked]:
        described = {candidate.number: candidate for candidate in candidates}
        steps = chains.follow(self.query, ranked, described, self.index, self.live, self.reach)
        if unseen := steps.keys() - described.keys():
            more = self._describe(unseen)
            scores.admit(self._match((unseen | _neighbours(more)) - scores.matches.keys()))
            ranked = scores.rank([*candidates, *more])
        return ranking.chained(ranked, steps)

    def _match(self, numbers: Collection[int]) -> dict[int, Match]:
        return self.index.match(numbers, [*self.query.sought, clues.TELLS_TIME])

    def _with_older(self, recent: list[int], limit: int) -> dict[int, Match]:
        """By its words, an older entry is of interest only if it holds more of the query than the recent leaders."""
        among = self.reach & Q(number__lt=recent[-1])
        by_meaning = self.index.start_by_meaning(among, max(self.bounds.older_by_meaning, limit))
        matches = self._match(recent)
        counts = [match.counts for match in matches.values()]
        weights = ranking.weigh(self.query.sought, counts)
        covered = [sum(weights.get(term, 0) for term in terms) for terms in counts]
        wanted = max(LEADERS, limit)
        bar = heapq.nlargest(wanted, covered + [0] * wanted)[-1]
        proposed = {
            *self.index.best_by_words(among, weights, bar, max(self.bounds.older_by_words, limit)),
            *by_meaning(),
        }
        return matches | self._match(list(self.live.filter(numbered(proposed)).values_list("number", flat=True)))

    def _on_the_day(self) -> set[int]:
        """The index knows an entry's month, and only in UTC."""
        if (now := self.query.now) is None:
            return set()
        days = [span for period in self.query.periods if period.day and (span := period.span(now.date()))]
        spans = [
            Q(observed_at__gte=start_of(first, now.tzinfo), observed_at__lt=start_of(last + timedelta(1), now.tzinfo))
            for first, last in days
        ]
        if not spans:
            return set()
        then = self.live.filter(Q(*spans, _connector=Q.OR)).order_by("-number")
        return set(then.values_list("number", flat=True)[:OF_THE_DAY])

    def _describe(self, numbers: Collection[int]) -> list[Candidate]:
        if not numbers:
            return []
        thread = self.live.filter(thread=OuterRef("thread")).values("number")
        rows = self.live.filter(numbered(numbers)).values_list(
            "number",
            "observed_at",
            "thread",
            ExpressionWrapper(~Q(confirmed_by=[]), BooleanField()),
            ExpressionWrapper(Q(status=EntryStatus.DISPUTED), BooleanField()),
            Subquery(thread.filter(number__lt=OuterRef("number")).order_by("-number")[:1]),
            Subquery(thread.filter(number__gt=OuterRef("number")).order_by("number")[:1]),
            Left("content", OPENING),
        )
        return [Candidate(*row) for row in rows]


def _neighbours(candidates: Collection[Candidate]) -> set[int]:
    return {number for candidate in candidates for number in (candidate.previous, candidate.next) if number}
