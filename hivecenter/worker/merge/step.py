"""A `merge` step: one commit on the base branch, or a pull request. Doing it twice is harmless."""

import hashlib
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import BaseModel

from hivecenter.limits import BASE_FAILS, GITHUB_AWAY
from hivecenter.worker.causes import cause_of
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.checkout.worktrees import checked_out
from hivecenter.worker.checks.step import unknown_checks
from hivecenter.worker.link import Run, Step
from hivecenter.worker.merge import destinations, pulled_base
from hivecenter.worker.merge.destinations import BaseMoved, Branch
from hivecenter.worker.merge.github import Away
from hivecenter.worker.merge.pull_request import PullRequest, Pushed
from hivecenter.worker.merge.revert import Revert, RevertRequest
from hivecenter_client.errors import HiveError

# How often the base may move while the checks run.
TRIES = 5


class Request(BaseModel):
    diff: str
    diff_sha256: str | None = None
    base: str | None = None
    base_commit: str | None = None
    pull_request: bool = False
    message: str
    body: str
    unattended: bool = False
    url: str | None = None
    onto: str | None = None


async def carry_out(
    workspace: Workspace, run: Run, step: Step, announce: Callable[[str], None], confirm: Callable[[], Awaitable[None]]
) -> dict[str, Any]:
    """`confirm` raises if the merge is no longer wanted."""
    merge = (
        Revert(workspace, run, step.id, RevertRequest.model_validate(step.input), announce, confirm)
        if step.input.get("reverts")
        else Merge(workspace, run, step.id, Request.model_validate(step.input), announce, confirm)
    )
    for _ in range(TRIES):
        try:
            return await merge.attempt()
        except BaseMoved:
            continue
        except Away as error:
            return {"status": "refused", "reason": f"{GITHUB_AWAY}. {error}"}
        except HiveError as error:
            return {"status": "refused", "reason": cause_of(error)}
    return {"status": "refused", "reason": f"The base moved {TRIES} times while the checks ran. Ask again."}


