"""Follow a repository's pull requests on GitHub, and tell the server what has become of each.

The server remembers what was acted on. A look changes nothing but that, so any worker may make one at any time.
"""

import asyncio
import time
from asyncio import to_thread
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NoReturn

from pydantic import BaseModel

from hivecenter.limits import MAX_DIFF_BYTES
from hivecenter.text import one_line
from hivecenter.worker.causes import cause_of
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.worktrees import checked_out
from hivecenter.worker.merge import destinations, pulled_base
from hivecenter.worker.merge.feedback import Point, Reader
from hivecenter.worker.merge.github import Away, Pull, RateLimited, ending
from hivecenter.worker.merge.pull_request import own_branch
from hivecenter.worker.merge.remotes import Remotes, host_in
from hivecenter_client.errors import HiveError, Refused
from hivecenter_client.rest import AsyncClient

# The server's list costs GitHub nothing.
LIST_EVERY_SECONDS = 2
# A request is looked at again after a quarter of the time for which nothing has happened to it, within these bounds.
# A look takes about six calls, so many requests raise both, and keep to a fraction of GitHub's 5,000 calls an hour.
SHORTEST_PAUSE, LONGEST_PAUSE = 8.0, 120.0
SHORTEST_FOR_EACH, LONGEST_FOR_EACH = 4.0, 15.0
# GitHub asks for at least a minute after a rate limit, and for longer each time.
FIRST_REST, LONGEST_REST = 60.0, 900.0
# A push that was refused is tried again after so much longer each time.
PUSH_AGAIN = 30.0
CONFLICT = "The pull request conflicts with its base."


class Followed(BaseModel):
    run: str
    label: str
    url: str
    base: str | None
    state: str
    commit: str
    needs: str
    handled: list[str]


@dataclass
class Pace:
    followed: Followed
    reader: Reader | None = None
    report: dict[str, Any] = field(default_factory=dict)
    quiet_since: float = field(default_factory=time.monotonic)
    due: float = 0
    # How often its fix has waited to be pushed.
    pushes: int = 0


