"""Find a text as the server copies it: whole, on one line, escaped, or cut short."""

import html
import json
import re
from collections.abc import Iterable
from typing import Any

from more_itertools import longest_common_prefix

MARK = "[erased]"
# A copy is looked for by so many of its first characters. One that was cut shorter than that is left.
PROBE = 12
# How much of a text a prompt's JSON is cut to, without a mark.
UNMARKED = 24
CUT = "…"
# What a webhook's message escapes for Discord.
MARKDOWN = re.compile(r"[\\*_~`|\[\]<]")
# The server's own names for the members of JSON. Any other name, such as an option in a tally, is somebody's text.
FIELD = re.compile(r"[a-z_]+")


def forms(text: str) -> set[str]:
    plain = {text.strip(), " ".join(text.split()), text.strip().replace("\r\n", "\n")}
    plain |= {form for each in plain for form in (html.escape(each, quote=False), MARKDOWN.sub(r"\\\g<0>", each))}
    return plain | {json.dumps(each, ensure_ascii=escaped)[1:-1] for each in plain for escaped in (True, False)}


class Copies:
    """`texts` are also removed where they were cut short. Of `pieces`, any long enough start is."""

    def __init__(self, texts: Iterable[str], pieces: Iterable[str] = ()) -> None:
        self.pieces = {form for piece in pieces for form in forms(piece) | {piece.strip().lower()}}
        self.forms = sorted(self.pieces.union(*map(forms, texts)) - {""}, key=len, reverse=True)

    @property
    def probes(self) -> list[str]:
        """What a column with a copy holds, as text or as JSON."""
        starts = {form[:PROBE] for form in self.forms}
        return sorted(starts | {json.dumps(start, ensure_ascii=False)[1:-1] for start in starts})

    def remove(self, value: Any, *, names_too: bool = False, mark: str = MARK) -> Any:
        if isinstance(value, dict):
            return {
                self.remove(name) if names_too or not FIELD.fullmatch(name) else name: self.remove(
                    item, names_too=names_too
                )
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.remove(item, names_too=names_too) for item in value]
        if names_too and isinstance(value, int | float) and str(value) in self.forms:
            return MARK
        if not isinstance(value, str):
            return value
        # Whole copies first, so that a cut one of another form does not split them.
        for form in self.forms:
            value = value.replace(form, mark)
        for form in self.forms:
            value = self._without_cut(value, form, mark) if len(form) > PROBE else value
        return value

    def _without_cut(self, text: str, form: str, mark: str) -> str:
        kept, done = [], 0
        start = text.find(form[:PROBE])
        while start >= 0:
            end = start + sum(1 for _ in longest_common_prefix([form, text[start : start + len(form)]]))
            after = text[end : end + 6]
            ends_there = form in self.pieces and end - start >= UNMARKED and not after[:1].isalnum()
            if ends_there or after.startswith((CUT, "\\u2026")):
                kept += [text[done:start], mark]
                done = end
            start = text.find(form[:PROBE], end)
        return "".join([*kept, text[done:]])
