"""Fit a briefing's sections into a size budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hivecenter.text import clip

SHORTEST_TEXT, LONGEST_TEXT = 60, 1200
# The first section, the pins, shortens its lines to stay within this share, so that the others get a turn.
FIRST_SHARE = 0.7
FOOTER_ROOM = 60


@dataclass(frozen=True)
class Item:
    lead: str
    text: str
    entry: Any = None


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Item]
    width: int = LONGEST_TEXT
    # How much it may take of the room that is left.
    share: float = 1
    # Its items are shown whole or not at all.
    whole: bool = False


@dataclass
class Layout:
    lines: list[str] = field(default_factory=list)
    entries: list[Any] = field(default_factory=list)
    # The titles of the sections that did not fit whole, and how many of their items were no entries.
    cut: list[str] = field(default_factory=list)
    other_items_cut: int = 0


def fit(sections: Sequence[Section], budget: int) -> Layout:
    """Earlier sections go first, and an entry appears once."""
    layout, room = Layout(), budget - FOOTER_ROOM
    for index, section in enumerate(sections):
        items = [item for item in section.items if item.entry is None or item.entry not in layout.entries]
        heading = [f"## {section.title}"]
        width = _width(items, room * FIRST_SHARE - len(heading[0])) if index == 0 else section.width
        kept = int(room * (1 - section.share))
        for position, item in enumerate(items):
            overhead = sum(len(line) + 1 for line in heading) + len(item.lead) + 4
            limit = len(item.text) if section.whole else min(width, room - kept - overhead)
            text = clip(item.text, max(SHORTEST_TEXT, limit))
            if overhead + len(text) > room - kept:
                layout.cut += [section.title] * (section.title not in layout.cut)
                if section.whole:  # A shorter one may still fit.
                    continue
                layout.other_items_cut += sum(item.entry is None for item in items[position:])
                break
            layout.lines += [*heading, f"- {item.lead} {text}"]
            layout.entries += [item.entry] if item.entry else []
            room -= overhead + len(text)
            heading = []
    return layout


def finish(layout: Layout, omitted: int, budget: int) -> str:
    body = "\n".join(layout.lines)
    if not omitted:
        return body or "Nothing is known in this hive yet."
    count = f"Left out: {omitted} more"
    naming = [
        f"{count}, among them some of: {', '.join(layout.cut)}. Recall finds them.",
        *(f"{count}, among them some of: {title}." for title in layout.cut[:1]),
    ]
    fitting = (line for line in naming if layout.cut and len(body) + len(line) < budget)
    return f"{body}\n{next(fitting, f'{count}. Recall finds them.')}".lstrip()


def _width(items: Sequence[Item], room: float) -> int:
    """The longest text with which all these items fit."""
    room -= sum(len(item.lead) + 4 for item in items)
    lengths = sorted(len(item.text) for item in items)
    for index, length in enumerate(lengths):
        if length > (share := room / (len(lengths) - index)):
            return int(share)
        room -= length
    return max(lengths, default=0)
