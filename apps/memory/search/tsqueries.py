"""Full-text queries, written out. PostgreSQL's own query parsers would demand every word."""

from collections.abc import Iterator, Mapping, Sequence

# Eight terms make at most 70 combinations.
MOST_COMBINED = 8
ROUNDING = 1e-9


def quoted(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"


def outweighing(weights: Mapping[str, float], bar: float) -> str:
    """Matches the entries whose terms weigh more than `bar` together. Empty if none can.

    The index answers this without reading the many entries that hold only the query's common words.
    """
    heaviest = sorted(weights, key=lambda term: -weights[term])
    enough = [term for term in heaviest if weights[term] > bar + ROUNDING]
    rest = heaviest[len(enough) :]
    # The lightest terms are not combined, and count as present.
    granted = sum(weights[term] for term in rest[MOST_COMBINED:])

    def combinations(terms: Sequence[str], lacking: float) -> Iterator[list[str]]:
        for index, term in enumerate(terms):
            if weights[term] > lacking:
                yield [term]
            else:
                yield from ([term, *more] for more in combinations(terms[index + 1 :], lacking - weights[term]))

    clauses = [*([term] for term in enough), *combinations(rest[:MOST_COMBINED], bar + ROUNDING - granted)]
    return " | ".join(" & ".join(map(quoted, clause)) for clause in clauses)
