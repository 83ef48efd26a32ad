"""Set a worktree up, and run a repository's checks on a change."""

from asyncio import to_thread
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace

from filelock import AsyncFileLock

from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.worktrees import Worktree, checked_out
from hivecenter.worker.checks import commands, environment
from hivecenter.worker.checks.commands import CheckResult
from hivecenter.worker.checks.config import Config

# The name under which a set-up command that failed is reported.
SETUP = "setup"


@dataclass(frozen=True)
class Checker:
    repository: Repository
    config: Config
    # Is told what is about to run.
    announce: Callable[[str], None] = lambda text: None

    async def check(self, commit: str, base: str | None) -> list[CheckResult]:
        """Whatever fails is run again on `base`, to tell whether the change is to blame."""
        if not self.config.checks:
            return []
        results = await self._run(commit, self.config.checks, "Running")
        failed = {result.name for result in results if not result.passed}
        if not failed or base is None:
            return results
        again = {name: command for name, command in self.config.checks.items() if name in failed}
        on_base = {result.name for result in await self._run(base, again, "On the base, running") if not result.passed}
        return [replace(result, failed_on_base=result.name in failed & on_base) for result in results]

    async def set_up(self, worktree: Worktree) -> CheckResult | None:
        """Returns the command that failed, if one did. What this adds to the worktree stays out of its diff."""
        await to_thread(worktree.bring, self.config.copy)
        failure = None
        for command in self.config.setup:
            self.announce(f"Setting up: {command}")
            if not (result := await self._command(worktree, SETUP, command)).passed:
                failure = result
                break
        if self.config.setup:
            await to_thread(worktree.overlook_changes)
        return failure

    async def _run(self, commit: str, checks: Mapping[str, str], verb: str) -> list[CheckResult]:
        async with self._turn(), checked_out(self.repository, commit) as worktree:
            if failure := await self.set_up(worktree):
                return [failure]
            results = []
            for name, command in checks.items():
                self.announce(f"{verb} {command}")
                results.append(await self._command(worktree, name, command))
            return results

    def _turn(self) -> AbstractAsyncContextManager[object]:
        """The lock is a file, since other workers and `hivecenter gate` run the same checks."""
        if not self.config.one_at_a_time:
            return nullcontext()
        self.announce("Waiting for its turn to run the checks")
        return AsyncFileLock(self.repository.common / "hivecenter-checks.lock", run_in_executor=False)

    async def _command(self, worktree: Worktree, name: str, command: str) -> CheckResult:
        env = await to_thread(environment.inside, worktree.folder, self.repository.root)
        return await commands.run(name, command, worktree.folder, env, self.config.timeout_seconds)
