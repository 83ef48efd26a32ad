"""Commits, diffs and branches, made without the user's checkout or index."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from hivecenter.git import Git, GitFailed, changes
from hivecenter.worker.checks import config
from hivecenter.worker.checks.config import Config
from hivecenter_client.errors import HiveError

FETCH_SECONDS = 120
EMAIL = "hivecenter@localhost"
IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Hivecenter"), ("EMAIL", EMAIL))
}


@dataclass(frozen=True)
class Combined:
    commit: str
    applied: list[str]
    # This maps the name of each diff that was left out to the reason.
    conflicts: dict[str, str]


@dataclass(frozen=True)
class Repository:
    root: Path
    # All of its worktrees share this git folder.
    common: Path
    # The branch that runs start from, or a commit if there is no branch.
    base: str
    # The folder in it that the user named, such as one package of a monorepo. Coding agents start there.
    within: str = field(default="", compare=False)

    @classmethod
    def at(cls, folder: Path, base: str) -> "Repository":
        """`HEAD` means the branch that is checked out now, whichever the user goes to later."""
        git = Git(folder)
        try:
            places = git("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--show-prefix")
        except GitFailed as error:
            raise HiveError(f"Run this in a git repository, or name one with --repo. {error}") from error
        root, common, within = places.split("\n")
        if (commit := git.commit_at(base)) is None:
            raise HiveError(f"{root} has no commit at {base}. Agents start from one: commit, or check --base.")
        name = git("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", base)
        name = base if not name and git.commit_at(f"refs/heads/{base}") else name  # A tag has the branch's name.
        branch = name.removeprefix("refs/heads/").removeprefix("refs/remotes/").removeprefix("refs/tags/")
        return cls(Path(root), Path(common), commit if branch in ("", "HEAD") else branch, within)

    @property
    def git(self) -> Git:
        return Git(self.root, IDENTITY)

    def name(self) -> str:
        """A linked worktree has the name of the checkout that it belongs to."""
        folder = self.common.parent if self.common.name == ".git" else self.root
        return self.config().name or folder.name

    def tip(self) -> str:
        if commit := self.commit_at(f"refs/heads/{self.base}") or self.commit_at(self.base):
            return commit
        raise HiveError(f"{self.root} no longer has the branch {self.base}. Start again on another one.")

    def config(self, commit: str | None = None) -> Config:
        """The server supplies the commit, so it is used only if it is on the user's own base branch."""
        tip = self.tip()
        return config.at(self.git, commit if commit and self.git.contains(tip, commit) else tip)

    def lock(self) -> FileLock:
        """Other workers take this lock too, because git does not guard its list of worktrees."""
        return FileLock(self.common / "hivecenter.lock")

    def commit_at(self, name: str) -> str | None:
        return self.git.commit_at(name)

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def obtain(self, commit: str) -> str | None:
        """A commit that was made on another machine is fetched from `origin`."""
        if commit and not self.commit_at(commit):
            with suppress(GitFailed):
                self.git("fetch", "--no-write-fetch-head", "--no-tags", "--", "origin", commit, timeout=FETCH_SECONDS)
        return self.commit_at(commit) if commit else None

    def checkouts(self) -> dict[Path, str | None]:
        """Every worktree, the user's own too, with the branch that it has checked out."""
        with self.lock():
            listed = self.git("worktree", "list", "--porcelain")
        records = [dict(line.partition(" ")[::2] for line in each.splitlines()) for each in listed.split("\n\n")]
        return {Path(record["worktree"]): record.get("branch") for record in records if "worktree" in record}

    def has_uncommitted_changes(self) -> bool:
        return bool(self.git("--no-optional-locks", "status", "--porcelain"))

    def pin(self, run: str, commit: str | None = None) -> str:
        """The run's base when it was first seen here, by default the tip. It is kept until the server has it."""
        name = f"refs/hivecenter/{run}"
        with self.lock():
            if self.commit_at(name) is None:
                self.git("update-ref", name, commit or self.tip())
            return self.git("rev-parse", name)

    def unpin(self, run: str) -> None:
        with self.lock():
            self.git("update-ref", "-d", f"refs/hivecenter/{run}")

    def combine(self, start: str, diffs: Mapping[str, str], message: str) -> Combined:
        """Applies the diffs in order, merging where they touch one file. Each goes in whole or not at all."""
        if not diffs:
            return Combined(start, [], {})
        tree, conflicts = f"{start}^{{tree}}", {}
        for name, diff in diffs.items():
            try:
                tree = self.apply(tree, diff, "--3way")
            except GitFailed as error:
                conflicts[name] = str(error)
        return Combined(self.commit(tree, start, message), [name for name in diffs if name not in conflicts], conflicts)

    def apply(self, tree: str, diff: str, *options: str) -> str:
        with self.git.scratch_index() as git:
            git("read-tree", tree)
            try:
                git.raw("apply", "--cached", *options, given=changes.as_patch(diff))
                return git("write-tree")
            except GitFailed as error:
                paths = ", ".join(unmerged(git))
                raise GitFailed(f"it conflicts in {paths}" if paths else f"it does not apply ({error})") from error

    def commit(self, tree: str, parent: str, message: str) -> str:
        return self.git("commit-tree", "--no-gpg-sign", "-p", parent, tree, given=message)

    def create_branch(self, name: str, commit: str) -> bool:
        """A branch that exists is left as it is."""
        with self.lock():
            if new := self.commit_at(f"refs/heads/{name}") is None:
                self.git("update-ref", f"refs/heads/{name}", commit)
        return new

    def put_branch(self, name: str, commit: str) -> bool:
        """Returns whether it is new. One that the user has committed to, or has checked out, stays where it is."""
        if self.create_branch(name, commit):
            return True
        with self.lock():
            content, committer = self._described(f"refs/heads/{name}")
            if committer == EMAIL and (content, committer) != self._described(commit):
                self.git.maybe("branch", "--force", "--no-track", "--", name, commit)
        return False

    def _described(self, commit: str) -> tuple[str, str]:
        """Returns a commit's tree, parents and message as one text, and its committer."""
        described = self.git("show", "--no-patch", "--no-show-signature", "--format=%T %P%n%B%n%ce", commit)
        content, _, committer = described.rpartition("\n")
        return content, committer

    def diff(self, old: str, new: str) -> str:
        return changes.diff_between(self.git, old, new)


def unmerged(git: Git) -> list[str]:
    return list(dict.fromkeys(line.partition("\t")[2] for line in git.names("ls-files", "--unmerged")))
