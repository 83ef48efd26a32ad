"""Read the boxes of a Markdown checklist."""

import re
from dataclasses import dataclass
from itertools import pairwise
from textwrap import dedent

from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from apps.core.markdown import parser
from hivecenter.text import plain_text

MOST_LINES, DEEPEST = 20_000, 40
# Every box repeats the titles above it. One of this length is too long for an item in any case.
LONGEST_TITLE = 20_000
LONGEST_LABEL = 200
_BOX = r"\[[^\S\n]*+([^\s\d\]]\ufe0f?)?[^\S\n]*+\]"
BOX = re.compile(rf"{_BOX}(?!\()\s*")
# Editors and people also write a box with no space after its bullet, with a printed bullet, or with none.
LOOSE_BOX = re.compile(rf"^([ \t>]*+)(?:[-*+•][ \xa0]?)?(?={_BOX}(?![(:]))", re.MULTILINE)
LOOKS_OPEN = re.compile(r"(?:[\s>#|*+-]|\d++[.)])*+(?:\[\s*+\](?![(:])|☐)\s*+\S")
STRUCK = re.compile(r"~~(?:[^~]|~(?!~))++~~(?:\.| ?[-–—(:].*)?")
LEAD_IN = re.compile(r"(\*\*|__).{1,200}\1:?|.{1,200}:")
# Code, which stays as it is; emphasis, but not `__init__` or `src/**/*.py`; and a link.
MARKUP = re.compile(
    r"(?P<code>`[^`]*+`)|(?<![^\s(\"“])(?:(?P<stars>\*{1,3}+)(?P<starred>[^\s*.,/][^*]*+)(?<![\s/])(?P=stars)"
    r"|(?P<bars>__?+)(?P<underlined>[^\s_]++ [^_]++)(?<!\s)(?P=bars))(?![A-Za-z0-9_])"
    r"|(?<!\w)\[(?P<label>[^\[\]]++)\]\([^()\[\s]*+\)"
)


class TooMuch(ValueError):
    pass


@dataclass(eq=False)
class Box:
    line: int
    # What stands between its brackets.
    mark: str
    first_line: str
    # Its first sentence, as it was written, however that is wrapped.
    words: str
    # From the outermost in.
    headings: tuple[str, ...]
    parent: "Box | None"
    # What groups it below its headings: the line that leads its list in, and the list items above it that are no boxes.
    labels: tuple[str, ...] = ()
    # The lines under it that are not boxes themselves.
    details: str = ""

    @property
    def title(self) -> str:
        return plain(self.words)

    @property
    def ticked(self) -> bool:
        return self.mark in ("x", "X")

    @property
    def odd(self) -> bool:
        """Such as `[~]` or `[/]`, which mean "begun" to some programs and "cancelled" to others."""
        return bool(self.mark) and not self.ticked

    @property
    def struck(self) -> bool:
        return bool(STRUCK.fullmatch(self.words))

    @property
    def ancestors(self) -> list["Box"]:
        return [*self.parent.ancestors, self.parent] if self.parent else []


@dataclass(frozen=True)
class Checklist:
    # In the order of the work: the boxes under a box come before it. Those in code and comments do not count.
    boxes: list[Box]
    # The numbers of the lines that look like an open box, but that Markdown does not read as an item of a list.
    strays: list[int]


def plain(markdown: str) -> str:
    def words(found: re.Match[str]) -> str:
        return found["code"] or plain(found["starred"] or found["underlined"] or found["label"])

    return MARKUP.sub(words, markdown)


