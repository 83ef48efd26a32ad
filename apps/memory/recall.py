"""Find live, visible entries by words and meaning together."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

from django.db import connection
from django.db.models import (
    BooleanField,
    Case,
    Count,
    F,
    FloatField,
    Func,
    IntegerField,
    JSONField,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Value,
    When,
)
from pgvector import HalfVector
from pgvector.django import CosineDistance

from apps.hives.models import Agent
from apps.llm import embeddings
from apps.memory import indexing, presenting, queries, ranking, telling
from apps.memory.models import Entry
from apps.memory.schemas import Hit, Recalled, RecallQuery, Scope

MAX_TERMS = 32
# How many entries each way of searching puts forward, and how many of the best bring their neighbours.
POOL = 100
WITH_NEIGHBOURS = 30


@dataclass(frozen=True)
class Found:
    entries: list[Entry]
    ranks: dict[Hashable, ranking.Ranked]
    # Why meaning played no part, if it did not.
    notice: str | None


def recall(reader: Agent, query: RecallQuery) -> Recalled:
    found = search(reader, query.q, query.limit, federated=query.scope == Scope.FEDERATED)
    hits = presenting.entries_as(Hit, reader, telling.tell(reader, found.entries, "recall"))
    for hit in hits:
        hit.score = round(found.ranks[hit.id].score, 4)
    return Recalled(items=hits, method="words" if found.notice else "words+meaning", notice=found.notice)


def search(reader: Agent, text: str, limit: int, *, federated: bool = False, within: Q | None = None) -> Found:
    live = queries.live(reader, federated=federated).filter(within or Q())
    trouble = embeddings.trouble()
    vector = None if trouble else embeddings.embed_query(text)
    searcher = Searcher(live, text, vector)
    ranks = {hit.id: hit for hit in searcher.rank(reader, max(POOL, limit))[:limit]}
    entries = live.in_bulk(ranks)
    notice = None if vector else f"Searched by words alone. {trouble or 'The embedding model is not downloaded yet.'}"
    return Found([entries[entry_id] for entry_id in ranks if entry_id in entries], ranks, notice)


class Matches(Func):
    """Whether an entry has any of these terms. PostgreSQL's own query parsers would demand all of them."""

    template = "(%(expressions)s::tsquery)"
    arg_joiner = " @@ "
    output_field = BooleanField()

    def __init__(self, terms: Collection[str]) -> None:
        quoted = ("'" + term.replace("\\", "\\\\").replace("'", "''") + "'" for term in terms)
        super().__init__(F("search__words"), Value(" | ".join(quoted)))


class Occurrences(Func):
    """How often each of these terms occurs in an entry."""

    template = (
        "(SELECT coalesce(jsonb_object_agg(lexeme, cardinality(positions)), '{}') FROM unnest(%(expressions)s::text[]))"
    )
    arg_joiner = ") WHERE lexeme = ANY("
    output_field = JSONField()

    def __init__(self, terms: Collection[str]) -> None:
        super().__init__(F("search__words"), Value(list(terms)))


class Searcher:
    def __init__(self, live: QuerySet[Entry], text: str, vector: list[float] | None) -> None:
        self.live = live.filter(search__isnull=False)
        self.text = text
        self.embedded = Q(search__embedded_with=embeddings.model_name())
        self.distance = CosineDistance("search__vector", HalfVector(vector)) if vector else None
        self.weights = self._weights()

    def rank(self, reader: Agent, pool: int) -> list[ranking.Ranked]:
        authors = [name for name in reader.hive.agents.values_list("name", flat=True) if ranking.names(self.text, name)]
        shortlists = [self.live.filter(author_name__in=authors).order_by("-number")]
        if self.weights:
            covered = reduce(
                add, (Case(When(Matches([term]), then=weight), default=0.0) for term, weight in self.weights.items())
            )
            shortlists.append(self.live.filter(Matches(self.weights)).order_by(covered.desc(), "-number"))
        if self.distance:
            shortlists.append(self.live.filter(self.embedded).order_by(self.distance))
        candidates = self._describe(
            {entry_id for rows in shortlists for entry_id in rows.values_list("id", flat=True)[:pool]}
        )
        best = [candidates[hit.id] for hit in self._rank(candidates)[:WITH_NEIGHBOURS]]
        neighbours = {link for candidate in best for link in (candidate.previous, candidate.next) if link}
        return self._rank(candidates | self._describe(neighbours - candidates.keys()))

    def _rank(self, candidates: dict[Hashable, ranking.Candidate]) -> list[ranking.Ranked]:
        return ranking.rank(self.text, self.weights, list(candidates.values()))

    def _weights(self) -> dict[str, float]:
        """Counted over what the reader may see, so that scores say nothing about the rest."""
        with connection.cursor() as cursor:
            sql = "SELECT lexeme FROM unnest(to_tsvector('english', %s)) ORDER BY positions[1] LIMIT %s"
            cursor.execute(sql, [indexing.separated(self.text), MAX_TERMS])
            terms = [row[0] for row in cursor.fetchall()]
        if not terms:
            return {}
        counters = {f"term{index}": Count("number", filter=Q(Matches([term]))) for index, term in enumerate(terms)}
        counts = self.live.filter(Matches(terms)).aggregate(**counters)
        return ranking.term_weights(
            {term: counts[name] for term, name in zip(terms, counters, strict=True)}, self.live.count()
        )

    def _describe(self, ids: Collection[Any]) -> dict[Hashable, ranking.Candidate]:
        thread = self.live.filter(thread=OuterRef("thread")).values("id")
        similarity = (
            Case(When(self.embedded, then=1 - self.distance), output_field=FloatField())
            if self.distance
            else Value(None, FloatField())
        )
        rows = self.live.filter(id__in=ids).values_list(
            "id",
            "number",
            "author_name",
            "observed_at",
            "thread",
            Occurrences(self.weights),
            Func("search__words", function="length", output_field=IntegerField()),
            similarity,
            Subquery(thread.filter(number__lt=OuterRef("number")).order_by("-number")[:1]),
            Subquery(thread.filter(number__gt=OuterRef("number")).order_by("number")[:1]),
        )
        return {row[0]: ranking.Candidate(*row) for row in rows}
