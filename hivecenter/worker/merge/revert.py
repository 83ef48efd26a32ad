"""A `merge` step that undoes a merged change with one checked commit. Doing it twice is harmless."""

import hashlib
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from contextlib import suppress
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

        One that was squashed or amended by hand may hold other work too. A pull request that was rebased ends in its
        last fix, and one that was fast-forwarded may end in a commit that brought in the base.
        """
        repository, request, commit = self.workspace.repository, self.request, self.request.reverts
        if request.pull_request and repository.commit_at(f"{commit}^2"):
            return self.run.label in destinations.runs_in(repository, f"{commit}^..{commit}^2")
        if request.pull_request:
            return destinations.applies(repository, f"{commit}^", request.change)
        if destinations.runs_in(repository, f"{commit}^!") != [self.run.label]:
            return False
        with suppress(GitFailed):  # The base may have renamed a file before the merge.
            before = repository.tree(f"{commit}^")
            return self._is_erased or repository.apply(commit, request.change, "--reverse") == before
        return True

    @property
    def _is_erased(self) -> bool:
        return hashlib.sha256(self.request.change.encode()).hexdigest() != self.request.diff_sha256

    async def _change_as_commit(self) -> str:
        if self._is_erased:
            raise HiveError(
                f"A text was erased from the diff of {self.run.label}, and no commit holds just that change. "
                "Undo it with git."
            )
        change = await self.workspace.combine(self.run, {"it": self.request.change})
        if change.conflicts:
            raise HiveError(f"The change does not fit the commit that it was written on: {change.conflicts['it']}.")
        return change.commit

    async def _check(self, tree: str, tip: str, base: str) -> list[dict[str, Any]]:
        if unknown := await unknown_checks(self.workspace, self.run):
            raise HiveError(
                f"A revert is checked, and “{unknown[0]}” is not in hivecenter.toml. "
                "Give it with --check, to “hivecenter revert” or to the worker."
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
