"""The commit that a merge makes, and where it goes: a local branch or a pull request."""

import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from hivecenter.git import Git, GitFailed
from hivecenter.text import one_line
from hivecenter.worker.checkout.repository import Repository, unmerged
from hivecenter.worker.checkout.worktrees import Worktree
from hivecenter_client.errors import HiveError

SIGNING_SECONDS = 60
# So many of the latest commits are searched for the one that brought a change.
SEARCHED = 200


def holds(repository: Repository, commit: str, diff: str) -> bool:
    """Whether the diff's lines stand in that commit's files as the diff leaves them."""
    return applies(repository, commit, diff, "--reverse")


def was_undone(repository: Repository, commit: str, diff: str, tip: str) -> bool:
    """Whether a merged change was reset away or reverted. One that later commits have built on was not."""
    if holds(repository, tip, diff):
        return False
    return not repository.git.contains(tip, commit) or applies(repository, tip, diff)


def bringing(repository: Repository, diff: str, start: str, tip: str) -> str:
    """The commit that brought a change which `tip` holds. If no single one did, that is `tip`."""
    listed = repository.git("rev-list", "--topo-order", "--no-merges", f"--max-count={SEARCHED}", f"{start}..{tip}")
    found = (each for each in listed.split() if holds(repository, each, diff))
    return next((each for each in found if not holds(repository, f"{each}^", diff)), tip)


def applies(repository: Repository, commit: str, diff: str, *options: str) -> bool:
    with suppress(GitFailed):
        return repository.apply(commit, diff, *options) != repository.git("rev-parse", f"{commit}^{{tree}}")
    return False


def replay(worktree: Worktree, commit: str) -> tuple[str, list[str]]:
    """The tree with that commit's change on top, conflict markers included, and the paths that conflict."""
    git, conflicts = worktree.git, []
    try:
        git("cherry-pick", "--no-commit", commit)
    except GitFailed:
        if not (conflicts := unmerged(git)):
            raise
        git("add", "--update")
    tree = git("write-tree")
    # Where git cannot mark a conflict it keeps the base's file, and a writer would never see what was lost.
    changed = git.names("diff-tree", "-r", "--name-only", worktree.start, tree)
    if unmarked := [path for path in conflicts if path not in changed]:
        raise HiveError(
            f"The base has changed {', '.join(unmarked)} too, in a way that cannot be merged line by line. "
            "Merge the run's branch with git, or start the run again."
        )
    return tree, conflicts


def in_users_name(repository: Repository, tree: str, parent: str, message: str) -> str:
    """The commit is signed if the user signs and the key is at hand. If git has no identity, it is Hivecenter's."""
    git = Git(repository.root)
    signs = git.maybe("config", "--type=bool", "commit.gpgSign") == "true"
    for signing in ("--gpg-sign", "--no-gpg-sign")[not signs :]:
        with suppress(GitFailed):
            arguments = ("-c", "user.useConfigOnly=true", "commit-tree", signing, "-p", parent, tree)
            return git(*arguments, given=message, timeout=SIGNING_SECONDS)
    return repository.commit(tree, parent, message)


NETWORK_SECONDS = 600
# GitHub takes 65,536 characters.
LONGEST_BODY, KEPT_END = 60_000, 2000
ADDRESS = re.compile(r"https?://\S+")


class BaseMoved(Exception):
    pass


