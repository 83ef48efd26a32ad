"""Refusals that every adapter can show. `code` is stable, and the rest names the cause and the remedy."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from apps.core.messages import Link, Message, Term, about, label

MOST_FAULTS = 5
FIELD_FIRST = re.compile(r"([a-z_]+(?:\.\w+)*): (.*)", re.DOTALL)

WHOLE_NUMBER = "write a whole number, such as 20 or 1,000"
NUMBER = "write a number, such as 2.50 or 1,000"
ADDRESS = "write a web address, such as https://example.com/path"
# A program gets these for some types of fault, and pydantic's own text for the rest. A person gets only `WORDS`.
API_WORDS = {
    "extra_forbidden": "unknown field; remove it",
    "missing": "required",
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
    "timezone_aware": "has no time zone; write it as 2026-01-31T09:00:00Z",
}
WORDS = {
    "missing": "must be filled in",
    "string_type": "must be filled in, with text",
    "string_too_short": "write at least {min_length:,} character(s)",
    "string_too_long": "write at most {max_length:,} characters",
    "string_pattern_mismatch": "this holds a character that it may not, or starts with one",
    "too_short": "choose or name at least {min_length:,}",
    "too_long": "choose or name at most {max_length:,}",
    "greater_than": "must be more than {gt:,}",
    "greater_than_equal": "must be at least {ge:,}",
    "less_than": "must be less than {lt:,}",
    "less_than_equal": "must be at most {le:,}",
    "enum": "choose one of {expected}",
    "literal_error": "choose one of {expected}",
    "bool_parsing": "choose yes or no",
    "json_invalid": 'write valid JSON, such as {{"port": 6432}}',
    "extra_forbidden": "there is no such field. Remove it, or reload the page",
    "timezone_aware": "add a time zone, as in 2026-01-31T09:00:00Z",
    "list_type": "write a list",
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), 'write a JSON object, such as {{"a": 1}}'),
    **dict.fromkeys(("datetime_parsing", "datetime_from_date_parsing"), "write a time, such as 2026-01-31T09:00:00Z"),
    **dict.fromkeys(("int_parsing", "int_parsing_size", "int_from_float", "int_type"), WHOLE_NUMBER),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number", "decimal_parsing"), NUMBER),
    **dict.fromkeys(("url_parsing", "url_scheme", "url_type"), ADDRESS),
}


class Refusal(Exception):
    """`detail` is for programs, and `message` for pages and for whatever is stored.

    A first part that is written as "field: words" is short for `about("field", "words")`.
    """

    status: int

    def __init__(self, code: str, first: str | Term, *rest: str | Term | Link, retry_after: int | None = None) -> None:
        if type(first) is str and (found := FIELD_FIRST.fullmatch(first)):
            first = about(*found.groups())
        self.message = Message(first, *rest)
        self.detail = self.message.api
        super().__init__(self.detail)
        self.code = code
        self.retry_after = retry_after

    @property
    def headers(self) -> dict[str, str]:
        """What HTTP asks for beside this status."""
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        return headers if self.retry_after is None else headers | {"Retry-After": str(self.retry_after)}

    def at(self, place: str) -> "Refusal":
        """The same refusal, naming the part of a batch that caused it."""
        return type(self)(self.code, f"{place}: ", self.message, retry_after=self.retry_after)


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class HiveGone(NotFound):
    """The hive was deleted while a change waited for its lock."""


class Conflict(Refusal):
    status = 409


class BadCursor(Refusal):
    status = 410


class TooLarge(Refusal):
    status = 413


class BadInput(Refusal):
    status = 422


class TooMany(Refusal):
    status = 429


class ServerError(Refusal):
    status = 500


class Unavailable(Refusal):
    status = 503


def from_validation(errors: Iterable[Mapping[str, Any]]) -> Refusal:
    """One refusal for pydantic's list of faults, naming each field."""
    errors = list(errors)
    lines: list[str | Term] = []
    for error in errors[:MOST_FAULTS]:
        lines += [Term(" ", "\n"), _sentence(error)]
    detail = Message(*lines[1:])
    kinds = {error["type"] for error in errors}
    if "too_large" in kinds:
        return TooLarge("too_large", detail)
    return BadInput("unknown_field" if "extra_forbidden" in kinds else "invalid_input", detail)


def cause_of(error: Mapping[str, Any]) -> Message:
    """What is wrong, in one of pydantic's faults."""
    context = error.get("ctx", {})
    if error["type"] in ("value_error", "too_large"):  # One of our own validators wrote this.
        return Message(str(context.get("error", error["msg"])))
    limits = {name: _tidy(value) for name, value in context.items()}
    words = WORDS.get(error["type"], "this cannot be read").format_map(limits)
    words = words.replace("(s)", "" if limits.get("min_length") == 1 else "s")
    return Message(Term(API_WORDS.get(error["type"], error["msg"].rstrip(".")), words))


def _sentence(error: Mapping[str, Any]) -> Message:
    cause, path = cause_of(error), [str(part)[:60] for part in error["loc"]]
    said = Message(cause, "" if cause.endswith((".", "?")) else ".")
    # The place of a fault in a union or a key also names a Python type.
    own = [part for part in path if "[" not in part and part not in ("str", "int", "float", "bool")]
    if not own:
        return Message(Term("body: "), said)
    # The name of an unknown field is the sender's own word.
    words = f"“{path[-1]}”" if error["type"] == "extra_forbidden" else label(*own)
    return Message(Term(f"{'.'.join(path)}: ", f"{words}: ", ".".join(own)), said)


def _tidy(limit: object) -> object:
    return int(limit) if isinstance(limit, float) and limit.is_integer() else limit
