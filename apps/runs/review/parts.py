"""What reviewers are shown of a diff: no generated or binary files, and the rest in parts that fit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from more_itertools import constrained_batches, sliced

from apps.runs.review import diffs
from apps.runs.review.diffs import FileDiff

# About 30,000 tokens.
PART_CHARS = 120_000
# A smaller change to a generated file costs little to read, and may well matter.
WORTH_LEAVING_OUT = 4000
GENERATED = re.compile(
    r"(?:\.lockb?|-lock\.(?:json|ya?ml)|\.lock\.(?:json|hcl)|\.lockfile|^npm-shrinkwrap\.json|^go\.sum|^Package\.resolved"
    r"|\.min\.(?:js|css)|\.(?:js|css)\.map|\.pb\.go|_pb2(?:_grpc)?\.pyi?)$"
)


@dataclass(frozen=True)
class Shown:
    parts: tuple[str, ...]
    # Each file that is named and not shown, with the reason.
    unseen: tuple[str, ...]


@lru_cache(maxsize=8)
def split(diff: str, limit: int) -> Shown:
    pieces = (piece for file in diffs.files(diff) for piece in _pieces(file, limit))
    parts = tuple("".join(batch) for batch in constrained_batches(pieces, limit, strict=False))
    return Shown(parts, unseen(diff))


def unseen(diff: str) -> tuple[str, ...]:
    return tuple(f"{file.path} ({reason})" for file in diffs.files(diff) if (reason := _why_unseen(file)))


def readable(diff: str) -> str:
    return "".join(map(_text, diffs.files(diff)))


def _why_unseen(file: FileDiff) -> str | None:
    if file.is_binary:
        return "binary"
    if any(line.startswith("oid sha256:") for line in file.added[:3]):
        return "Git LFS"
    if any(line.startswith("Subproject commit ") for line in file.added[:1]):
        return "submodule"
    return "generated" if len(file.text) > WORTH_LEAVING_OUT and GENERATED.search(file.name) else None


def _text(file: FileDiff) -> str:
    """A pointer to what lies elsewhere is shown as it is."""
    reason = _why_unseen(file)
    return f"{file.header}[This {reason} file is not shown.]\n" if reason in ("binary", "generated") else file.text


def _pieces(file: FileDiff, limit: int) -> Iterator[str]:
    """Each piece of a long file repeats the file's header, and says at which line it goes on."""
    if len(text := _text(file)) <= limit:
        yield text
        return
    header = file.header[: limit // 4]
    room = limit - len(header) - 60
    lines = (piece for line in diffs.LINE.findall(text[len(header) :]) for piece in sliced(line, room))
    number = 1
    for batch in constrained_batches(lines, room):
        start = "" if batch[0].startswith("@@") else f"@@ goes on at line {number} of the new file @@\n"
        yield header + start + "".join(batch)
        for line in batch:
            hunk = diffs.HUNK.match(line)
            number = int(hunk["start"]) if hunk else number + (line[0] in "+ ")
