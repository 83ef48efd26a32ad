"""Excerpts of a diff, to show beside findings."""

import re
from dataclasses import dataclass

from unidiff import PatchSet, UnidiffParseError

from apps.runs.review.diffs import unquoted

CONTEXT_LINES = 3


@dataclass(frozen=True)
class DiffLine:
    number: int | None
    sign: str
    text: str


class Patch:
    """A diff for display. One that cannot be parsed shows no excerpts."""

    def __init__(self, diff: str) -> None:
        try:
            files = list(PatchSet(diff.replace("\r\n", "\n")))
        except (UnidiffParseError, UnboundLocalError, AttributeError):
            files = []
        self.lines = {
            re.sub("^[abciw]/", "", unquoted(file.source_file if file.is_removed_file else file.target_file)): [
                DiffLine(line.target_line_no, line.line_type, line.value.rstrip("\n"))
                for hunk in file
                for line in hunk
                if line.line_type in "+- "
            ]
            for file in files
        }
        self.added = sum(file.added for file in files)
        self.removed = sum(file.removed for file in files)

    def around(self, path: str | None, number: int | None) -> list[DiffLine]:
        lines = self.lines.get(path or "") or self.lines.get((path or "").split("/", 1)[-1], [])
        index = next((index for index, line in enumerate(lines) if number and line.number == number), None)
        return [] if index is None else lines[max(0, index - CONTEXT_LINES) : index + CONTEXT_LINES]
