"""Write JSON a row at a time, one row a line, so that `zgrep` and `diff` work on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

# How many to fetch at a time. Few, because one may hold megabytes.
ROWS_AT_ONCE = 50


@dataclass(frozen=True)
class Members:
    """An object with too many members to hold at once."""

    pairs: Iterator[tuple[str, Any]]


def pieces(value: Any) -> Iterator[bytes]:
    """An iterator stands for a list that is too long to hold at once."""
    if isinstance(value, Members):
        yield b"{"
        for place, (name, member) in enumerate(value.pairs):
            yield _separator(place) + to_json(name) + b": "
            yield from pieces(member)
        yield b"\n}"
    elif isinstance(value, Iterator):
        yield b"["
        for place, row in enumerate(value):
            yield _separator(place) + to_json(row)
        yield b"\n]"
    else:
        yield to_json(value)


def members(**values: Any) -> Members:
    return Members(iter(values.items()))


def _separator(place: int) -> bytes:
    return b",\n" if place else b"\n"
