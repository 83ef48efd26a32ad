"""Cut a long note into passages, since one vector speaks only for the start of a text."""

import re

from more_itertools import constrained_batches, sliced

LONG = 500
SHORTEST, LONGEST, MOST = 80, 600, 64
BREAK = re.compile(r"(?<=[.!?])\s+|\n+|(?<=[。！？])")


def of(text: str) -> list[str]:
    """A sentence each, or as many as keep their number within the limit. A short text has none."""
    if len(text) <= LONG:
        return []
    sentences = [piece for part in BREAK.split(text) for piece in sliced(part.strip(), LONGEST)]
    size = SHORTEST
    while len(found := list(constrained_batches(sentences, size, strict=False))) > MOST:
        size *= 2
    return list(dict.fromkeys(" ".join(passage) for passage in found))
