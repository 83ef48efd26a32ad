"""Commits, diffs and branches, made without the user's checkout or index."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from hivecenter.errors import CommandFailed
from hivecenter.worker.git import GitFailed, git, git_bytes

# As `git diff` writes it by default, so that `hivecenter gate --check --base` finds the verdict for a run's branch.
AS_PATCH = ("diff-tree", "-r", "-p", "--binary", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Combined:
    commit: str
    applied: list[str]
    # By the name of each diff that was left out: why.
    conflicts: dict[str, str]


@dataclass(frozen=True)
class Repository:
    root: Path
    # What all its worktrees share.
    common: Path
    base: str

    @classmethod
    def at(cls, folder: Path, base: str) -> "Repository":
        try:
            places = git(folder, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
        except GitFailed as error:
            raise CommandFailed(f"Run this in a git repository, or name one with --repo. {error}") from error
        root, common = places.split("\n")
        repository = cls(Path(root), Path(common), base)
        if repository.commit_at(base) is None:
            raise CommandFailed(f"{root} has no commit at {base}. Agents start from one: commit, or check --base.")
        return repository

    def lock(self) -> FileLock:
        """Shared with other workers: git does not guard its list of worktrees."""
        return FileLock(self.common / "hivecenter.lock")

    def commit_at(self, name: str) -> str | None:
        with suppress(GitFailed):
            return git(self.root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return None

    def has_uncommitted_changes(self) -> bool:
        return bool(git(self.root, "--no-optional-locks", "status", "--porcelain"))

    def pin(self, run: str) -> str:
        """The commit that all of a run's steps start from, wherever the user moves meanwhile."""
        name = f"refs/hivecenter/{run}"
        with self.lock():
            if self.commit_at(name) is None:
                git(self.root, "update-ref", name, f"{self.base}^{{commit}}")
            return git(self.root, "rev-parse", name)

    def unpin(self, run: str) -> None:
        with self.lock():
            git(self.root, "update-ref", "-d", f"refs/hivecenter/{run}")

    def combine(self, start: str, diffs: Mapping[str, str], message: str) -> Combined:
        """Applies the diffs in order, merging where they touch one file. Each goes in whole or not at all."""
        if not diffs:
            return Combined(start, [], {})
        tree, conflicts = f"{start}^{{tree}}", {}
        with TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            for name, diff in diffs.items():
                git(self.root, "read-tree", "--reset", tree, env=index)
                try:
                    git(self.root, "apply", "--cached", "--3way", given=diff.removesuffix("\n") + "\n", env=index)
                    tree = git(self.root, "write-tree", env=index)
                except GitFailed as error:
                    unmerged = git(self.root, "ls-files", "--unmerged", "-z", env=index).split("\0")[:-1]
                    paths = dict.fromkeys(line.partition("\t")[2] for line in unmerged)
                    conflicts[name] = f"it conflicts in {', '.join(paths)}" if paths else f"it does not apply ({error})"
        commit = git(self.root, "commit-tree", "--no-gpg-sign", "-p", start, tree, given=message)
        return Combined(commit, [name for name in diffs if name not in conflicts], conflicts)

    def create_branch(self, name: str, commit: str) -> bool:
        """An existing one is the user's by now, and is never moved."""
        with self.lock():
            if new := self.commit_at(f"refs/heads/{name}") is None:
                git(self.root, "update-ref", f"refs/heads/{name}", commit)
        return new

    def diff(self, old: str, new: str) -> str:
        """It travels as JSON, so a file that is not UTF-8 goes as a binary patch, which loses no byte."""
        if (whole := _text(git_bytes(self.root, *AS_PATCH, "-M", old, new))) is not None:
            return whole
        names = git_bytes(self.root, "diff-tree", "-r", "--name-only", "-z", old, new).split(b"\0")[:-1]
        return "".join(self._file_diff(old, new, os.fsdecode(name)) for name in names)

    def _file_diff(self, old: str, new: str, name: str) -> str:
        for options in ((), ("-c", "diff.default.binary=true")):
            if text := _text(git_bytes(self.root, *options, *AS_PATCH, old, new, "--", f":(literal){name}")):
                return text
        raise GitFailed(f"{name} is not UTF-8, and .gitattributes forces a text diff of it. Mark it `binary` there.")


def _text(raw: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        return None if b"\0" in raw else raw.decode()
    return None
