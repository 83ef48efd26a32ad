"""Numbers and lengths of time as people type them. What is not understood is left for the schema to refuse."""

import re

from apps.hives.errors import BadInput

FOR_GOOD = "for good"
UNITS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}


def number(text: str) -> str:
    """10,000,000 loses its commas. 1,5 keeps its own, because it may be a decimal one."""
    text = text.removeprefix("$").strip()
    return re.sub("[, ]", "", text) if re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?", text) else text


def seconds(text: str, label: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", text.lower())
    if found is None or found[2] not in UNITS:
        raise BadInput("invalid_input", f"{label}: write one number and a unit, such as 90 s, 30 min, 4 h or 7 d.")
    return float(found[1]) * UNITS[found[2]]
