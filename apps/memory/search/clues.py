"""What a query says besides its words, and the marks that let the index look for it.

A mark is indexed like a word. It holds a space, so no text can produce one.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from apps.memory.search import periods

TELLS_TIME = "tells time"
TIME_WORDS = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(?:last|next|this) (?:morning|night|week|weekend|month|quarter|year|spring|summer|autumn|fall|winter)"
    r"|(?:19|20)\d\d|\d\d?:\d\d)\b"
)
ASKS_WHEN = re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date|time)\b", re.IGNORECASE)
ASKS_LATEST = re.compile(
    r"\b(?:now|current|currently|latest|newest|these days|at present|at the moment)\b", re.IGNORECASE
)


def by(author: str) -> str:
    return f"by {author.lower()}"


def _dated(month: int, year: int | None) -> list[str]:
    return [f"month {month}", *([f"year {year}"] if year else [])]


def marks_of(author: str, observed_at: datetime, content: str) -> list[str]:
    tells_time = TIME_WORDS.search(content.lower())
    return [by(author), *_dated(observed_at.month, observed_at.year), *([TELLS_TIME] if tells_time else [])]


def _name(author: str) -> re.Pattern[str]:
    # In "the owner of billing", the word is a noun.
    return re.compile(rf"(?<![\w-]){re.escape(author)}(?![\w-]| of\b)(?:['’]s\b)?", re.IGNORECASE)


def names(text: str, author: str) -> bool:
    return author.lower() in text.lower() and _name(author).search(text) is not None


def without_names(text: str, authors: Iterable[str]) -> str:
    """An author seldom writes its own name, so the name would pull the query's meaning away from what it wrote."""
    rest = text
    for author in authors:
        rest = _name(author).sub("", rest)
    return " ".join(rest.split()) if re.search(r"\w", rest) else text


@dataclass(frozen=True)
class Query:
    text: str
    terms: Sequence[str]
    # The marks of the authors that it names, each with the terms that spell the name.
    authors: Mapping[str, Sequence[str]]
    # The time in the hive's zone, and the terms that spell the query's dates.
    now: datetime | None = None
    date_terms: Sequence[str] = ()

    @cached_property
    def periods(self) -> list[periods.Period]:
        return periods.named_in(self.text, self.now and self.now.date())

    def nearness(self, observed_at: datetime) -> float:
        """How well a moment fits the dates that it names, from 0 to 1."""
        day = (observed_at.astimezone(self.now.tzinfo) if self.now else observed_at).date()
        return max((period.nearness(day) for period in self.periods), default=0)

    @cached_property
    def asks_when(self) -> bool:
        return ASKS_WHEN.search(self.text) is not None

    @cached_property
    def asks_latest(self) -> bool:
        return ASKS_LATEST.search(self.text) is not None

    @cached_property
    def dates(self) -> list[list[str]]:
        """The marks of each period that it names."""
        return [_dated(period.month, period.year) for period in self.periods]

    @cached_property
    def sought(self) -> list[str]:
        """The terms, and the marks that an entry may be found by."""
        return list(dict.fromkeys([*self.terms, *self.authors, *(mark for date in self.dates for mark in date)]))
