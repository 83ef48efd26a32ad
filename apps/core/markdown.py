"""Markdown: reading what others wrote in linear time, and quoting it so that it stays text."""

import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

LAZY_LINES = 20

MARKS = re.compile(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])")
# At the start of a line these make a heading, a list or a rule.
OPENERS = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[#+=-]))")


def parser(**options: Any) -> MarkdownIt:
    made = MarkdownIt("commonmark", options)
    made.block.ruler.before("table", "lazy_quotes", _ends_quote, {"alt": ["blockquote"]})
    return made


def _ends_quote(state: StateBlock, line: int, _end: int, in_quote: bool) -> bool:
    """After its first lines, a quote ends at a line without `>`. Otherwise each quote would scan all that follows."""
    if not in_quote:
        state.env["block_start"] = line
    # A table asks the same rules whether it ends.
    return state.parentType == "blockquote" and line - state.env["block_start"] > LAZY_LINES


def fenced(info: str, text: str) -> str:
    """Word for word, in a fence longer than any inside it, so that the text cannot close its own quotation."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{info}\n{text}\n{fence}"


def literal(value: object) -> str:
    """On one line, with nothing that Markdown would act on. An underscore inside a word is harmless."""
    return MARKS.sub(r"\\\g<0>", " ".join(str(value).split()))


def prose(text: str) -> str:
    """A block quotation, which wraps as a fence does not. Text whose layout matters is fenced all the same."""
    lines = text.strip().splitlines()
    if any(line.startswith(("  ", "\t", "```")) for line in lines):
        return fenced("text", text)
    return "\n".join("> " + OPENERS.sub(r"\1\\", literal(line)) if line.strip() else ">" for line in lines)


def verbatim(text: str) -> str:
    """As prose if that changes no character of it."""
    return f"> {text}" if prose(text) == f"> {text}" else fenced("text", text)


def strong(value: object) -> str:
    return f"**{literal(value)}**"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([literal(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
