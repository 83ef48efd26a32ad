"""The commit that a merge makes, and where it goes, unless that is a pull request."""

from contextlib import suppress
from dataclasses import dataclass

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


def runs_in(repository: Repository, commits: str) -> list[str]:
    """The labels of the runs that the trailers of these commits name."""
    messages = repository.git("log", "--no-show-signature", "--format=%B", commits, "--")
    return [line.rpartition("/")[2] for line in messages.split("\n") if line.startswith("Hivecenter-Run: ")]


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
    # Where git cannot mark a conflict it keeps one side's file, and a writer would never see what was lost.
    changed = git.names("diff-tree", "-r", "--name-only", "--diff-filter=M", worktree.start, tree)
    if unmarked := [path for path in conflicts if path not in changed]:
        raise HiveError(
            f"The base has changed or deleted {', '.join(unmarked)}, in a way that cannot be merged line by line. "
            "Merge the run's branch with git, or start the run again."
        )
    return tree, conflicts


def in_users_name(repository: Repository, tree: str, parent: str, message: str, *more_parents: str) -> str:
    """The commit is signed if the user signs and the key is at hand. If git has no identity, it is Hivecenter's."""
    git = Git(repository.root)
    signs = git.maybe("config", "--type=bool", "commit.gpgSign") == "true"
    parents = [word for each in (parent, *more_parents) for word in ("-p", each)]
    for signing in ("--gpg-sign", "--no-gpg-sign")[not signs :]:
        with suppress(GitFailed):
            arguments = ("-c", "user.useConfigOnly=true", "commit-tree", signing, *parents, tree)
            return git(*arguments, given=message, timeout=SIGNING_SECONDS)
    return repository.git("commit-tree", "--no-gpg-sign", *parents, tree, given=message)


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
        remedy = "If you renamed it, give it its old name while you ask again."
        if self.repository.commit_at(f"refs/heads/{self.runs_branch}"):
            remedy += f" Or open a pull request, or merge it yourself with “git merge {self.runs_branch}”."
        raise HiveError(f"The run started from {self.base}, which is not a local branch. {remedy}")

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
