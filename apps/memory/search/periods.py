"""The days and months that a query names."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH = "|".join([*MONTHS, "sept", *(month[:3] for month in MONTHS)])
_DAY = r"\d{1,2}(?!\d)"
_ORDINAL = r"(?:st|nd|rd|th)?"
SPELLED = re.compile(
    rf"\b(?:(?P<before>{_DAY}){_ORDINAL}\s+(?:of\s+)?)?(?P<month>{_MONTH})\b\.?"
    rf"(?:\s+(?P<after>{_DAY}){_ORDINAL})?(?:,?\s*(?:of\s+)?(?P<year>(?:19|20)\d\d)\b)?",
    re.IGNORECASE,
)
ISO = re.compile(r"\b(?P<year>(?:19|20)\d\d)[-/](?P<month>0?[1-9]|1[0-2])(?:[-/](?P<day>\d\d?))?(?!\d)")
# Things are written down on the day that they happen or a little later.
REPORTED_WITHIN = 7


@dataclass(frozen=True)
class Period:
    month: int
    year: int | None = None
    day: int | None = None

    def holds(self, day: date) -> bool:
        return day.month == self.month and self.year in (None, day.year) and self.day in (None, day.day)

    def nearness(self, day: date) -> float:
        """1 within the period, and less in the week after it."""
        if self.holds(day):
            return 1
        return 0.6 if any(self.holds(day - timedelta(days)) for days in range(1, REPORTED_WITHIN + 1)) else 0


def named_in(query: str) -> list[Period]:
    periods = [Period(int(at["month"]), int(at["year"]), _number(at["day"])) for at in ISO.finditer(query)]
    for at in SPELLED.finditer(query):
        word, day, year = at["month"], _number(at["before"] or at["after"]), _number(at["year"])
        # Alone, "may" is usually a verb and "Jan" a person.
        unmistakable = (word == "May" and at.start() > 0) or (word.lower() in MONTHS and word.lower() != "may")
        if day or year or unmistakable:
            periods.append(Period([month[:3] for month in MONTHS].index(word[:3].lower()) + 1, year, day))
    return periods


def _number(digits: str | None) -> int | None:
    return int(digits) if digits else None
