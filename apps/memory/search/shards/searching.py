"""Put one query to every shard, and to the rows that are not filed yet."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.db.models import Q
from pgvector import HalfVector

from apps.llm import embeddings
from apps.memory.models import SearchRow
from apps.memory.search import tsqueries
from apps.memory.search.ranking import Match
from apps.memory.search.shards import fanout, servers

UNFILED = "(SELECT *, NULL::varbit AS bits, NULL::halfvec AS vector FROM memory_searchrow WHERE live AND NOT filed)"

# postgres_fdw has another server compute a column only if it is an aggregate. Otherwise every vector would travel.
MATCH = """
    SELECT number, ts_filter(setweight(words, 'A', %s::text[]), '{{a}}'), length(ts_filter(words, '{{d}}')), similarity
    FROM (
        SELECT number, words, 1 - min(vector <=> %s::halfvec) FILTER (WHERE embedded_with = %s) AS similarity
        FROM {table} AS shard WHERE hive_id = %s AND number = ANY(%s::bigint[]) GROUP BY number, words
    ) AS compared
"""
# The table takes the name that Django gave it in the filter.
BEST = "SELECT number FROM {sorter} AS memory_searchrow WHERE %s AND %s ORDER BY %s, number DESC LIMIT %s"
LEXEME = re.compile(r"'((?:[^']|'')+)':(\S+)")


class Index:
    """Shards are asked by name, because through their parent table a LIMIT would stay on this server."""

    def __init__(self, hive_id: int, vector: list[float] | None) -> None:
        self.hive_id = hive_id
        self.vector = HalfVector(vector).to_text() if vector else None
        self.shards = servers.layout()
        self.answering = [shard for shard in self.shards if not shard.avoided]

    @property
    def missing(self) -> int:
        return len(self.shards) - len(self.answering)

    def match(self, numbers: Collection[int], sought: Sequence[str]) -> dict[int, Match]:
        if not numbers:
            return {}
        listed = "{" + ",".join(map(str, numbers)) + "}"
        rows = self._rows(MATCH, [list(sought), self.vector, embeddings.model_name(), self.hive_id, listed])
        counts = {found: _counts(found) for found in {row[1] for row in rows}}
        return {number: Match(counts[found], length, similarity) for number, found, length, similarity in rows}

    def best_by_words(self, among: Q, weights: Mapping[str, float], bar: float, limit: int) -> list[int]:
        """Each shard's heaviest entries, of those whose terms weigh more than `bar`."""
        if not (wanted := tsqueries.outweighing(weights, bar)):
            return []
        covered = " + ".join(["(words @@ %s::tsquery)::int * %s::float8"] * len(weights))
        pairs = [value for term, weight in weights.items() for value in (tsqueries.quoted(term), weight)]
        return self._best(among, "words @@ %s::tsquery", f"{covered} DESC", [wanted, *pairs], limit)

    def best_by_meaning(self, among: Q, limit: int) -> list[int]:
        """Every row of the hive is compared, so no other hive can crowd it out, as it would in a graph index."""
        if self.vector is None:
            return []
        distance = "bits <~> binary_quantize(%s::halfvec)"
        return self._best(among, "embedded_with = %s", distance, [embeddings.model_name(), self.vector], limit)

    def _best(self, among: Q, condition: str, order: str, values: Sequence[Any], limit: int) -> list[int]:
        query = SearchRow.objects.filter(among).query
        where, parameters = query.get_compiler(connection=connection).compile(query.where)
        return [number for (number,) in self._rows(BEST % (where, condition, order, limit), [*parameters, *values])]

    def _rows(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        def ask(cursor: CursorWrapper, shard: servers.Shard) -> list[Any]:
            return cursor.execute(sql.format(table=shard.table, sorter=shard.sorter), parameters).fetchall()

        # A row is on its shard before it counts as filed, so in this order none slips between the two.
        with connection.cursor() as cursor:
            unfiled = cursor.execute(sql.format(table=UNFILED, sorter=UNFILED), parameters).fetchall()
        answers = fanout.ask_each(self.answering, ask)
        self.answering = [shard for shard in self.answering if shard.table in answers]
        return [row for rows in (unfiled, *answers.values()) for row in rows]


def _counts(vector: str) -> dict[str, int]:
    return {term.replace("''", "'"): positions.count(",") + 1 for term, positions in LEXEME.findall(vector)}
