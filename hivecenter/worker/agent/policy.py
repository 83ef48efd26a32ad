"""Which of an agent's requests are allowed, denied, or put to a human."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path

READING = ("read", "search")
CHANGING = ("edit", "delete", "move")
# With any of these, a command can do more than its first words say.
OPAQUE = re.compile(r"[`$<>()\\]")
SEPARATOR = re.compile(r"[;&|\r\n]+")


class Ruling(Enum):
    ALLOW = "allow"
    DENY = "deny"
    ASK = "ask"


@dataclass(frozen=True)
class Action:
    # One of the protocol's kinds of tool.
    kind: str
    title: str
    paths: Sequence[str] = ()
    command: str | None = None
    # It calls one of the tools that the worker itself offers.
    ours: bool = False


@dataclass(frozen=True)
class Policy:
    folder: Path
    writes: bool
    # Patterns of the commands that a writing step may run unasked.
    allowed: Sequence[str] = ()

    def rule(self, action: Action) -> Ruling:
        if action.ours or action.kind == "think":
            return Ruling.ALLOW
        acts = action.kind in (*CHANGING, "execute") or (action.kind == "other" and action.command)
        if action.kind == "switch_mode" or (acts and not self.writes):
            return Ruling.DENY
        inside = all(map(self._inside, action.paths))
        if action.kind in (*READING, *CHANGING) and action.paths and inside:
            return Ruling.ALLOW
        if (
            action.kind == "execute"
            and action.command
            and ("*" in self.allowed or (inside and self._covers(action.command)))
        ):
            return Ruling.ALLOW
        return Ruling.ASK

    def _inside(self, name: str) -> bool:
        root = self.folder.resolve()
        try:
            path = (root / Path(name).expanduser()).resolve()
        except (OSError, RuntimeError, ValueError):
            return False
        return path.is_relative_to(root) and ".git" not in map(str.lower, path.relative_to(root).parts)

    def _covers(self, command: str) -> bool:
        """Every part of a compound command must match."""
        command = re.sub(r" 2>&1(?=$|[\s;&|])", "", command)
        parts = [part.strip() for part in SEPARATOR.split(command) if part.strip()]
        return bool(parts) and not OPAQUE.search(command) and all(map(self._matches, parts))

    def _matches(self, part: str) -> bool:
        """`pytest *` also covers a bare `pytest`."""
        return any(fnmatchcase(part, pattern) or part == pattern.removesuffix(" *") for pattern in self.allowed)
