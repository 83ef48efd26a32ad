"""What a schema refuses, in people's words. Each line starts with a field's name, and the page shows it there."""

from collections.abc import Collection

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from apps.hives import errors

WHOLE_NUMBER = "write a whole number, such as 20 or 1,000"
NUMBER = "write a number, such as 2.50 or 1,000"
ADDRESS = "write a web address, such as https://example.com/path"
WORDS = {
    "missing": "fill this in",
    "string_type": "fill this in",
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
    "extra_forbidden": "this form has no such field. Reload the page",
    **dict.fromkeys(("int_parsing", "int_parsing_size", "int_from_float", "int_type"), WHOLE_NUMBER),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number", "decimal_parsing"), NUMBER),
    **dict.fromkeys(("url_parsing", "url_scheme", "url_type"), ADDRESS),
}


def in_plain_words(error: ValidationError, posted: Collection[str]) -> errors.Refusal:
    lines: dict[str, str] = {}
    for fault in error.errors():
        name = _field(fault, posted)
        lines.setdefault(name, f"{name}: {_words(fault)}." if name else f"{_words(fault)}.")
    refusal = errors.from_validation(error.errors())
    return type(refusal)(refusal.code, "\n".join(lines.values()))


def _field(fault: ErrorDetails, posted: Collection[str]) -> str:
    """A form is flat where its schema is nested, so the field is the whole path or one of its parts."""
    path = [part[:60] for part in fault["loc"] if isinstance(part, str)]
    return next((name for name in (".".join(path), *reversed(path)) if name in posted), path[-1] if path else "")


def _words(fault: ErrorDetails) -> str:
    if fault["type"] not in WORDS:
        return fault["msg"].removeprefix("Value error, ").replace("Input should", "this should").rstrip(".")
    limits = {name: _tidy(value) for name, value in fault.get("ctx", {}).items()}
    return WORDS[fault["type"]].format_map(limits).replace("(s)", "" if limits.get("min_length") == 1 else "s")


def _tidy(limit: object) -> object:
    return int(limit) if isinstance(limit, float) and limit.is_integer() else limit
