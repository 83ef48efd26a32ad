"""Read diffs as git writes them."""

import codecs
import hashlib
import re
from collections.abc import Mapping, Sequence

from pathspec import GitIgnoreSpec

QUOTED = r'"(?:[^"\\]|\\.)*"'
NAMING_LINE = re.compile(r"^(?:(---|\+\+\+)|(?:rename|copy) (?:from|to)|diff --cc) ([^\t\n]+)", re.MULTILINE)
GIT_LINE = re.compile(r"^diff --git (.+)", re.MULTILINE)


def sha256(diff: str) -> str:
    return hashlib.sha256(diff.encode()).hexdigest()


def unquoted(name: str) -> str:
    """git writes an unusual path as a C string of its UTF-8 bytes."""
    name = name.rstrip()
    if not re.fullmatch(QUOTED, name):
        return name
    try:
        return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
    except UnicodeError:
        return name[1:-1]


def paths(diff: str) -> set[str]:
    """Every path that the diff may touch, old names too.

    It reads only the header lines, so that a broken hunk hides nothing after it. It errs towards too many: git's
    prefixes can be changed or left out, so a name counts both with its first folder and without.
    """
    found, prefixed = set(), []
    for marker, name in NAMING_LINE.findall(diff):
        prefixed.append(unquoted(name)) if marker else found.add(unquoted(name))
    for pair in GIT_LINE.findall(diff):
        # A binary file or a change of mode is named only here, and then both names are equally long.
        pair = pair.rstrip()
        half = len(pair) // 2
        if pair[half : half + 1] == " ":
            prefixed += [unquoted(pair[:half]), unquoted(pair[half + 1 :])]
    return found | {form for name in prefixed if name != "/dev/null" for form in (name, name.split("/", 1)[-1])}


def triggered(diff: str | None, trigger_paths: Mapping[str, Sequence[str]]) -> list[str]:
    """The dimensions that the diff calls for. One that names no file could touch anything, so it calls for all."""
    if not diff or not trigger_paths:
        return []
    touched = paths(diff)
    matching = (
        glob for glob in trigger_paths if not touched or any(GitIgnoreSpec.from_lines([glob]).match_files(touched))
    )
    return list(dict.fromkeys(dimension for glob in matching for dimension in trigger_paths[glob]))
