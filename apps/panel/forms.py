"""What a person typed into a form: what they changed, and how it reads."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any, TypeVar

from django.http import QueryDict
from pydantic import BaseModel, TypeAdapter, ValidationError

from apps.core.errors import BadInput, Conflict
from apps.core.messages import about
from hivecenter.durations import UNITS
from hivecenter.text import clip

# With each form, the page sends the values that it first showed in this field.
SHOWN = "_shown"
# None stands for a field whose conflict the person has been told of, and has chosen to save all the same.
_shown_values = TypeAdapter(dict[str, list[str] | None])

# A text field or a choice, the ticked boxes of a group, or a box on its own.
Value = str | Sequence[str] | bool

Schema = TypeVar("Schema", bound=BaseModel)

FOR_GOOD = "for good"
LABEL_LISTS = ("after", "cites")
LIST_MARKER = re.compile(r"^(?:[-*•]|\d{1,2}[.)]) +")
NOT_A_NUMBER = ("int_parsing", "float_parsing", "decimal_parsing")
MULTIPLES = {"k": 3, "m": 6}


def changed(form: QueryDict, current: Mapping[str, Value]) -> dict[str, Any]:
    """The fields that the person changed, blank ones too. `current` is what the form would show if it were opened now.

    If someone else has changed one of the same fields to something different, nothing is returned: that is a conflict.
    """
    shown = first_shown(form)
    edits: dict[str, Any] = {}
    conflicts: list[str] = []
    for name, value in current.items():
        if name not in form and name not in shown:
            continue
        now, wanted, first = _plain(value), _read(form.getlist(name), like=value), shown.get(name)
        before = now if first is None else _read(first, like=value)
        if wanted in (before, now):
            continue
        if before != now:
            said = f"someone changed this to {_quoted(now)} meanwhile. Save again to replace that."
            conflicts += ["\n", about(name, said)]
        edits[name] = wanted
    if conflicts:
        raise Conflict("edit_conflict", *conflicts[1:])
    return edits


def first_shown(form: QueryDict) -> dict[str, list[str] | None]:
    return _shown_values.validate_json(form.get(SHOWN, "{}"))


def read(schema: type[Schema], fields: Mapping[str, Any]) -> Schema:
    """Validate a form. Wherever the schema wants a number, the text is read as `number` reads it."""
    try:
        return _beyond_doubt(schema.model_validate(fields), fields)
    except ValidationError as error:
        places = {fault["loc"] for fault in error.errors() if fault["type"] in NOT_A_NUMBER}
    cleaned: Any = deepcopy(dict(fields))
    for *parents, name in places:
        with suppress(LookupError, TypeError):  # The place of a fault in a union also names the member.
            within = reduce(getitem, parents, cleaned)
            within[name] = number(within[name])
    return _beyond_doubt(schema.model_validate(cleaned), fields)


def _beyond_doubt(valid: Any, typed: Mapping[str, Any]) -> Any:
    """Validation takes 500.000 for 500, so whatever became a number is put to `number` too."""
    for name, value in dict(valid).items():
        if isinstance(given := typed.get(name), Mapping) and isinstance(value, BaseModel | dict):
            _beyond_doubt(value, given)
        elif isinstance(given, str) and isinstance(value, int | float | Decimal):
            number(given)
    return valid


def several(name: str, text: str) -> list[str]:
    """Options are phrases, so each has a line of its own. Commas part the rest, and spaces part labels too."""
    if name in LABEL_LISTS:
        return text.replace(",", " ").split()
    parts = [part.strip() for part in text.split("\n" if name == "options" else ",") if part.strip()]
    bare = [LIST_MARKER.sub("", part) for part in parts]
    return bare if name == "options" and all(map(LIST_MARKER.match, parts)) else parts


def address(text: str) -> str:
    """Without a scheme, a machine nearby gets http:// and any other gets https://."""
    text = text.strip()
    if not text or "://" in text:
        return text
    nearby = r"([^./:]+|[\d.]+|\[.*\]|[^/:]+\.(local|internal|lan))(:\d+)?(/.*)?|[^/]+:(?!443\b)\d+(/.*)?"
    return f"http://{text}" if re.fullmatch(nearby, text, re.IGNORECASE) else f"https://{text}"


def number(text: str) -> str:
    """10,000,000 loses its commas. 1,5 keeps its own, because it may be a decimal one."""
    text = re.sub(r"(?i)^(\$|usd|us\$)|(\$|usd)$", "", text.strip()).strip()
    if doubtful := re.fullmatch(r"([1-9]\d{0,2})\.000", text):
        raise BadInput("invalid_input", f"{text} may mean {doubtful[1]} or {doubtful[1]}000. Write one of those.")
    if short := re.fullmatch(r"(\d{1,12}(?:\.\d{1,3})?) ?([kKM])", text):
        return str(int(Decimal(short[1]).scaleb(MULTIPLES[short[2].lower()])))
    return re.sub(r"[,\s]", "", text) if re.fullmatch(r"[1-9]\d{0,2}([,\s]\d{3})+(\.\d+)?", text) else text


def seconds(text: str, label: str) -> float:
    """Several lengths add up, as in 1h 30m, if each has its unit."""
    words = re.findall(r"[a-z]+|[^a-z\s]+", text.lower())
    amounts, units = [number(each) for each in words[::2]], words[1::2] or ["s"]
    are_numbers = all(re.fullmatch(r"\d{1,12}(\.\d{1,9})?|\.\d{1,9}", amount) for amount in amounts)
    if not (are_numbers and len(amounts) == len(units) and UNITS.keys() >= set(units)):
        raise BadInput("invalid_input", f"{label}: write a number and a unit, such as 90 s, 30 min, 4 h or 7 d.")
    return sum(float(amount) * UNITS[unit] for amount, unit in zip(amounts, units, strict=True))


def _read(posted: list[str], like: Value) -> Value:
    if isinstance(like, bool):
        return bool(posted)
    return _plain("".join(posted[-1:]) if isinstance(like, str) else posted)


def _plain(value: Value) -> Value:
    if isinstance(value, bool):
        return value
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else sorted(value)


def _quoted(value: Value) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"“{clip(value if isinstance(value, str) else ', '.join(value), 400)}”" if value else "nothing"