def read(markdown: str) -> Checklist:
    text = plain_text(markdown.removeprefix("\ufeff"))
    if text.count("\n") > MOST_LINES:
        raise TooMuch(f"has over {MOST_LINES:,} lines. Import it in parts.")
    text = LOOSE_BOX.sub(r"\1- ", text)
    lines, tokens = text.expandtabs(4).split("\n"), _parser.parse(text)
    boxes: list[Box] = []
    headings: dict[str, str] = {}
    # For each list item that is open: its box or else its first line, and the end of its lines.
    items: list[tuple[Box | str, int]] = []
    lead_in = ""
    unread = dict(enumerate(lines))
    quoted: set[int] = set()
    for index, token in enumerate(tokens):
        first, end = token.map or (0, 0)
        if token.type == "heading_open" and token.level == 0:
            headings = {tag: name for tag, name in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[index + 1].content[:LONGEST_TITLE]
        elif token.type.endswith("list_open") and token.level == 0:
            before = tokens[index - 2].content if index and tokens[index - 1].type == "paragraph_close" else ""
            lead_in = before if LEAD_IN.fullmatch(before) else ""
        elif token.type == "list_item_open":
            parent = next((each for each, _ in reversed(items) if isinstance(each, Box)), None)
            box, length = _box(inside := tokens[index + 1 : index + 3], first, tuple(headings.values()), parent)
            if box:
                box.labels = tuple(each for each in (lead_in, *dict(items)) if each and isinstance(each, str))
            items.append((box or inside[-1].content[:LONGEST_LABEL].partition("\n")[0], end))
            for number in range(first, first + length):
                unread.pop(number, None)
        elif token.type == "list_item_close":
            item, end = items.pop()
            if isinstance(item, Box):
                own = [number for number in range(item.line, end) if number in unread]
                item.details = dedent("\n".join(map(unread.pop, own))).strip()
                boxes += [item] if item.words else []
        elif _is_closed_code_or_comment(token):
            quoted.update(range(first, end))
    strays = [number + 1 for number, line in unread.items() if number not in quoted and LOOKS_OPEN.match(line)]
    return Checklist(boxes, strays)


def _box(inside: list[Token], line: int, headings: tuple[str, ...], parent: Box | None) -> tuple[Box | None, int]:
    """The box that a list item is, if it is one, and how many lines its title takes."""
    opens_with_text = inside[0].type in ("paragraph_open", "heading_open")
    if not (opens_with_text and (found := BOX.match(paragraph := inside[1].content))):
        return None, 0
    lines = [" ".join(each.split()) for each in paragraph[len(found[0].rstrip()) :].split("\n")]
    length = next((count for count, pair in enumerate(pairwise(lines), 1) if _parted(*pair, lines[-1])), len(lines))
    words = " ".join(lines[:length]).strip()[:LONGEST_TITLE]
    return Box(line + 1, found[1] or "", lines[0][:LONGEST_TITLE], words, headings, parent), length


def _parted(line: str, following: str, last: str) -> bool:
    """Whether a new sentence starts on the following line. Nobody wraps a line that is as short as a label."""
    is_label = 0 < len(line) < 30 and last.endswith(".")
    return following[:2].istitle() and following[1:2].islower() and (line.endswith((*".!?:",)) or is_label)


def _is_closed_code_or_comment(token: Token) -> bool:
    """One that is never closed swallows the rest of the file, which its writer did not mean."""
    if token.type == "fence" and token.map:
        return len(token.content.splitlines()) < token.map[1] - token.map[0] - 1
    return token.type == "html_block" and token.content.lstrip().startswith("<!--") and "-->" in token.content


def _within_limits(state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
    """The parser calls this before each block. At its own limit, it would drop what is nested deeper in silence."""
    if state.level > 2 * DEEPEST:
        raise TooMuch(f"line {line + 1} is nested more than {DEEPEST} deep. Move it up.")
    if len(state.tokens) > 7 * MOST_LINES:
        raise TooMuch("has too many lists and quotes. Import it in parts.")
    return False


# What is indented in a checklist is more of the list, and not code.
_parser = parser(maxNesting=3 * DEEPEST).disable(["code", "inline"])
_parser.block.ruler.before("table", "limits", _within_limits)