@dataclass(frozen=True)
class Merge:
    workspace: Workspace
    run: Run
    step_id: str
    request: Request
    announce: Callable[[str], None]
    confirm: Callable[[], Awaitable[None]]

    async def attempt(self) -> dict[str, Any]:
        repository, request, run = self.workspace.repository, self.request, self.run
        if hashlib.sha256(request.diff.encode()).hexdigest() != request.diff_sha256:
            raise HiveError("This merge does not carry the hash of the diff that was reviewed. Ask for it again.")
        start = await self.workspace.base_of(run) if request.base_commit else await to_thread(repository.tip)
        base = request.base or repository.base
        destination = (
            PullRequest(repository, base, run.branch_name, request.message, request.body, request.url)
            if request.pull_request
            else Branch(repository, base, run.branch_name, f"hivecenter merge {run.label} {self.step_id}")
        )
        tip, earlier = await to_thread(destination.tip), None
        if done := await to_thread(destination.delivered, tip):
            return {"status": "merged", "commit": done}
        if isinstance(destination, Branch):
            await to_thread(pulled_base.require_pulled, repository, base, tip, start)
        elif pushed := await to_thread(lambda: destination.pushed):
            earlier = await to_thread(Pushed.on, destination, pushed, request.onto, tip)
            tip = await to_thread(earlier.base_for, start)

        change = await to_thread(repository.combine, start, {"it": request.diff}, request.message)
        if change.conflicts:
            raise HiveError(f"The change does not fit {base}: {change.conflicts['it']}. Send the run back.")
        tree, checks = f"{change.commit}^{{tree}}", []
        if tip != request.base_commit:
            async with checked_out(repository, tip) as worktree:
                tree, conflicts = await to_thread(destinations.replay, worktree, change.commit)
            diff = await to_thread(repository.diff, tip, tree)
            if not diff and request.pull_request:
                raise HiveError(f"{destination.name} holds this change already. Pull it, and merge without --pr.")
            if not diff:
                return {
                    "status": "merged",
                    "commit": await to_thread(destinations.bringing, repository, request.diff, start, tip),
                }
            checks = [] if conflicts else await self._check_again(tree, tip)
            failed = any(check["status"] != "passed" for check in checks)
            # Conflict markers would carry the missing commits' lines into the change.
            if (conflicts or (failed and request.pull_request)) and not await to_thread(
                repository.git.contains, tip, start
            ):
                remedy = "Push them, or start" if request.pull_request else "Start"
                raise HiveError(
                    f"{run.label} builds on commits that {destination.name} lacks, up to {start[:12]}, and without "
                    f"them it {'conflicts' if conflicts else 'fails its checks'}. {remedy} the run again."
                )
            if conflicts:
                return {"status": "conflict", "base_commit": tip, "diff": diff, "conflicts": conflicts}
            self._refuse_without_a_fix(checks, base)
            if failed:
                return {"status": "failed_checks", "base_commit": tip, "diff": diff, "checks": checks}

        if earlier:
            return await self._add_to(earlier, tree, tip, checks)
        commit = await to_thread(destinations.in_users_name, repository, tree, tip, request.message)
        await self.confirm()
        self.announce("Opening the pull request" if request.pull_request else f"Merging into {base}")
        commit, url = await to_thread(destination.deliver, tip, commit)
        return {"status": "merged", "commit": commit, "url": url, "checks": checks}

    async def _add_to(self, earlier: Pushed, tree: str, tip: str, checks: list[dict[str, Any]]) -> dict[str, Any]:
        """Adds one commit to a branch that was pushed before. What others have pushed since is kept, and checked."""
        repository, message = self.workspace.repository, self.request.message
        tree = joined = await to_thread(repository.git, "rev-parse", tree)
        base, parents = await to_thread(earlier.parents, tip)
        there = await to_thread(repository.tree, earlier.head)
        if earlier.head != earlier.known and tree != there:
            fix = await to_thread(repository.commit, tree, earlier.known, message)
            async with checked_out(repository, earlier.head) as worktree:
                joined, conflicts = await to_thread(destinations.replay, worktree, fix)
            checks = checks if conflicts or joined in (tree, there) else await self._check_again(joined, base)
            self._refuse_without_a_fix(checks, earlier.destination.name)
            if conflicts or any(check["status"] != "passed" for check in checks):
                moved = {"base_commit": base, "diff": await to_thread(repository.diff, base, joined)}
                why = {"status": "conflict" if conflicts else "failed_checks", "conflicts": conflicts, "checks": checks}
                return why | moved | {"head": earlier.head}
        commit = earlier.head
        if joined != there or len(parents) > 1:
            commit = await to_thread(destinations.in_users_name, repository, joined, commit, message, *parents[1:])
        await self.confirm()
        self.announce("Pushing to the pull request")
        commit, url = await to_thread(earlier.destination.deliver, tip, commit)
        head = commit if joined == tree else earlier.known
        return {"status": "merged", "commit": commit, "url": url, "head": head, "checks": checks}

    def _refuse_without_a_fix(self, checks: list[dict[str, Any]], base: str) -> None:
        """No writer can mend a broken base, and only a human lets a change in that has made a check flaky."""
        failed = [check for check in checks if check["status"] != "passed"]
        if failed and all(check["failed_on_base"] for check in failed):
            names = ", ".join(check["name"] for check in failed)
            raise HiveError(f"{BASE_FAILS}: {names}, on {base}. Mend that, and then merge again.")
        flaky = [check["name"] for check in checks if check["flaky"] and not check["flaky_on_base"]]
        if flaky and self.request.unattended and not failed:
            raise HiveError(f"The check {flaky[0]} is flaky on this change, and was not on the base.")

    async def _check_again(self, tree: str, tip: str) -> list[dict[str, Any]]:
        if unknown := await unknown_checks(self.workspace, self.run):
            raise HiveError(
                f"The base has moved, so the checks must run again, and “{unknown[0]}” is not in hivecenter.toml. "
                "Give it with --check, to “hivecenter merge” or to the worker."
            )
        commit = await to_thread(self.workspace.repository.commit, tree, tip, self.request.message)
        checker = await self.workspace.checker(tip, self.announce)
        return [asdict(result) for result in await checker.check(commit, tip)]
