"""Find a text as the server copies it: whole, on one line, escaped, in a diff, cut short, or in pieces."""

import html
import json
import re
from collections.abc import Iterable, Iterator, Sequence

MARK = "[erased]"
# A copy is looked for by this many of its first characters. One that was cut shorter than that is left.
PROBE = 12
# A briefing cuts an entry's data at the end of a line, with no ellipsis. Such a copy must be at least this long.
UNMARKED = 24
# The last two are the first and, backwards, the last characters of the line that stands for a long output's middle.
ELLIPSES = ("…", "\\u2026", "\n[…", "\n]…")
# What a webhook's message escapes for Discord.
MARKDOWN = re.compile(r"[\\*_~`|\[\]<]")
MOST_BEGUN = 50

Span = tuple[int, int]


def forms(text: str) -> set[str]:
    lines = text.strip().replace("\r\n", "\n")
    plain = {text.strip(), lines, " ".join(text.split()), *(lines.replace("\n", f"\n{sign}") for sign in "+- ")}
    plain |= {form for each in plain for form in (html.escape(each, quote=False), MARKDOWN.sub(r"\\\g<0>", each))}
    return plain | {json.dumps(each, ensure_ascii=escaped)[1:-1] for each in plain for escaped in (True, False)}


class Copies:
    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts = set(texts)
        self.forms = set[str]().union(*map(forms, self.texts)) - {""}
        # A tag is stored in lower case.
        self.tags = {text.strip().lower() for text in self.texts} - {""}

    @property
    def probes(self) -> set[str]:
        """A column with a copy holds one of these, as text or as JSON."""
        starts = {form[:PROBE] for form in self.forms | self.tags} | {text.strip()[-PROBE:] for text in self.texts}
        return starts | {json.dumps(start, ensure_ascii=escaped)[1:-1] for start in starts for escaped in (True, False)}

    def spans(self, text: str, name: str = "") -> list[Span]:
        """`name` is the column or JSON member that holds the text."""
        if name == "tags" and text in self.tags:
            return [(0, len(text))]
        return merged(span for form in self.forms for find in (_whole, _cut_short, _rest) for span in find(text, form))

    @property
    def piece_probes(self) -> set[str]:
        """Pieces that hold a copy give one of these when they are joined and their white space is taken out."""
        return {end for form in map(_squeezed, self.forms) for end in (form[:PROBE], form[-PROBE:])}

    def in_pieces(self, pieces: Sequence[str]) -> Iterator[tuple[int, Span]]:
        """The parts of the copies that go on from the end of one piece at the start of a later one, by piece.

        White space is not compared, since it is lost at a cut. Pieces of something else may stand in between.
        """
        squeezed = list(map(_squeezed, pieces))
        for form in set(map(_squeezed, self.forms)):
            for index, start, end in _across(squeezed, form):
                places = [at for at, character in enumerate(pieces[index]) if not character.isspace()]
                yield index, (places[start], places[end - 1] + 1)


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def without(text: str, spans: Iterable[Span], mark: str = MARK) -> str:
    kept, done = [], 0
    for start, end in spans:
        kept += [text[done:start], mark]
        done = end
    return "".join([*kept, text[done:]])


def _whole(text: str, form: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(form, end)) >= 0:
        yield start, (end := start + len(form))


def _cut_short(text: str, form: str) -> Iterator[Span]:
    end = 0
    while len(form) > PROBE and (start := text.find(form[:PROBE], end)) >= 0:
        end, limit = start + PROBE, min(len(text), start + len(form))
        while end < limit and text[end] == form[end - start]:
            end += 1
        # A word that is cut in two was not written that way.
        mid_word = end - start < len(form) and form[end - start - 1 : end - start + 1].isalnum()
        if text.startswith(ELLIPSES, end) or (end - start >= UNMARKED and mid_word and text[end : end + 1] in "\n"):
            yield start, end


def _rest(text: str, form: str) -> Iterator[Span]:
    """A copy that has lost its start is one that was cut short, read backwards."""
    if form[-PROBE:] in text:
        yield from ((len(text) - end, len(text) - start) for start, end in _cut_short(text[::-1], form[::-1]))


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _across(pieces: Sequence[str], form: str) -> Iterator[tuple[int, int, int]]:
    """Each part of a copy, as its piece's index, its start and its end."""
    # The copies that have begun, by how much of the form they have matched, with their parts so far.
    begun: dict[int, list[tuple[int, int, int]]] = {}
    for index, piece in enumerate(pieces):
        for done, parts in list(begun.items()) if piece else ():
            if form.startswith(part := piece[: len(form) - done], done):
                if done + len(part) == len(form):
                    begun = {at: each for at, each in begun.items() if each[0] != parts[0]}
                    yield from (*parts, (index, 0, len(part)))
                else:
                    begun[done + len(part)] = [*parts, (index, 0, len(part))]
        start = max(0, len(piece) - len(form) + 1) - 1
        while (start := piece.find(form[0], start + 1)) >= 0:
            if form.startswith(piece[start:]):
                begun[len(piece) - start] = [(index, start, len(piece))]
        # Only a text that repeats itself begins more often, and its longest beginnings are those that matter.
        begun = dict(sorted(begun.items())[-MOST_BEGUN:])
