"""A diff as files of numbered lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from more_itertools import strip

from apps.runs.review import diffs
from apps.runs.review.diffs import FileDiff

CONTEXT_LINES = 3
HUNK = "@"
MODE = re.compile(r"^new mode (\d+)", re.MULTILINE)


@dataclass(frozen=True)
class DiffLine:
    # In the new version of the file.
    number: int | None
    # +, -, a space, or @ for a hunk's header and for git's remarks.
    sign: str
    text: str
    old_number: int | None = None


@dataclass(frozen=True)
class PatchFile:
    diff: FileDiff

    @cached_property
    def lines(self) -> tuple[DiffLine, ...]:
        return () if self.diff.is_binary else tuple(_numbered(self.diff.text[len(self.diff.header) :]))

    @property
    def remarks(self) -> list[str]:
        file, mode = self.diff, MODE.search(self.diff.header)
        facts = {
            "new": file.is_new,
            "deleted": file.is_deleted,
            f"was {file.old_path}": file.old_path != file.path,
            "binary": file.is_binary,
            "link": " 120000\n" in file.header,
            f"mode {mode and mode[1]}": mode,
        }
        return [fact for fact, holds in facts.items() if holds]

    def index_of(self, number: int | None) -> int | None:
        return next((index for index, line in enumerate(self.lines) if number and line.number == number), None)


class Patch:
    def __init__(self, diff: str) -> None:
        self.files = [PatchFile(file) for file in diffs.files(diff) if file.text.strip()]
        self.added = sum(len(file.diff.added) for file in self.files)
        self.removed = sum(len(file.diff.removed) for file in self.files)

    def file(self, path: str | None) -> PatchFile | None:
        """A reviewer may write a path with git's prefix, with `./`, or in full from its own worktree."""
        named = [file for file in self.files if file.diff.path and f"/{path}".endswith(f"/{file.diff.path}")]
        return max(named, key=lambda file: len(file.diff.path), default=None)

    def around(self, path: str | None, number: int | None) -> list[DiffLine]:
        if (file := self.file(path)) is None or (index := file.index_of(number)) is None:
            return []
        lines = list(file.lines[max(0, index - CONTEXT_LINES) : index + CONTEXT_LINES])
        return list(strip(lines, lambda line: line.sign == HUNK))


def _numbered(body: str) -> Iterator[DiffLine]:
    """It goes by each line's sign and not by the hunk's counts, so a diff with wrong counts hides no line."""
    old = new = 1
    for line in diffs.LINE.findall(body):
        line = line.removesuffix("\n").removesuffix("\r")
        if hunk := re.match(r"@@ -(\d{1,9})\S* \+(\d{1,9})", line):
            old, new = int(hunk[1]), int(hunk[2])
        if (sign := line[:1] or " ") not in "+- ":
            yield DiffLine(None, HUNK, line)
            continue
        yield DiffLine(None if sign == "-" else new, sign, line[1:], None if sign == "+" else old)
        old, new = old + (sign != "+"), new + (sign != "-")
