"""Cron lines: whether one is sound, when it is next due, and what it says in words."""

import calendar
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# Each field as cronsim's errors call it, and what it may hold.
FIELDS = {
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day-of-month": "1 to 31, and a day that the month has",
    "month": "1 to 12, or JAN to DEC",
    "day-of-week": "0 to 7, or SUN to SAT",
}
# The values of each field in their order, and the names that stand for them.
CYCLES = (range(60), range(24), range(1, 32), range(1, 13), range(7))
NAMES: tuple[dict[str, int], ...] = (
    *({}, {}, {}),
    dict(
        zip(
            ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"], CYCLES[3], strict=True
        )
    ),
    dict(zip(["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"], CYCLES[4], strict=True)),
)
WHOLE_NAME = re.compile(rf"\b({'|'.join([*calendar.day_name, *calendar.month_name[1:]])})\b", re.IGNORECASE)
# Editors and chats put these in place of a hyphen.
DASHES = str.maketrans("\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}", "---")
ANY_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)


def normal(typed: str) -> str:
    """The line as cron would take it. Raises a ValueError that names the field at fault."""
    typed = " ".join(typed.split())
    plain = WHOLE_NAME.sub(lambda name: name[0][:3], typed).translate(DASHES)
    if len(plain.split()) > len(FIELDS):
        plain = plain.replace(", ", ",")
    parts = SHORTHANDS.get(f"@{typed.lower().removeprefix('@')}", plain).split()
    line = " ".join(parts)
    if len(parts) != len(FIELDS):
        raise ValueError(
            f"{line!r} has {len(parts)} {'field' if len(parts) == 1 else 'fields'}, and a cron line has 5: minute, "
            "hour, day of the month, month and day of the week. '0 2 * * MON-FRI' is 02:00 on weekdays"
        )
    try:
        first = next(CronSim(_unwrapped(line), ANY_MOMENT), None)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        value = parts[list(FIELDS).index(field)]
        raise ValueError(f"the {field.replace('-', ' ')} {value!r} is not valid; it may be {FIELDS[field]}") from None
    if first is None:
        raise ValueError(f"{line!r} names no day that exists, so it would never be due")
    return line


def without_long_steps(line: str) -> str:
    """Cron takes `*/90` for every hour. Nobody means that, but a stored schedule may hold it."""
    for field, value, cycle in zip(FIELDS, line.split(), CYCLES, strict=True):
        if any(int(step) > len(cycle) for step in re.findall(r"/(\d+)", value)):
            raise ValueError(
                f"the {field.replace('-', ' ')} {value!r} is not valid; cron starts counting again after {len(cycle)}, "
                "so a step cannot be longer"
            )
    return line


def times(line: str, zone: str, after: datetime) -> Iterator[datetime]:
    """In UTC. A time of day that daylight saving skips comes just after the gap, and one that it repeats comes once."""
    moments = (moment.astimezone(UTC) for moment in CronSim(_unwrapped(line), after.astimezone(ZoneInfo(zone))))
    # During a repeated hour, cronsim also offers the rest of that hour's first pass, which is over.
    return (moment for moment in moments if moment > after)


def in_words(line: str) -> str:
    return CronSim(_unwrapped(line), ANY_MOMENT).explain()


def time_in_words(moment: datetime, zone: str, now: datetime) -> str:
    local, today = moment.astimezone(ZoneInfo(zone)), now.astimezone(ZoneInfo(zone)).date()
    year = "" if local.year == today.year else f" {local.year}"
    day = {0: "today", 1: "tomorrow"}.get((local.date() - today).days, f"{local:%A} {local.day} {local:%B}{year}")
    return f"{day} at {local:%H:%M}"


def _unwrapped(line: str) -> str:
    """cronsim refuses a range that passes its field's end, such as SAT-SUN or 22-2, so it gets the values as a list."""
    return " ".join(
        ",".join(_listed(term, cycle, names) for term in field.upper().split(","))
        for field, cycle, names in zip(line.split(), CYCLES, NAMES, strict=True)
    )


def _listed(term: str, cycle: range, names: dict[str, int]) -> str:
    if not (found := re.fullmatch(r"(\w+)-(\w+)(?:/(0*[1-9]\d*))?", term, re.ASCII)):
        return term
    first, last = (int(end) if end.isdigit() else names.get(end, -1) for end in found.group(1, 2))
    is_sunday = cycle is CYCLES[4] and first == 7
    if first <= last or last not in cycle or not (first in cycle or is_sunday):
        return term
    values = [*range(first, cycle.stop), *range(cycle.start, last + 1)]
    return ",".join(map(str, values[:: int(found[3] or 1)]))
