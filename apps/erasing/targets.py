"""What to look for when an entry or a string is erased, and what must never be."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from apps.erasing.copies import MARK
from apps.hives.vocabulary import Word
from apps.memory.models import Entry
from apps.memory.secrets import credentials, flags

SHORTEST = 6
# An entry shorter than this, such as "Done.", is looked for only in rows that name the entry.
DISTINCTIVE = 16
# The lines of a secret stand apart in a diff.
LONG_LINE = 24
ID_OR_TIME = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d(-[\dT:.Z+-]*)?")


def names(entry: Entry) -> list[str]:
    return [str(entry.id), f"[{entry.label}]"]


def with_lines(text: str) -> list[str]:
    return [text, *(line for line in text.splitlines() if len(line.strip()) >= LONG_LINE and "-----" not in line)]


def secrets_in(entry: Entry) -> list[str]:
    found = [*flags.held_by(entry), *(each for text in strings(entry.data) for each in credentials.find(text))]
    pieces = (piece for credential in found for piece in with_lines(credential.value))
    return erasable([piece for piece in pieces if len(piece) >= SHORTEST])


def erasable(texts: Sequence[str]) -> list[str]:
    return [text for text in texts if not is_the_servers(text)]


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
    elif isinstance(value, str):
        yield value


def is_the_servers(text: str) -> bool:
    """Stored JSON holds such words, and would no longer be read without them."""
    words = [MARK, *(member.value for vocabulary in Word.__subclasses__() for member in vocabulary)]
    return ID_OR_TIME.fullmatch(text) is not None or any(text.lower() in word for word in words)
