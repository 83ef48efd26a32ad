"""Time zones by their IANA names, in any letter case."""

from difflib import get_close_matches
from functools import cache
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator

from apps.hives.fields import Line


@cache
def _known() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone_named(typed: str) -> str:
    name = typed.lower().replace(" ", "_")
    if name in _known():
        return _known()[name]
    cities = [known for known in _known() if known.endswith(f"/{name}")]
    near = cities or get_close_matches(name, _known(), 1, 0.75)
    hint = f"did you mean {_known()[near[0]]}?" if near else "name one such as Europe/Berlin or UTC"
    raise ValueError(f"{typed!r} is not a time zone; {hint}")


TimeZone = Annotated[Line, AfterValidator(zone_named)]
