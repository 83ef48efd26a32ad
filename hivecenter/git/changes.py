"""A change in a repository, and the hive's verdict on it."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hivecenter.git import Git, GitFailed, diffs
from hivecenter.rest import Client, Refused

# A block by one of these rules holds for its diff, whatever a later review says.
LASTING_RULES = ("safety", "broken_check", "conflict")


@dataclass(frozen=True)
class Change:
    git: Git
    # Each is a commit or a tree.
    old: str
    new: str
    # The arguments with which `git diff` shows it, if they are not simply the two above.
    shown_by: tuple[str, ...] = ()

    @cached_property
    def text(self) -> str:
        return diffs.between(self.git, self.old, self.new)

    @cached_property
    def paths(self) -> list[str]:
        """Both names of a renamed file."""
        return self.git.names("diff-tree", "-r", "--name-only", "--ignore-submodules=none", self.old, self.new)

    def verdict(self, client: Client) -> dict[str, Any] | None:
        """The one under its own hash, or else under a hash that release 0.1.0 gave it."""
        earlier = self._earlier_verdicts(client)
        return next(filter(_still_blocks, earlier), None) or verdict_on(client, self.text) or next(iter(earlier), None)

    def earlier_block(self, client: Client) -> dict[str, Any] | None:
        """A block under a hash of release 0.1.0. A new review, under today's hash, does not lift it."""
        return next(filter(_still_blocks, self._earlier_verdicts(client)), None)

    def _earlier_verdicts(self, client: Client) -> list[dict[str, Any]]:
        texts = dict.fromkeys(text for text in self._earlier_texts() if text and text != self.text)
        return [verdict for text in texts if (verdict := verdict_on(client, text))]

    def _earlier_texts(self) -> Iterator[str]:
        """Release 0.1.0 hashed what git printed: for the gate with these settings or with none, and for a worker."""
        ends = (self.old, self.new)
        gate = ("diff", "--no-color", "--no-ext-diff", "--no-relative")
        worker = ("diff-tree", "-r", "-p", "--binary", "--no-ext-diff", "--no-textconv", "-M")
        with diffs.without_settings(self.git) as plain:
            for git, arguments in (
                (self.git, (*gate, *(self.shown_by or ends))),
                (plain, (*gate, *ends)),
                (self.git, (*worker, *ends)),
            ):
                with suppress(GitFailed):
                    yield git.raw(*arguments).decode(errors="backslashreplace")


def verdict_on(client: Client, diff: str) -> dict[str, Any] | None:
    try:
        return client.get(f"/verdicts/{hashlib.sha256(diff.encode()).hexdigest()}")
    except Refused as refusal:
        if refusal.code != "no_verdict":
            raise
        return None


def _still_blocks(verdict: dict[str, Any]) -> bool:
    return any(block["rule"] in LASTING_RULES and not block["waived_by"] for block in verdict["blocks"])
