"""The stretch of time that a report covers, from the words that people use for it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from dateutil import parser

from hivecenter.durations import UNITS

USUAL_LENGTH = timedelta(days=7)
EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
LENGTH = re.compile(r"(?:last )?(\d+(?:\.\d+)?)? ?([a-z]+)(?: ago)?")
DAY_AND_TIME = re.compile(r"(?:last )?([a-z]+)(?: (?:at )?(\d\d?):(\d\d))?")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
FORMS = "Write a length such as 24h or 3d, a day such as friday or yesterday, or a date such as 2026-01-31"


@dataclass(frozen=True)
class Period:
    since: datetime
    until: datetime
    zone: ZoneInfo


def read(since: str | None, until: str | None, zone: ZoneInfo, now: datetime) -> Period:
    """A day as `until` is included whole. Raises a ValueError that starts with the name of the field at fault."""
    end = _moment("until", until, zone, now, end_of_day=True) if until else now
    start = _moment("since", since, zone, now) if since else max(EARLIEST, end - USUAL_LENGTH)
    if start > end:
        limit = "the end of the period" if until else "now"
        raise ValueError(f"since: {start.astimezone(zone):%Y-%m-%d %H:%M} is later than {limit}. Name an earlier time.")
    return Period(start, end, zone)


def _moment(field: str, typed: str, zone: ZoneInfo, now: datetime, *, end_of_day: bool = False) -> datetime:
    words, local = " ".join(typed.lower().split()), now.astimezone(zone)
    if re.fullmatch(r"\d\d?[/.-]\d\d?([/.-]\d+)?( [\d:]+)?", words):
        raise ValueError(f"{field}: {typed!r} could have the day or the month first. Write it as 2026-01-31.")
    with suppress(ValueError, OverflowError):
        found = _relative(words, local) or _absolute(words, local.date())
        if not isinstance(found, datetime):
            found = datetime.combine(found + timedelta(days=end_of_day), time())
        moment = (found if found.tzinfo else found.replace(tzinfo=zone)).astimezone(UTC)
        if EARLIEST <= moment <= LATEST:
            return moment
    raise ValueError(f"{field}: {typed!r} is not a time. {FORMS}.")


def _relative(words: str, now: datetime) -> date | None:
    if words == "now":
        return now
    if (length := LENGTH.fullmatch(words)) and length[2] in UNITS:
        return now.astimezone(UTC) - timedelta(seconds=float(length[1] or 1) * UNITS[length[2]])
    # A weekday is the last one before today.
    days_back = {name: (now.weekday() - number - 1) % 7 + 1 for number, name in enumerate(WEEKDAYS)}
    days_back |= {name[:3]: back for name, back in days_back.items()} | {"today": 0, "yesterday": 1}
    if (named := DAY_AND_TIME.fullmatch(words)) and named[1] in days_back:
        day = now.date() - timedelta(days=days_back[named[1]])
        return datetime.combine(day, time(int(named[2]), int(named[3]))) if named[2] else day
    return None


def _absolute(words: str, today: date) -> date:
    # In a query string, the + before an offset arrives as a space.
    spelt = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:\d\d)$", r"\1+\2", words.upper().replace("/", "-"))
    for kind in (date, datetime):
        with suppress(ValueError):
            return kind.fromisoformat(spelt)
    if not re.fullmatch(r"(\d\d?\w* [a-z]{3,}|[a-z]{3,} \d\d?\w*)(,? \d{4})?|\d{4}-\d\d?-\d\d?", spelt.lower()):
        raise ValueError(words)
    day = parser.parse(spelt, default=datetime.combine(today, time())).date()
    return day if day <= today or re.search(r"\d{4}", words) else day.replace(year=day.year - 1)
