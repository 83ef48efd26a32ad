"""Fit recall's reply into a size."""

import json
from typing import Any

from apps.memory.schemas import Hit, Recalled

# A result is worth its place with this much of its text.
LEAST = 300


def fit(reply: Recalled, budget: int) -> None:
    """The first results stay, and share the room. The very first is given whatever the size, with its text cut."""
    hits, reply.items = reply.items, []
    bare = [_size(hit.model_copy(update={"content": "", "data": None}).model_dump(mode="json")) + 2 for hit in hits]
    wanted = [_size(hit.content) + (0 if hit.data is None else _size(hit.data)) for hit in hits]
    room, count = budget - _size(reply.model_dump(mode="json")) - 3, 0
    least = [size + min(want, LEAST) for size, want in zip(bare, wanted, strict=True)]
    while count < len(hits) and sum(least[: count + 1]) <= room:
        count += 1
    # An older entry does not stay without the later one.
    while count > 1 and any(hit.id in kept.newer for kept in hits[:count] for hit in hits[count:]):
        count -= 1
    count = max(count, min(1, len(hits)))
    room -= sum(bare[:count])
    for done, place in enumerate(sorted(range(count), key=lambda place: wanted[place])):
        share = max(room // (count - done), min(budget, LEAST) // 4)
        if wanted[place] > share:
            _cut(hits[place], share)
        room -= min(wanted[place], share)
    reply.items, reply.omitted = hits[:count], len(hits) - count


def _cut(hit: Hit, size: int) -> None:
    hit.truncated, hit.data = True, None
    if _size(hit.content) > size:
        text = hit.content[:size]
        while (excess := _size(text) + 1 - size) > 0:
            text = text[: -max(1, excess // 6)]
        hit.content = text + "…"


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))