@dataclass
class PullWatch:
    name: str
    repository: Repository
    link: AsyncClient
    # This is called with the kind of a line for the worker's log, and its text.
    tell: Callable[[str, str], None]
    paces: dict[str, Pace] = field(default_factory=dict)
    rest: float = FIRST_REST
    rests_until: float = 0

    async def keep(self) -> NoReturn:
        while True:
            with suppress(HiveError):  # The seats say so if the server is away.
                await self.look_at_those_due()
            await asyncio.sleep(LIST_EVERY_SECONDS)

    async def look_at_those_due(self) -> None:
        listed = (await self.link.get("/pull-requests", repository=self.name))["items"]
        self.paces = {each.run: self._pace(each) for each in map(Followed.model_validate, listed)}
        shortest = max(SHORTEST_PAUSE, SHORTEST_FOR_EACH * len(listed))
        longest = max(LONGEST_PAUSE, LONGEST_FOR_EACH * len(listed))
        for pace in sorted(self.paces.values(), key=lambda pace: pace.due):
            if max(pace.due, self.rests_until) <= time.monotonic():
                pace.due = time.monotonic() + longest
                await self._look(pace)
                now = time.monotonic()
                pace.due = now + min(max((now - pace.quiet_since) / 4, shortest), longest)

    def _pace(self, followed: Followed) -> Pace:
        """A request is due at once when the hive has moved it on, as when a fix waits to be pushed."""
        pace = self.paces.get(followed.run)
        if pace is None or pace.followed.url != followed.url:
            return Pace(followed)
        if pace.followed != followed:
            pace.pushes = (pace.pushes if followed.commit == pace.followed.commit else 0) + (followed.needs == "push")
            pace.followed, now = followed, time.monotonic()
            pace.quiet_since, pace.due = now, min(pace.due, now + SHORTEST_PAUSE)
            if followed.needs == "push":
                pace.due = now + min(PUSH_AGAIN * (pace.pushes - 1), LONGEST_REST)
        return pace

    async def _look(self, pace: Pace) -> None:
        followed = pace.followed
        try:
            report, self.rest = await self._read(pace), FIRST_REST
        except Exception as error:  # Whatever GitHub answered about one request, the others are still followed.
            said = cause_of(error)
            report = {"delay" if isinstance(error, Away) else "trouble": one_line(said, 1000)}
            if isinstance(error, RateLimited):
                self.rests_until, self.rest = time.monotonic() + self.rest, min(2 * self.rest, LONGEST_REST)
            if report.keys() != pace.report.keys():
                self.tell("warning", f"The pull request of {followed.label} is looked at again later. {said}")
        try:
            await self.link.post_repeatable(f"/runs/{followed.run}/pull-request", url=followed.url, **report)
        except Refused as refusal:
            self.tell("warning", f"The server refused the news of the pull request of {followed.label}. {refusal}")
            return
        if report.get("state", followed.state) != followed.state:
            self.tell("followed", f"the pull request of {followed.label}, which is {report['state']}.")
        elif report.get("diff"):
            self.tell("followed", f"the pull request of {followed.label}: {one_line(report['feedback'][0]['text'])}")
        pace.report = dict.fromkeys(report)

    async def _read(self, pace: Pace) -> dict[str, Any]:
        followed, git = pace.followed, self.repository.git
        remotes = Remotes(git, followed.base or self.repository.base)
        pace.reader = pace.reader or Reader(Pull.at(followed.url, await to_thread(host_in, git, remotes.base)))
        fields = ("state", "mergeCommit", "baseRefName", "headRefName", "headRefOid", "mergeable")
        seen = await to_thread(pace.reader.pull.view, *fields)
        if seen["state"] == "MERGED":
            with suppress(HiveError):  # A run that needs it fetches it too.
                await to_thread(pulled_base.fetch, remotes)
        if seen["state"] != "OPEN" or followed.needs not in ("feedback", "room"):
            return ending(seen)
        head, whole = seen["headRefOid"], followed.needs == "feedback"
        reading = await to_thread(pace.reader.read, head, set(followed.handled), with_logs=whole)
        conflict = Point(f"conflict:{head[:12]}", CONFLICT)
        if seen["mergeable"] == "CONFLICTING":
            reading.standing.append(conflict.key) if conflict.key in followed.handled else reading.new.append(conflict)
        change = await self._change(remotes, seen) if reading.new and whole else {}
        # GitHub takes a while to work out whether a request conflicts, so git has the last word.
        points = [each for each in reading.new if each != conflict or change.get("conflicts", True)]
        found = {"feedback": list(map(asdict, points)), "standing": reading.standing, "unverified": reading.unverified}
        return ending(seen) | found | (change if points else {})

    async def _change(self, remotes: Remotes, seen: dict[str, Any]) -> dict[str, Any]:
        """The branch as one diff, with what people have pushed to it. If it conflicts, it is put on the base's tip."""
        repository, conflicts = self.repository, list[str]()
        head = await to_thread(remotes.fetch, remotes.pushed_to, own_branch(seen["headRefName"]))
        tip = await to_thread(remotes.fetch, remotes.target, seen["baseRefName"])
        if not (head and tip):
            raise HiveError(f"{remotes.pushed_to} has no branch {seen['headRefName']}, or its base is gone.")
        base, tree = await to_thread(repository.git, "merge-base", tip, head), f"{head}^{{tree}}"
        if seen["mergeable"] == "CONFLICTING":
            squashed = await to_thread(repository.commit, tree, base, "The pull request")
            async with checked_out(repository, tip) as worktree:
                marked, conflicts = await to_thread(destinations.replay, worktree, squashed)
            base, tree = (tip, marked) if conflicts else (base, tree)
        diff = await to_thread(repository.diff, base, tree)
        if not diff or len(diff.encode()) > MAX_DIFF_BYTES:
            raise HiveError(f"Its branch changes {'more than a run can hold' if diff else 'nothing'}.")
        return {"head": head, "base_commit": base, "diff": diff, "conflicts": conflicts}
