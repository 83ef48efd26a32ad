"""Field types that every input schema is built from, with the limits that they enforce."""

import json
import math
import re
from collections.abc import Callable, Sized
from contextvars import ContextVar
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, ClassVar, Self, TypeVar
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints
from pydantic_core import PydanticCustomError

from hivecenter.durations import DAY
from hivecenter.text import composed, is_invisible, is_name, is_one_line

MAX_CONTENT = 16_000
MAX_JSON_BYTES = 2**20
MAX_JSON_DEPTH = 64
TEN_YEARS = 3653 * DAY
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

Item = TypeVar("Item")


# While a call is served, this takes a field's name and value, and returns the value with its credentials masked.
screen: ContextVar[Callable[[str, Any], Any] | None] = ContextVar("screen", default=None)


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    # Credentials are masked in every field but these, as `apps/hives/secrets.py` describes.
    verbatim: ClassVar[tuple[str, ...]] = ()

    def model_post_init(self, context: Any) -> None:
        if mask := screen.get():
            values = vars(self)
            for name in self.model_fields_set.difference(self.verbatim):
                if isinstance(values[name], str | list | dict):
                    values[name] = mask(name, values[name])


class Output(BaseModel):
    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)

    @classmethod
    def from_row(cls, row: object, /, **given: Any) -> Self:
        """A field that is not given is the row's attribute of that name, or else the field's default."""
        copied = {name: getattr(row, name) for name in cls.model_fields if name not in given and hasattr(row, name)}
        return cls.model_validate(copied | given)


def storable(text: Any) -> Any:
    if isinstance(text, str) and (found := UNSTORABLE.search(text)):
        what = "a NUL character" if found[0] == "\x00" else "a lone surrogate"
        raise ValueError(f"contains {what} (U+{ord(found[0]):04X}) at position {found.start()}; remove it")
    return text


def at_most(limit: int, unit: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if isinstance(value, Sized) and len(value) > limit:
            raise PydanticCustomError("too_large", f"has {len(value):,} {unit}, and the limit is {limit:,}")
        return value

    return check


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _one_line(text: str) -> str:
    if not is_one_line(text):
        raise ValueError("must be one line, without control characters")
    if is_invisible(text):
        raise ValueError("must not be blank")
    return text


def _json(value: Any) -> Any:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        deeper: list[Any] = []
        nested = False
        for item in level:
            if isinstance(item, dict | list):
                nested = True
                deeper += [*item, *item.values()] if isinstance(item, dict) else item
            elif isinstance(item, float) and not math.isfinite(item):
                raise ValueError("contains a number that is not finite")
            else:
                storable(item)
        if not nested:
            return value
        level = deeper
    raise ValueError(f"is nested more than {MAX_JSON_DEPTH} deep")


def _json_size(value: Any) -> Any:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    at_most(MAX_JSON_BYTES, "bytes of JSON")(text.encode(errors="replace"))
    return value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _distinct(items: list[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError("may hold only letters, digits, '_', '-', '.' and '@', and must start with a letter or digit")
    return text


Prose = Annotated[str, BeforeValidator(storable), BeforeValidator(at_most(MAX_CONTENT, "characters"))]
# A server that holds its model to the schema then cannot produce an empty text.
Content = Annotated[Prose, AfterValidator(_not_blank), Field(json_schema_extra={"minLength": 1})]
Line = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    BeforeValidator(storable),
    AfterValidator(composed),
    AfterValidator(_one_line),
]
Label = Annotated[Line, AfterValidator(str.lower), AfterValidator(composed)]
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=64),
    BeforeValidator(storable),
    AfterValidator(composed),
    AfterValidator(_name),
]
Json = Annotated[Any, AfterValidator(_json_size), AfterValidator(_json)]
Count = Annotated[int, Field(ge=0, le=10**12), BeforeValidator(_not_boolean)]
Positive = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(_not_boolean)]
Amount = Annotated[float, Field(ge=0, le=10**9), BeforeValidator(_not_boolean)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_boolean)]
Seconds = Annotated[float, Field(gt=0, le=TEN_YEARS), BeforeValidator(_not_boolean)]
# A list without repeats. A lone string stands for a list of one.
Several = Annotated[list[Item], Field(max_length=500), BeforeValidator(_listed), AfterValidator(_distinct)]


@cache
def _known() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone_named(typed: str) -> str:
    name = typed.lower().replace(" ", "_")
    if name in _known():
        return _known()[name]
    # Only the name of a place is guessed at. What looks like CEST or GMT-5 is hours off: EST, or Etc/GMT-5 at UTC+5.
    places = [known for known in _known() if "/" in known and not known.startswith("etc/")]
    near = [place for place in places if place.endswith(f"/{name}")] or get_close_matches(name, places, 1, 0.75)
    hint = f"did you mean {_known()[near[0]]}?" if near else "name one such as Europe/Berlin or UTC"
    raise ValueError(f"{typed!r} is not a time zone; {hint}")


TimeZone = Annotated[Line, AfterValidator(zone_named)]
