"""GitHub, through the user's own `gh`. It runs outside the sandbox."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hivecenter.text import one_line
from hivecenter_client.errors import HiveError

GH_SECONDS = 120
# The exit status of a `gh` that has no login.
SIGNED_OUT = 4
MISSING = "This needs “gh”, GitHub's command. Install it, and run “gh auth login”."
PULL_ADDRESS = re.compile(r"/(\w[\w.-]{0,99})/([\w.-]{1,100})/pull/(\d{1,10})$")
CONNECTION = """
query($owner: String!, $name: String!, $number: Int!, $endCursor: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      %s(first: 100, after: $endCursor) { nodes { %s } pageInfo { hasNextPage endCursor } }
    }
  }
}
"""


class GhFailed(HiveError):
    """It will fail again until someone mends the cause."""


class Denied(GhFailed):
    """GitHub has answered that there is no such thing, or that this login may not have it."""


class Away(GhFailed):
    """This passes by itself."""


class RateLimited(Away):
    pass


def gh(*arguments: str, folder: Path = Path()) -> str:
    try:
        ended = subprocess.run(
            ["gh", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=GH_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        raise GhFailed(MISSING) from None
    except subprocess.TimeoutExpired:
        raise Away(f"GitHub did not answer in {GH_SECONDS} s.") from None
    if not ended.returncode:
        return ended.stdout
    # `gh` tells these apart only in its words.
    said = one_line(ended.stderr, 1000)
    if ended.returncode == SIGNED_OUT or "HTTP 401" in said:
        raise GhFailed("“gh” is signed out. Run “gh auth login”.")
    if "rate limit" in said.lower() or "HTTP 429" in said:
        raise RateLimited("GitHub's rate limit is reached.")
    if re.search(r'HTTP 5\d\d|error connecting|(?:Get|Post) "http', said):
        raise Away(f"GitHub cannot be reached. “gh” says: {said}")
    raise Denied(f"“gh {arguments[0]}” failed: {said}")


def documents(*arguments: str, folder: Path = Path()) -> Iterator[Any]:
    """The JSON that `gh` prints, which is one document for each page."""
    text, decoder = gh(*arguments, folder=folder).strip() or "nothing", json.JSONDecoder()
    while text:
        try:
            document, end = decoder.raw_decode(text)
        except ValueError:
            raise Away(f"“gh {arguments[0]}” did not print JSON: {one_line(text)}") from None
        yield document
        text = text[end:].lstrip()


@dataclass(frozen=True)
class Project:
    """A repository on GitHub. With no host, `gh` takes its default."""

    host: str | None
    owner: str
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, [self.host, self.owner, self.name]))

    def is_called(self, other: "Project") -> bool:
        return (self.owner.lower(), self.name.lower()) == (other.owner.lower(), other.name.lower())


@dataclass(frozen=True)
class Pull:
    """One pull request, as GitHub's API shows it."""

    project: Project
    number: int

    @classmethod
    def at(cls, url: str, host: str | None) -> "Pull":
        """The address comes from the server, so its host is ignored: `gh` would send a token there."""
        if not (found := PULL_ADDRESS.search(url)):
            raise GhFailed(f"{one_line(url)} is not the address of a pull request.")
        return cls(Project(host, found[1], found[2]), int(found[3]))

    def view(self, *fields: str) -> dict[str, Any]:
        return next(documents("pr", "view", str(self.number), "--repo", str(self.project), "--json", ",".join(fields)))

    def listed(self, path: str, within: str | None = None) -> list[dict[str, Any]]:
        pages = documents(*self._api(f"{self._root}/{path}?per_page=100"), "--paginate")
        return [each for page in pages for each in (page[within] if within else page)]

    def may_write(self, login: str) -> bool | None:
        """It is None if GitHub will not say. Someone who may not push learns it only of the owner and of reviewers."""
        try:
            reply = next(documents(*self._api(f"{self._root}/collaborators/{quote(login, safe='')}/permission")))
        except Denied as denied:
            if "HTTP 404" in str(denied):
                return False
            return login.lower() == self.project.owner.lower() or self.reviewers().get(login)
        return reply["permission"] in ("admin", "maintain", "write")

    def reviewers(self) -> dict[str, bool]:
        """Whether each may push, by login. GitHub tells anyone that, and a comment on a line is part of a review."""
        reviews = self._nodes("reviews", "author { login } authorCanPushToRepository")
        return {each["author"]["login"]: each["authorCanPushToRepository"] for each in reviews if each["author"]}

    def resolved_threads(self) -> set[int]:
        """Each is known by the id of its first comment."""
        threads = self._nodes("reviewThreads", "isResolved comments(first: 1) { nodes { databaseId } }")
        return {first["databaseId"] for each in threads if each["isResolved"] for first in each["comments"]["nodes"]}

    def _nodes(self, connection: str, fields: str) -> Iterator[dict[str, Any]]:
        names = ("-f", f"owner={self.project.owner}", "-f", f"name={self.project.name}", "-F", f"number={self.number}")
        query = CONNECTION % (connection, fields)
        with suppress(Denied):
            for page in documents(*self._api("graphql"), "--paginate", *names, "-f", f"query={query}"):
                yield from page["data"]["repository"]["pullRequest"][connection]["nodes"]

    def job_log(self, check_run: int) -> str:
        """Only GitHub Actions keeps logs, and not for ever."""
        command = self._api(f"{self._root}/actions/jobs/{check_run}/logs")
        try:
            return gh(*command)
        except RateLimited:
            raise
        except GhFailed as error:
            # A newer `gh` prints no colours without this flag, which an older one does not know.
            if (flag := "--allow-escape-sequences") in str(error):
                with suppress(GhFailed):
                    return gh(*command, flag)
        return ""

    @property
    def _root(self) -> str:
        return f"repos/{self.project.owner}/{self.project.name}"

    def _api(self, path: str) -> tuple[str, ...]:
        return ("api", path, *(("--hostname", self.project.host) if self.project.host else ()))


def ending(seen: dict[str, Any]) -> dict[str, Any]:
    """The state of a request that `gh` has shown, as the server takes it."""
    return {"state": seen["state"].lower(), "commit": (seen["mergeCommit"] or {}).get("oid")}
