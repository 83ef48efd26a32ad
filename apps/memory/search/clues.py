"""What a query or an entry says besides its words: dates, authors and names."""

import re
from calendar import monthrange
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cached_property
from itertools import islice

from apps.memory.search import words

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH = "|".join([*MONTHS, "sept", *(month[:3] for month in MONTHS)])
_DAY = r"\d{1,2}(?!\d)"
_ORDINAL = r"(?:st|nd|rd|th)?"
SPELLED = re.compile(
    rf"\b(?:(?P<before>{_DAY}){_ORDINAL}\s+(?:of\s+)?)?(?P<month>(?a:{_MONTH}))\b\.?"
    rf"(?:\s+(?P<after>{_DAY}){_ORDINAL})?(?:,?\s*(?:of\s+)?(?P<year>(?:19|20)\d\d)\b)?",
    re.IGNORECASE,
)
ISO = re.compile(r"(?<![\d/])(?P<year>(?:19|20)\d\d)[-/](?P<month>0?[1-9]|1[0-2])(?:[-/](?P<day>\d\d?))?(?!\d)")
NUMERIC = re.compile(r"(?<![\d.])(?P<one>\d\d?)([/.])(?P<other>\d\d?)\2(?P<year>(?:19|20)\d\d)(?!\d)")
EASTERN = re.compile(
    r"(?:(?P<year>(?:19|20)\d\d)\s*年\s*)?(?P<month>1[0-2]|0?[1-9])\s*月(?:\s*(?P<day>\d\d?)\s*[日号])?"
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "ten": 10}
DAYS_AGO = {
    **dict.fromkeys(("the day before yesterday", "前天", "一昨日"), 2),
    **dict.fromkeys(("yesterday", "last night", "昨天", "昨日"), 1),
    **dict.fromkeys(("today", "this morning", "this afternoon", "tonight", "今天", "今日"), 0),
}
_COUNT = rf"\d{{1,3}}|{'|'.join(COUNTS)}"
RELATIVE = re.compile(
    rf"(?<![a-z])(?:(?P<named>{'|'.join(DAYS_AGO)})|(?P<count>{_COUNT}) (?P<unit>day|week|month)s? ago"
    rf"|(?:last|past) (?P<past>{_COUNT}) days|(?P<which>this|last) (?P<whole>week|month)"
    rf"|(?P<since>on|last) (?P<weekday>{'|'.join(WEEKDAYS)}))(?![a-z])"
)

MAX_TERMS, MAX_PERIODS = 64, 8
# A date without a year is looked for in this many years.
YEARS = 20

TIME_WORDS = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(?:last|next|this) (?:morning|night|week|weekend|month|quarter|year|spring|summer|autumn|fall|winter)"
    r"|(?:19|20)\d\d|\d\d?:\d\d)\b"
)
ASKS_WHEN = re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date|time)\b", re.IGNORECASE)
ASKS_LATEST = re.compile(
    r"\b(?:now|current|currently|latest|newest|these days|at present|at the moment)\b", re.IGNORECASE
)
TENTATIVE = re.compile(
    r"\b(?:maybe|perhaps|might|suspects?|guess|suggests?|propos(?:e|es|ed|al)|pretend|suppose|hypothetically|rumou?r"
    r"|wonder(?:s|ed|ing)?|not sure|ask(?:s|ed) (?:whether|if|who|what|which|when|where|why|how))\b"
    r"|\(status: \W*(?:superseded|deprecated|rejected|obsolete|withdrawn|draft)"
)
NAME = re.compile(
    r"\b(?:[A-Z][a-z]++(?: [A-Z][a-z]++)++"  # Ada Berg
    r"|\d++(?:\.\d++){3}"  # 192.0.2.7
    r"|[A-Za-z]\w*+(?:[-./]\w++)++"  # svc-export
    r"|[A-Za-z][a-z]*+[A-Z\d_]\w++)"  # renderFooter, R2041
)
CAPITALISED = re.compile(r"\b[A-Z][a-z]{2,}+\b")
# An entry's names and its tone are read from this much of it.
OPENING, MOST_NAMES = 600, 4


@dataclass(frozen=True)
class Period:
    month: int
    year: int | None = None
    day: int | None = None
    # More than 1 for a span that starts on a day of a known year.
    days: int = 1

    def span(self, today: date) -> tuple[date, date] | None:
        """Its first and last day, if there is such a date. Without a year, it is the latest that has begun."""
        year = self.year or today.year - ((self.month, self.day or 1) > (today.month, today.day))
        length = monthrange(year, self.month)[1]
        if self.day is None:
            return date(year, self.month, 1), date(year, self.month, length)
        if not 1 <= self.day <= length:
            return None
        first = date(year, self.month, self.day)
        return first, first + timedelta(self.days - 1)

    def spans(self, today: date) -> list[tuple[date, date]]:
        years = [self.year] if self.year else range(today.year - YEARS, today.year + 1)
        return [span for year in years if (span := Period(self.month, year, self.day, self.days).span(today))]


