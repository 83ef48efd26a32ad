"""A `merge` step that undoes a merged change with one checked commit. Doing it twice is harmless."""

import hashlib
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import BaseModel

from hivecenter.git import GitFailed
from hivecenter.text import one_line
from hivecenter.worker.checkout.repository import unmerged
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.checkout.worktrees import Worktree, checked_out
from hivecenter.worker.checks.step import unknown_checks
from hivecenter.worker.link import Run
from hivecenter.worker.merge import destinations
from hivecenter.worker.merge.destinations import Branch
from hivecenter.worker.merge.pull_request import PullRequest
from hivecenter_client.errors import HiveError


class RevertRequest(BaseModel):
    # The commit that is on record as the merge, and the run's diff.
    reverts: str
    change: str
    diff_sha256: str | None
    base: str | None
    pull_request: bool
    message: str
    body: str


@dataclass(frozen=True)
class Revert:
    workspace: Workspace
    run: Run
    step_id: str
    request: RevertRequest
    announce: Callable[[str], None]
    confirm: Callable[[], Awaitable[None]]

    async def attempt(self) -> dict[str, Any]:
        repository, request, run = self.workspace.repository, self.request, self.run
        base, branch = request.base or repository.base, f"{run.branch_name}-revert"
        destination = (
            PullRequest(repository, base, branch, request.message, request.body)
            if request.pull_request
            else Branch(repository, base, branch, f"hivecenter revert {run.label} {self.step_id}")
        )
        tip = await to_thread(destination.tip)
        if done := await to_thread(destination.delivered, tip):
            return {"status": "reverted", "commit": done}
        if not await to_thread(repository.obtain, request.reverts):
            raise HiveError(f"{repository.root} lacks {request.reverts[:12]}, the merge of {run.label}. Pull it first.")
        undone = request.reverts if await to_thread(self._merge_is_the_change) else await self._change_as_commit()
        async with checked_out(repository, tip) as worktree:
            tree = await to_thread(_without, worktree, undone, destination.name)
        if tree == await to_thread(repository.tree, tip):  # It was undone by hand, or reset away.
            return {"status": "reverted", "commit": tip}
        checks = await self._check(tree, tip, destination.name)
        commit = await to_thread(destinations.in_users_name, repository, tree, tip, request.message)
        await self.confirm()
        self.announce("Opening the pull request" if request.pull_request else f"Reverting on {base}")
        commit, url = await to_thread(destination.deliver, tip, commit)
        return {"status": "reverted", "commit": commit, "url": url, "checks": checks}

    def _merge_is_the_change(self) -> bool:
        """Whether the commit on record brought all of the change and nothing else.

        One that was squashed by hand may hold other work too, and a rebased pull request ends in its last fix.
        """
        repository, request = self.workspace.repository, self.request
        if request.pull_request:
            merged_whole = repository.commit_at(f"{request.reverts}^2")
            return bool(merged_whole) or destinations.applies(repository, f"{request.reverts}^", request.change)
        message = repository.git("log", "--max-count=1", "--no-show-signature", "--format=%B", request.reverts)
        trailers = (line for line in message.splitlines() if line.startswith("Hivecenter-Run: "))
        return [line.rpartition("/")[2] for line in trailers] == [self.run.label]

    async def _change_as_commit(self) -> str:
        request = self.request
        if hashlib.sha256(request.change.encode()).hexdigest() != request.diff_sha256:
            raise HiveError(
                f"A text was erased from the diff of {self.run.label}, and no commit holds just that change. "
                "Undo it with git."
            )
        change = await self.workspace.combine(self.run, {"it": request.change})
        if change.conflicts:
            raise HiveError(f"The change does not fit the commit that it was written on: {change.conflicts['it']}.")
        return change.commit

    async def _check(self, tree: str, tip: str, base: str) -> list[dict[str, Any]]:
        if unknown := await unknown_checks(self.workspace, self.run):
            raise HiveError(
                f"A revert is checked, and `{unknown[0]}` is not in hivecenter.toml. "
                "Give it with --check, to `hivecenter revert` or to the worker."
            )
        commit = await to_thread(self.workspace.repository.commit, tree, tip, self.request.message)
        results = await (await self.workspace.checker(tip, self.announce)).check(commit, tip)
        if failed := [result for result in results if not result.passed]:
            too = ", as it does now" if all(result.failed_on_base for result in failed) else ""
            printed = one_line(failed[0].output[-500:])
            raise HiveError(
                f"Without {self.run.label}, {base} would fail {', '.join(result.name for result in failed)}{too}. "
                f"Revert or mend what depends on it first.{printed and f' The check ends with: {printed}'}"
            )
        return [asdict(result) for result in results]


def _without(worktree: Worktree, commit: str, base: str) -> str:
    """The worktree's tree, less what that commit changed."""
    git = worktree.git
    try:
        git("revert", "--no-commit", "--mainline=1", commit)
    except GitFailed:
        if conflicts := unmerged(git):
            raise HiveError(
                f"It conflicts with later changes on {base}, in {one_line(', '.join(conflicts), 500)}. "
                "Revert those first, or undo it with git and then ask again."
            ) from None
        raise
    return git("write-tree")
