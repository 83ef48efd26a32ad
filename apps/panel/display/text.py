"""What people and agents wrote, with every character that they stored and a way to all of it."""

import json
from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it.rules_inline import StateInline, emphasis

from apps.core.markdown import parser
from hivecenter.text import clip

MOST_LINES_FOLDED = 8


def as_stored(text: str) -> SafeString:
    return format_html('<span class="stored">{}</span>', text)


def excerpt(text: str, limit: int) -> str:
    """The start of a text on one line, with its paragraphs kept apart."""
    return clip(" · ".join(paragraph for paragraph in text.split("\n\n") if paragraph.strip()), limit)


def folded(text: str, limit: int) -> SafeString:
    """A long text shows its start, and the whole of it on a click. This is a block, so it cannot stand in a <p>."""
    start = "\n".join(text[:limit].split("\n")[:MOST_LINES_FOLDED])
    if start.rstrip() == text.rstrip():
        return as_stored(text)
    return format_html(
        '<details class="folded"><summary><span class="stored">{}… </span>'
        '<span class="link">Show all {} characters</span><span class="link">Show less</span></summary>{}</details>',
        start.rstrip(),
        f"{len(text):,}",
        as_stored(text),
    )


def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _stars_around_words(state: StateInline, silent: bool) -> bool:
    """Emphasis that leaves `__init__`, `2*3*4` and `src/*.py` alone."""
    start, known = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
    for delimiter in state.delimiters[known:]:
        delimiter.open &= (before.isspace() or before in '("“') and (after.isalnum() or after in '`["“')
        delimiter.close &= not after.isalnum() and before != "/"
    return True


# Escapes and entities are off because they would eat the backslashes of a path, and turn `&amp;` into `&`.
_markdown = parser(html=False, breaks=True).enable("table")
_markdown.disable(["image", "heading", "lheading", "hr", "reference", "escape", "entity"])
_markdown.inline.ruler.at("emphasis", _stars_around_words)


def markdown(text: str) -> SafeString:
    """For a model's prose. Raw HTML and images are off, and `hx-disable` keeps htmx away from whatever is left."""
    return format_html('<div class="markdown" hx-disable>{}</div>', mark_safe(_markdown.render(text)))