@dataclass(frozen=True)
class Branch:
    """The base branch in the user's repository."""

    repository: Repository
    base: str
    runs_branch: str
    # What the branch's reflog says of this merge step, by which a later attempt finds the commit.
    mark: str

    @property
    def name(self) -> str:
        return self.base

    def delivered(self, tip: str) -> str | None:
        search = ("--walk-reflogs", "--fixed-strings", f"--grep-reflog={self.mark}", "--max-count=1")
        commit = self.repository.git.maybe("rev-list", *search, f"refs/heads/{self.base}", "--")
        return commit if commit and self.repository.git.contains(tip, commit) else None

    def tip(self) -> str:
        if tip := self.repository.commit_at(f"refs/heads/{self.base}"):
            return tip
        raise HiveError(
            f"The run started from {self.base}, which is not a local branch. Open a pull request, or merge it "
            f"yourself with `git merge {self.runs_branch}`."
        )

    def deliver(self, tip: str, commit: str) -> tuple[str, None]:
        """This is always a fast-forward, which git refuses if it would touch a file with uncommitted work."""
        repository, name = self.repository, f"refs/heads/{self.base}"
        folder = next((folder for folder, branch in repository.checkouts().items() if branch == name), None)
        git = Git(folder or repository.root, {"GIT_REFLOG_ACTION": self.mark})
        with repository.lock():
            if repository.commit_at(name) != tip:
                raise BaseMoved
            try:
                if folder and git.maybe("symbolic-ref", "HEAD") == name:
                    plain = ("-c", f"branch.{self.base}.mergeOptions=", "merge", "--no-verify-signatures")
                    git(*plain, "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
                else:  # Unlike update-ref, this leaves alone a branch that is being rebased.
                    git("fetch", "--no-write-fetch-head", "--no-recurse-submodules", ".", f"{commit}:{name}")
            except GitFailed as error:
                raise HiveError(
                    f"{self.base} could not be moved, and your work in {folder or repository.root} is as it was. "
                    f"Git says: {one_line(str(error), 1000)}"
                ) from error
        return commit, None


@dataclass(frozen=True)
class PullRequest:
    """The base branch on the remote, reached with the user's own git and `gh`."""

    repository: Repository
    base: str
    runs_branch: str
    message: str
    body: str

    @cached_property
    def upstream(self) -> tuple[str, str]:
        """The remote, and what the base is called there."""
        git = self.repository.git
        remotes = git("remote").split()
        if not git.commit_at(f"refs/heads/{self.base}"):
            remote, _, branch = self.base.partition("/")
            if remote not in remotes:
                raise HiveError(f"The run started from {self.base}, which is not a branch to open a request on.")
            return remote, branch
        tracked = git.maybe("config", f"branch.{self.base}.remote")
        if found := next((name for name in (tracked, "origin", *remotes) if name in remotes), None):
            merged_with = git.maybe("config", f"branch.{self.base}.merge") if found == tracked else None
            # A topic branch that was cut from origin/main tracks that, and has a name of its own on the remote.
            own = not merged_with or self._listed(found, self.base)
            return found, self.base if own else str(merged_with).removeprefix("refs/heads/")
        raise HiveError("This repository has no remote to push to. Add one with `git remote add origin URL`.")

    @property
    def name(self) -> str:
        return "/".join(self.upstream)

    def delivered(self, tip: str) -> None:
        """Delivering again is harmless, and gives the request's address."""

    def tip(self) -> str:
        """Returns the remote's tip, so that no local commit is pushed along with the change."""
        if not shutil.which("gh"):
            raise HiveError("A pull request needs `gh`, GitHub's command. Install it, and run `gh auth login`.")
        if theirs := self._fetch(*self.upstream):
            return theirs
        raise HiveError(f"There is no {self.name} to open a request on. Push {self.base}, and merge again.")

    def deliver(self, tip: str, commit: str) -> tuple[str, str]:
        git, (remote, base) = self.repository.git, self.upstream
        remote = (
            git.maybe("config", f"branch.{self.base}.pushRemote") or git.maybe("config", "remote.pushDefault") or remote
        )
        pushed = self._fetch(remote, self.runs_branch)
        if pushed and len({git("rev-parse", f"{each}^{{tree}}", f"{each}^") for each in (pushed, commit)}) == 1:
            commit = pushed  # An earlier attempt pushed it.
        else:
            try:  # The user's pre-push hook runs, since Git LFS uploads its files there.
                refspec = f"{commit}:refs/heads/{self.runs_branch}"
                alone = ("--no-follow-tags", "--recurse-submodules=no")
                Git(git.folder, settings=())("push", "--quiet", *alone, "--", remote, refspec, timeout=NETWORK_SECONDS)
            except GitFailed as error:
                raise HiveError(f"The push to {remote} failed: {one_line(str(error), 1000)}") from error
        self.repository.put_branch(self.runs_branch, commit)
        return commit, self._open(base, self._head(remote))

    def _listed(self, remote: str, branch: str) -> str | None:
        git, name = self.repository.git, f"refs/heads/{branch}"
        rows = map(str.split, git("ls-remote", "--", remote, name, timeout=NETWORK_SECONDS).splitlines())
        return next((commit for commit, found in rows if found == name), None)

    def _fetch(self, remote: str, branch: str) -> str | None:
        git, name = self.repository.git, f"refs/heads/{branch}"
        if (commit := self._listed(remote, branch)) and not git.commit_at(commit):
            git("fetch", "--no-write-fetch-head", "--no-tags", "--", remote, name, timeout=NETWORK_SECONDS)
        return commit

    def _head(self, remote: str) -> str:
        """A branch in a fork is named with the fork's owner."""
        if remote == self.upstream[0]:
            return self.runs_branch
        owner = re.split("[/:]", self.repository.git("remote", "get-url", "--", remote).rstrip("/"))[-2]
        return f"{owner}:{self.runs_branch}"

    def _open(self, base: str, head: str) -> str:
        body = self.body
        if len(raw := body.encode()) > LONGEST_BODY:  # Its end holds such lines as "Closes #12".
            body = (raw[: LONGEST_BODY - KEPT_END] + b"\n[...]\n" + raw[-KEPT_END:]).decode(errors="ignore")
        title = self.message.partition("\n")[0]
        try:
            result = subprocess.run(
                ["gh", "pr", "create", "--base", base, "--head", head, "--title", title, "--body", body],
                cwd=self.repository.root,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=NETWORK_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise HiveError(f"The branch was pushed, but gh did not answer in {NETWORK_SECONDS} s.") from error
        addresses = ADDRESS.findall(result.stderr if result.returncode else result.stdout)
        if not addresses or (result.returncode and "already exists" not in result.stderr):
            raise HiveError(f"The branch was pushed, but gh opened no request. {one_line(result.stderr, 1000)}")
        return addresses[-1]
