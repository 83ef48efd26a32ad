"""A git repository, seen through a scratch copy of its index, so that trying `git add` stages nothing."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from hivecenter.errors import CommandFailed


@dataclass(frozen=True)
class Repository:
    folder: Path
    index: Path | None = None

    def git(self, *arguments: str, check: bool = True) -> str:
        """Decoded as `hivecenter gate` decodes, since a verdict is bound to the hash of the text."""
        env = os.environ | ({"GIT_INDEX_FILE": str(self.index)} if self.index else {})
        result = subprocess.run(
            ["git", *arguments], cwd=self.folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        if result.returncode and check:
            raise CommandFailed(f"git {arguments[0]} failed: {result.stderr.decode(errors='replace').strip()}")
        return result.stdout.decode(errors="backslashreplace")

    def commit(self, name: str) -> str | None:
        found = self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", check=False)
        return found.strip() or None

    def or_nothing(self, commit: str | None) -> str:
        return commit or self.git("hash-object", "-t", "tree", "--stdin").strip()

    def own_file(self, name: str) -> Path:
        return self.folder / Repository(self.folder).git("rev-parse", "--git-path", name).strip()

    def diff(self, verb: str, *which: str, commits: tuple["Diff", ...] = ()) -> "Diff":
        options = ("diff", "--no-color", "--no-ext-diff", "--no-relative")
        paths = self.git(*options, "--name-only", "--no-renames", "-z", *which).split("\0")[:-1]
        return Diff(verb, self, self.git(*options, *which), paths, commits)


@dataclass(frozen=True)
class Diff:
    verb: str
    repository: Repository
    text: str
    paths: list[str]
    # Of a push: its commits, each of which may have been reviewed by itself.
    commits: tuple["Diff", ...] = ()
