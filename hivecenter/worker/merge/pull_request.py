"""A pull request as the place that a change goes to, reached with the user's own git and `gh`."""

import re
import shutil
from dataclasses import dataclass
from functools import cached_property

from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.merge import github
from hivecenter.worker.merge.github import GhFailed, Pull
from hivecenter.worker.merge.remotes import Remotes
from hivecenter_client.errors import HiveError

# GitHub takes 65,536 characters.
LONGEST_BODY, KEPT_END = 60_000, 2000
ADDRESS = re.compile(r"https?://\S+")
OUR_BRANCH = re.compile(r"hivecenter/R-\d{1,12}-[0-9a-f]{8}")


def own_branch(name: str) -> str:
    """The server names the request, so this keeps a push away from any branch that a person made."""
    if OUR_BRANCH.fullmatch(name):
        return name
    raise HiveError(f"The pull request comes from {name}, which is not a branch that Hivecenter made.")


@dataclass(frozen=True)
class PullRequest:
    repository: Repository
    base: str
    runs_branch: str
    message: str
    body: str
    # That of the request to add to. Without it, one is opened.
    url: str | None = None

    @cached_property
    def remotes(self) -> Remotes:
        return Remotes(self.repository.git, self.base)

    @cached_property
    def _branches(self) -> tuple[str, str]:
        """The base and the head on GitHub. A reviewer may have changed the base."""
        if not self.url:
            return self.remotes.base_there, self.runs_branch
        project = self.remotes.project
        seen = Pull.at(self.url, project.host if project else None).view("state", "baseRefName", "headRefName")
        if seen["state"] != "OPEN":
            raise HiveError(f"The pull request is {seen['state'].lower()}, so nothing was pushed.")
        return seen["baseRefName"], own_branch(seen["headRefName"])

    @property
    def name(self) -> str:
        remotes = self.remotes  # An address may hold a password, so it is not shown.
        return f"{remotes.target if remotes.target in remotes.names else remotes.project}/{self._branches[0]}"

    def delivered(self, tip: str) -> None:
        """Delivering again is harmless, and gives the request's address."""

    def tip(self) -> str:
        """Returns the remote's tip, so that no local commit is pushed along with the change."""
        if not shutil.which("gh"):
            raise HiveError(github.MISSING)
        if theirs := self.remotes.fetch(self.remotes.target, self._branches[0]):
            return theirs
        raise HiveError(f"There is no {self.name} to open a request on. Push {self.base}, and merge again.")

    @cached_property
    def pushed(self) -> str | None:
        """The commit that the request's branch is at, if it was pushed before."""
        return self.remotes.fetch(self.remotes.pushed_to, self._branches[1])

    def first_of_ours(self, tip: str) -> str:
        """The commit with which an earlier attempt began the branch."""
        search = ("--reverse", "--first-parent", "--fixed-strings", f"--grep={self._title}")
        if found := self.repository.git("rev-list", *search, f"{tip}..{self.pushed}").split():
            return found[0]
        raise HiveError(f"{self.remotes.pushed_to} has a branch {self._branches[1]} without this change. Delete it.")

    def deliver(self, tip: str, commit: str) -> tuple[str, str]:
        git, pushed = self.repository.git, self.pushed
        if pushed and len({git("rev-parse", f"{each}^{{tree}}", f"{each}^") for each in (pushed, commit)}) == 1:
            commit = pushed  # An earlier attempt pushed it.
        if commit != pushed:
            self.remotes.push(commit, self._branches[1])
        return commit, self.url or self._open()

    @property
    def _title(self) -> str:
        return self.message.partition("\n")[0]

    def _open(self) -> str:
        body, (base, branch), project = self.body, self._branches, self.remotes.project
        if len(raw := body.encode()) > LONGEST_BODY:  # Its end holds such lines as "Closes #12".
            body = (raw[: LONGEST_BODY - KEPT_END] + b"\n[...]\n" + raw[-KEPT_END:]).decode(errors="ignore")
        where = (*(("--repo", str(project)) if project else ()), "--base", base, "--head", self.remotes.head(branch))
        try:
            said = github.gh(
                "pr", "create", *where, "--title", self._title, "--body", body, folder=self.repository.root
            )
        except GhFailed as error:
            if "already exists" not in (said := str(error)):
                raise type(error)(f"The branch was pushed, but no request was opened. {error}") from error
        if not (addresses := ADDRESS.findall(said)):
            raise HiveError("The branch was pushed, but “gh” named no pull request.")
        return addresses[-1]


@dataclass(frozen=True)
class Pushed:
    """A request's branch that is on the remote already."""

    destination: PullRequest
    head: str
    # The commit that the run's diff accounts for. What came after it is other people's, and is never undone.
    known: str
    # Where the base is on the remote.
    tip: str

    @classmethod
    def on(cls, destination: PullRequest, head: str, known: str | None, tip: str) -> "Pushed":
        known = destination.repository.commit_at(known) if known else None
        return cls(destination, head, known or destination.first_of_ours(tip), tip)

    def base_for(self, start: str) -> str:
        """The branch keeps its base, unless the change was written on a later one."""
        git = self.destination.repository.git
        own = git("merge-base", self.tip, self.known)
        return own if git.contains(own, start) else self.tip

    def parents(self, base: str) -> tuple[str, list[str]]:
        """For the next commit, which holds a change on this base: what it then builds on, and its parents."""
        git = self.destination.repository.git
        if git.contains(self.known, base) or git.contains(self.head, base):
            return git("merge-base", self.tip, self.head), [self.head]
        return base, [self.head, base]
