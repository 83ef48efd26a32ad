"""Order the entries that might answer a query."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

K1, B = 0.9, 0.4
# Cosine similarity: unrelated texts stay under the first, and an entry that shares no word needs the second.
UNRELATED, RELATED = 0.1, 0.3
MEANING = 1.6
PREVIOUS, NEXT, THREAD = 0.5, 0.25, 0.25
AUTHOR, DATE = 0.5, 0.6
MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)


@dataclass(frozen=True)
class Candidate:
    id: Hashable
    number: int
    author: str
    observed_at: datetime
    thread: str | None
    # How often each of the query's terms occurs in it, and how many distinct words it has.
    matches: Mapping[str, int]
    length: int
    # None until it is embedded.
    similarity: float | None
    previous: Hashable | None = None
    next: Hashable | None = None


@dataclass(frozen=True)
class Ranked:
    id: Hashable
    score: float
    # The share of the query's weight that its words cover.
    coverage: float
    similarity: float | None


def term_weights(frequencies: Mapping[str, int], total: int) -> dict[str, float]:
    """Inverse document frequency. A word that occurs nowhere weighs as one that occurs once."""
    frequencies = {term: max(1, count) for term, count in frequencies.items()}
    return {
        term: math.log(1 + (max(total, count) - count + 0.5) / (count + 0.5)) for term, count in frequencies.items()
    }


def names(query: str, author: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(author)}(?![\w-])", query, re.IGNORECASE) is not None


def dates(query: str, moment: datetime) -> bool:
    """Whether the query names this day or its month, and no other year."""
    years = re.findall(r"\b(?:19|20)\d\d\b", query)
    month = MONTHS[moment.month - 1]
    # "may" is usually a verb.
    spelled = (
        re.search(r"(?<!^)\bMay\b|\bmay,? \d|\d may\b", query)
        if month == "may"
        else re.search(rf"\b{month}\b", query, re.IGNORECASE)
    )
    return f"{moment:%Y-%m-%d}" in query or (spelled is not None and (not years or str(moment.year) in years))


def rank(query: str, weights: Mapping[str, float], candidates: Sequence[Candidate]) -> list[Ranked]:
    """BM25 and cosine, added; then the neighbours in a thread, the author and the date."""
    if not candidates:
        return []
    usual_length = max(1, sum(candidate.length for candidate in candidates) / len(candidates))
    words = {candidate.id: _bm25(candidate, weights, usual_length) for candidate in candidates}
    best = max(words.values()) or 1
    own = {candidate.id: _blend(words[candidate.id] / best, candidate.similarity) for candidate in candidates}
    named = {author for author in {candidate.author for candidate in candidates} if names(query, author)}
    found = {c.id for c in candidates if c.matches or (c.similarity or 0) >= RELATED or c.author in named}
    thread_best: dict[str | None, float] = {}
    for candidate in candidates:
        thread_best[candidate.thread] = max(thread_best.get(candidate.thread, 0), own[candidate.id])

    ranked = []
    for candidate in sorted(candidates, key=lambda candidate: (candidate.observed_at, candidate.number), reverse=True):
        if found.isdisjoint((candidate.id, candidate.previous, candidate.next)):
            continue
        score = own[candidate.id]
        if candidate.thread is None:
            score *= 1 + THREAD  # It is the best of a thread of one.
        else:
            score += PREVIOUS * own.get(candidate.previous, 0) + NEXT * own.get(candidate.next, 0)
            score += THREAD * thread_best[candidate.thread]
        score += AUTHOR * (candidate.author in named) + DATE * dates(query, candidate.observed_at)
        coverage = sum(weights[term] for term in candidate.matches) / (sum(weights.values()) or 1)
        ranked.append(Ranked(candidate.id, score, coverage, candidate.similarity))
    return sorted(ranked, key=lambda hit: -hit.score)


def _bm25(candidate: Candidate, weights: Mapping[str, float], usual_length: float) -> float:
    damping = K1 * (1 - B + B * candidate.length / usual_length)
    return sum(weights[term] * count * (K1 + 1) / (count + damping) for term, count in candidate.matches.items())


def _blend(words: float, similarity: float | None) -> float:
    """An entry that is not embedded yet is taken to mean what it says, so a fresh write is not ranked down."""
    meaning = 0.5 * words if similarity is None else max(0.0, similarity - UNRELATED)
    return words + MEANING * meaning
