"""Find live, visible entries by words and meaning together."""

import heapq
from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from django.db import connection
from django.db.models import BooleanField, ExpressionWrapper, OuterRef, Q, QuerySet, Subquery
from django.db.models.expressions import RawSQL

from apps.hives.models import Agent
from apps.llm import embeddings
from apps.memory.entries import presenting, queries, readers
from apps.memory.models import Entry, Status
from apps.memory.schemas import Hit, Recalled, RecallQuery, Scope
from apps.memory.search import clues, indexing, ranking
from apps.memory.search.ranking import Candidate, Match, Ranked, Ranking
from apps.memory.search.shards.searching import Index

MAX_TERMS = 32
# So many of the latest entries are all scored. Of older ones, each shard puts forward its best.
RECENT = 2000
OLDER_BY_WORDS, OLDER_BY_MEANING = 100, 300
# How many entries are looked at in their threads, and how many of the best bring their neighbours.
POOL, LEADERS = 100, 30

TERMS = "SELECT lexeme FROM unnest(to_tsvector('english', %s)) ORDER BY positions[1] LIMIT %s"


@dataclass(frozen=True)
class Found:
    entries: list[Entry]
    ranks: dict[UUID, Ranked]
    by_meaning: bool
    partial: bool
    # Why meaning played no part, or what was out of reach.
    notice: str | None


def recall(reader: Agent, query: RecallQuery) -> Recalled:
    found = search(reader, query.q, query.limit, federated=query.scope == Scope.FEDERATED)
    hits = presenting.entries_as(Hit, reader, readers.tell(reader, found.entries, "recall"))
    for hit in hits:
        hit.score = round(found.ranks[hit.id].score, 4)
    method = "words+meaning" if found.by_meaning else "words"
    return Recalled(items=hits, method=method, partial=found.partial, notice=found.notice)


def search(reader: Agent, text: str, limit: int, *, federated: bool = False, within: Q | None = None) -> Found:
    live = queries.live(reader, federated=federated).filter(within or Q())
    authors = _authors_named(reader, live, text)
    query = clues.Query(text, _terms(text), {clues.by(name): terms for name, terms in authors.items()})
    trouble = embeddings.trouble()
    vector = None if trouble else embeddings.embed_query(clues.without_names(text, authors))
    index = Index(reader.hive_id, vector)
    reach = queries.reach(reader, federated=federated)
    ranks = {hit.number: hit for hit in Search(query, index, live, reach).rank(limit)}
    entries = {entry.number: entry for entry in live.filter(number__in=ranks)}
    notices = []
    if vector is None:
        notices.append(f"Searched by words alone. {trouble or 'The embedding model is not downloaded yet.'}")
    if index.missing:
        notices.append(f"This is partial: {index.missing} of {len(index.shards)} search shards did not answer.")
    ordered = [entries[number] for number in ranks if number in entries]
    by_id = {entry.id: ranks[entry.number] for entry in ordered}
    return Found(ordered, by_id, vector is not None, index.missing > 0, " ".join(notices) or None)


def _terms(text: str) -> list[str]:
    with connection.cursor() as cursor:
        return [term for (term,) in cursor.execute(TERMS, [indexing.separated(text), MAX_TERMS])]


def _authors_named(reader: Agent, live: QuerySet[Entry], text: str) -> dict[str, list[str]]:
    """Each with the terms of its name. A name without any, such as "a", is too common a word to mean the agent."""
    members = reader.hive.agents.values_list("id", "name")
    named = [name for agent, name in members if clues.names(text, name) and live.filter(author=agent).exists()]
    return {name: terms for name in named if (terms := _terms(name))}


def _numbered(numbers: Collection[int]) -> RawSQL:
    """`number__in`, without Django's cost for each of several hundred values."""
    return RawSQL("memory_entry.number = ANY(%s::bigint[])", [list(numbers)], BooleanField())


@dataclass(frozen=True)
class Search:
    """The index only proposes. Nothing is scored or counted that `live` does not hold, so scores leak nothing."""

    query: clues.Query
    index: Index
    live: QuerySet[Entry]
    # The part of `live` that a shard can apply, so that hidden entries take no place among its best.
    reach: Q

    def rank(self, limit: int) -> list[Ranked]:
        recent = list(self.live.order_by("-number").values_list("number", flat=True)[:RECENT])
        matches = self._match(recent)
        if len(recent) == RECENT:
            matches |= self._match(self._older(recent[-1], matches, limit))
        scores = Ranking(self.query, matches)
        shortlist = scores.shortlist(max(POOL, limit))
        candidates = self._describe(shortlist)
        leading = {hit.number for hit in scores.rank(candidates)[:LEADERS]}
        leaders = [candidate for candidate in candidates if candidate.number in leading]
        candidates += self._describe(_neighbours(leaders).difference(shortlist))
        scores.admit(self._match(_neighbours(candidates) - matches.keys()))
        return scores.rank(candidates)[:limit]

    def _match(self, numbers: Collection[int]) -> dict[int, Match]:
        return self.index.match(numbers, [*self.query.sought, clues.TELLS_TIME])

    def _older(self, before: int, recent: dict[int, Match], limit: int) -> list[int]:
        """By its words, an older entry is of interest only if it holds more of the query than the recent leaders."""
        counts = [match.counts for match in recent.values()]
        weights = ranking.weigh(self.query.sought, counts)
        covered = [sum(weights.get(term, 0) for term in terms) for terms in counts]
        wanted = max(LEADERS, limit)
        bar = heapq.nlargest(wanted, covered + [0] * wanted)[-1]
        among = self.reach & Q(number__lt=before)
        proposed = {
            *self.index.best_by_words(among, weights, bar, max(OLDER_BY_WORDS, limit)),
            *self.index.best_by_meaning(among, max(OLDER_BY_MEANING, limit)),
        }
        return list(self.live.filter(_numbered(proposed)).values_list("number", flat=True))

    def _describe(self, numbers: Collection[int]) -> list[Candidate]:
        if not numbers:
            return []
        thread = self.live.filter(thread=OuterRef("thread")).values("number")
        rows = self.live.filter(_numbered(numbers)).values_list(
            "number",
            "observed_at",
            "thread",
            ExpressionWrapper(~Q(confirmed_by=[]), BooleanField()),
            ExpressionWrapper(Q(status=Status.DISPUTED), BooleanField()),
            Subquery(thread.filter(number__lt=OuterRef("number")).order_by("-number")[:1]),
            Subquery(thread.filter(number__gt=OuterRef("number")).order_by("number")[:1]),
        )
        return [Candidate(*row) for row in rows]


def _neighbours(candidates: Collection[Candidate]) -> set[int]:
    return {number for candidate in candidates for number in (candidate.previous, candidate.next) if number}
