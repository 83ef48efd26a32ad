"""Where a change is pushed and where its pull request is opened, as git and `gh` would decide."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from hivecenter.git import Git, GitFailed
from hivecenter.text import one_line
from hivecenter.worker.merge.github import Away, Project
from hivecenter_client.errors import HiveError

NETWORK_SECONDS = 600
# https://host/owner/name.git, ssh://git@host:22/owner/name, and git@host:owner/name.git
ADDRESS = re.compile(
    r"(?:(?P<scheme>[a-z+]{1,10})://)?(?:[^@/]{1,300}@)?(?P<host>\w[\w.-]{0,250})(?(scheme)(?::\d{1,5})?/|:/?)"
    r"(?P<owner>\w[\w.-]{0,99})/(?P<name>[\w.-]{1,100})/?"
)
UNREACHABLE = re.compile(
    r"Could not resolve host|Failed to connect|Connection (?:re|timed)|error: 5\d\d|did not end in"
)


@dataclass(frozen=True)
class Remotes:
    git: Git
    base: str

    @cached_property
    def names(self) -> list[str]:
        if names := self.git("remote").split():
            return names
        raise HiveError("This repository has no remote to push to. Add one with “git remote add origin URL”.")

    @cached_property
    def _tracked(self) -> tuple[str, list[str]]:
        """The base's remote, and what the base may be called there."""
        if not self.git.commit_at(f"refs/heads/{self.base}"):
            remote, _, branch = self.base.partition("/")
            if remote not in self.names:
                raise HiveError(f"The run started from {self.base}, which is not a branch to open a request on.")
            return remote, [branch]
        tracked, merged_with = (self.git.maybe("config", f"branch.{self.base}.{key}") for key in ("remote", "merge"))
        if tracked and merged_with and tracked in self.names:
            # A topic branch that was cut from origin/main tracks that, and has a name of its own on the remote.
            return tracked, list(dict.fromkeys([self.base, merged_with.removeprefix("refs/heads/")]))
        return "origin" if "origin" in self.names else self.names[0], [self.base]

    @cached_property
    def pushed_to(self) -> str:
        """A base that tracks the parent of a fork does not send new branches there."""
        remote, keys = self._tracked[0], (f"branch.{self.base}.pushRemote", "remote.pushDefault")
        chosen = next(filter(None, (self.git.maybe("config", key) for key in keys)), None)
        return chosen or ("origin" if remote == "upstream" and "origin" in self.names else remote)

    @cached_property
    def _target(self) -> tuple[str, Project | None]:
        """The remote or address of the repository that gets the request, and its name on GitHub."""
        tracked = self._tracked[0]
        if named := os.environ.get("GH_REPO"):
            return self._named(named, tracked)
        for remote in self.names:
            if default := self.git.maybe("config", f"remote.{remote}.gh-resolved"):  # `gh repo set-default` writes it.
                return (remote, self.project_of(remote)) if default == "base" else self._named(default, remote)
        own = self.project_of(self.pushed_to)
        for remote in ("upstream", "github"):
            if remote in self.names and (found := self.project_of(remote)) and found.host == (own or found).host:
                return remote, found
        return tracked, self.project_of(tracked)

    def _named(self, text: str, beside: str) -> tuple[str, Project]:
        """A repository that no remote names is reached in the same way as the remote `beside`."""
        near, (*host, owner, name) = self.project_of(beside), f"/{text}".split("/")
        wanted = _project(text) or Project(host[-1] if host and host[-1] else (near and near.host) or None, owner, name)
        for remote in self.names:
            if (found := self.project_of(remote)) and found.is_called(wanted):
                return remote, wanted
        address = self._address(beside)
        found_at = ADDRESS.fullmatch(address)
        return (f"{address[: found_at.start('owner')]}{wanted.owner}/{wanted.name}.git" if found_at else beside), wanted

    @property
    def target(self) -> str:
        return self._target[0]

    @property
    def project(self) -> Project | None:
        return self._target[1]

    @cached_property
    def base_there(self) -> str:
        *own, last = self._tracked[1]
        return next((name for name in own if self._listed(self.target, name)), last)

    def head(self, branch: str) -> str:
        """A branch in a fork is named with the fork's owner."""
        fork = self.project_of(self.pushed_to)
        return f"{fork.owner}:{branch}" if fork and self.project and not fork.is_called(self.project) else branch

    def project_of(self, remote: str) -> Project | None:
        """`insteadOf` may turn a short form into an address, or an address into that of a mirror."""
        written = _project(self._address(remote))
        if written and "." in str(written.host):
            return written
        return _project(self.git("ls-remote", "--get-url", "--", remote)) or written

    def fetch(self, remote: str, branch: str) -> str | None:
        """Returns the commit that the branch is at there, if it exists."""
        if (commit := self._listed(remote, branch)) and not self.git.commit_at(commit):
            alone = ("--no-write-fetch-head", "--no-tags")
            _reach(self.git, "fetch", *alone, "--", remote, f"refs/heads/{branch}")
        return commit

    def push(self, commit: str, branch: str) -> None:
        """It never forces. The user's pre-push hook runs, since Git LFS uploads its files there."""
        alone, git = ("--no-follow-tags", "--recurse-submodules=no"), Git(self.git.folder, settings=())
        try:
            _reach(git, "push", "--quiet", *alone, "--", self.pushed_to, f"{commit}:refs/heads/{branch}")
        except GitFailed as error:
            raise HiveError(f"The push to {self.pushed_to} failed: {one_line(str(error), 1000)}") from error

    def _address(self, remote: str) -> str:
        return self.git.maybe("config", f"remote.{remote}.url") or remote

    def _listed(self, remote: str, branch: str) -> str | None:
        name = f"refs/heads/{branch}"
        rows = map(str.split, _reach(self.git, "ls-remote", "--", remote, name).splitlines())
        return next((commit for commit, found in rows if found == name), None)


def _reach(git: Git, *arguments: str) -> str:
    try:
        return git(*arguments, timeout=NETWORK_SECONDS)
    except GitFailed as error:
        if UNREACHABLE.search(str(error)):
            raise Away(f"Git says: {one_line(str(error), 1000)}") from error
        raise


def host_in(git: Git, base: str) -> str | None:
    with suppress(HiveError):
        return project.host if (project := Remotes(git, base).project) else None
    return None


def _project(address: str) -> Project | None:
    if not (found := ADDRESS.fullmatch(address)):
        return None
    project = Project(found["host"].lower().removeprefix("www."), found["owner"], found["name"].removesuffix(".git"))
    return project if (found["scheme"] or "").startswith("http") else replace(project, host=_ssh_host(found["host"]))


def _ssh_host(alias: str) -> str:
    """People with two accounts give the host a name of their own in their SSH settings."""
    host = alias.lower()
    with suppress(OSError):
        settings = subprocess.run(["ssh", "-G", alias], stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
        host = dict(line.partition(" ")[::2] for line in settings.splitlines()).get("hostname", host)
    return "github.com" if host == "ssh.github.com" else host