@dataclass(frozen=True)
class Query:
    text: str
    # The time in the hive's zone.
    now: datetime
    # The authors that it names, in lower case.
    authors: Sequence[str] = ()

    @cached_property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(words.terms(self.text)))[:MAX_TERMS]

    @cached_property
    def names(self) -> list[str]:
        return names_in(self.text)

    @cached_property
    def _dates(self) -> list[tuple[str, Period]]:
        return list(islice(_find(self.text, self.now.date()), MAX_PERIODS))

    @cached_property
    def date_terms(self) -> set[str]:
        return {term for spelling, _ in self._dates for term in words.terms(spelling)}

    @cached_property
    def spans(self) -> list[tuple[float, float]]:
        """The start and the end of each period that it names, in seconds since 1970."""
        zone = self.now.tzinfo
        return [
            (start_of(first, zone).timestamp(), start_of(last + timedelta(1), zone).timestamp())
            for _, period in self._dates
            for first, last in period.spans(self.now.date())
        ]

    def nearness(self, moment: datetime) -> bool:
        return any(start <= moment.timestamp() < end for start, end in self.spans)

    @cached_property
    def asks_when(self) -> bool:
        return ASKS_WHEN.search(self.text) is not None

    @cached_property
    def asks_latest(self) -> bool:
        return ASKS_LATEST.search(self.text) is not None


def named_in(query: str, today: date | None = None) -> list[Period]:
    """With `today`, it also reads "yesterday", "last week" and the like."""
    return [period for _, period in _find(query, today)]


def start_of(day: date, zone: tzinfo | None) -> datetime:
    return datetime.combine(day, time(), zone)


def tells_time(content: str) -> bool:
    return TIME_WORDS.search(content[:OPENING].lower()) is not None


def is_tentative(content: str) -> bool:
    """Whether it only guesses, supposes or reports a question."""
    return TENTATIVE.search(content[:OPENING].lower()) is not None


def names_in(content: str) -> list[str]:
    return list(dict.fromkeys(name.removeprefix("The ") for name in NAME.findall(content[:OPENING])))[:MOST_NAMES]


def leads_in(content: str) -> list[str]:
    """What a chain may follow: the names, and then lone words with a capital, such as Ada."""
    lone = CAPITALISED.findall(NAME.sub("", content[:OPENING]))
    telling = (word for word in lone if not words.LIGHT.issuperset(words.terms(word)))
    return list(dict.fromkeys([*names_in(content), *islice(telling, MOST_NAMES)]))[:MOST_NAMES]


def is_subject(name: str) -> bool:
    """Services, repositories and tickets have names with a hyphen."""
    return "-" in name


def names(text: str, author: str) -> bool:
    return author.lower() in text.lower() and _name(author).search(text) is not None


def without_names(text: str, names: Iterable[str]) -> str:
    """The text is left whole if nothing else would remain."""
    rest = text
    for name in names:
        rest = _name(name).sub("", rest)
    return " ".join(rest.split()) if rest != text and not words.LIGHT.issuperset(words.terms(rest)) else text


def _find(query: str, today: date | None) -> Iterator[tuple[str, Period]]:
    for at in (*ISO.finditer(query), *EASTERN.finditer(query)):
        yield at[0], Period(int(at["month"]), _number(at["year"]), _number(at["day"]))
    for at in NUMERIC.finditer(query):
        one, other = int(at["one"]), int(at["other"])
        # Either may be the month, except between dots, where the day always comes first.
        for month, day in dict.fromkeys([(other, one), *([(one, other)] if "/" in at[0] else [])]):
            if 1 <= month <= 12:
                yield at[0], Period(month, int(at["year"]), day)
    for at in SPELLED.finditer(query):
        word, day_named, year = at["month"], _number(at["before"] or at["after"]), _number(at["year"])
        # Alone, "may" is usually a verb and "Jan" a person.
        unmistakable = (word == "May" and at.start() > 0) or (word.lower() in MONTHS and word.lower() != "may")
        if day_named or year or unmistakable:
            yield at[0], Period([month[:3] for month in MONTHS].index(word[:3].lower()) + 1, year, day_named)
    if today:
        for at in RELATIVE.finditer(query.lower()):
            yield at[0], _relative(at, today)


def _relative(at: re.Match[str], today: date) -> Period:
    def back(days: int, length: int = 1) -> Period:
        first = today - timedelta(days)
        return Period(first.month, first.year, first.day, length)

    if at["named"]:
        return back(DAYS_AGO[at["named"]])
    if at["weekday"]:
        return back((today.weekday() - WEEKDAYS.index(at["weekday"])) % 7 or 7 * (at["since"] == "last"))
    spelt = at["count"] or at["past"] or str(int(at["which"] == "last"))
    count, unit = COUNTS.get(spelt) or int(spelt), at["unit"] or at["whole"]
    if unit == "month":
        year, month = divmod(12 * today.year + today.month - 1 - count, 12)
        return Period(month + 1, year)
    if unit == "week":
        return back(today.weekday() + 7 * count, 7)
    return back(count, count + 1 if at["past"] else 1)


def _number(digits: str | None) -> int | None:
    return int(digits) if digits else None


def _name(author: str) -> re.Pattern[str]:
    # In "the owner of billing", the word is a noun.
    return re.compile(rf"(?<![\w-]){re.escape(author)}(?![\w-]| of\b)(?:['’]s\b)?", re.IGNORECASE)
