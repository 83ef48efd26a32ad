"""A worker's checks: on a change, as a `check` step in which no coding agent has a say, and on the base."""

import asyncio
import time
from asyncio import to_thread
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

from hivecenter.git import changes
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.checkout.worktrees import checked_out
from hivecenter.worker.checks import evidence
from hivecenter.worker.checks.checker import SETUP, CheckResult
from hivecenter.worker.checks.config import FILE, BadConfig
from hivecenter.worker.link import Run, Step
from hivecenter.worker.merge.destinations import replay
from hivecenter_client.errors import HiveError

# The name under which a diff that does not fit its base is reported.
APPLY = "apply"

LOOK_EVERY_SECONDS = 0.5
# The cause may be outside the repository, such as a database that is down. So a base that fails is tried again, after
# pauses that double.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 30.0, 900.0


# A `check` step. No coding agent sees it or has a say in it.


async def carry_out(workspace: Workspace, run: Run, step: Step, announce: Callable[[str], None]) -> dict[str, Any]:
    if written_on := step.input.get("written_on"):
        return {"checks": []} | await _move(workspace, run, step.input["diff"], written_on)
    report = await _check(workspace, run, step, announce)
    base, git = await workspace.base_of(run), workspace.repository.git
    return report | {"base_secrets": await to_thread(changes.held_by_base, git, base, step.input["diff"])}


async def _move(workspace: Workspace, run: Run, diff: str, written_on: str) -> dict[str, Any]:
    """Puts a change on the run's base, with markers where it conflicts."""
    repository, base = workspace.repository, await workspace.base_of(run)
    start = await to_thread(repository.obtain, written_on) or base
    change = await to_thread(repository.combine, start, {"it": diff}, run.label)
    if change.conflicts:
        return {"error": f"It does not fit the commit {start[:12]}: {change.conflicts['it']}."}
    async with checked_out(repository, base) as worktree:
        try:
            tree, conflicts = await to_thread(replay, worktree, change.commit)
        except HiveError as error:
            return {"error": str(error)}
    moved = await to_thread(repository.diff, base, tree)
    return {"rebased": moved, "conflicts": conflicts} if moved else {"error": "The base holds all of it already."}


async def _check(workspace: Workspace, run: Run, step: Step, announce: Callable[[str], None]) -> dict[str, Any]:
    base, proof = await workspace.base_of(run), step.input.get("proof")
    checker = await workspace.checker(base, announce)
    if not checker.config.checks:
        return {"checks": []}
    combined = await workspace.combine(run, {"change": step.input["diff"]} | ({"proof": proof} if proof else {}))
    problem = " ".join(f"The {name} cannot be checked: {why}." for name, why in combined.conflicts.items())
    if problem and proof:
        return {"checks": [], "error": problem}
    if problem:
        return {"checks": [asdict(CheckResult(APPLY, "git apply", "failed", 1, 0, problem))]}
    results = await checker.check(combined.commit, None if proof else base)
    if proof and results[0].name == SETUP:  # A failed set-up says nothing about the finding.
        return {"checks": [], "error": f"The set-up failed: {results[0].output[-1000:]}"}
    if not proof and all(result.passed for result in results) and await checker.tallies(base) is None:
        await checker.run_twice(base, verb="On the base, running")  # The base moved before this worker saw it.
    found = None if proof else await evidence.gather(checker, base, combined.commit, results)
    return {"checks": [asdict(result) for result in results], "evidence": found}


async def unknown_checks(workspace: Workspace, run: Run) -> list[str]:
    """Returns the run's checks that came from another worker's flags. A command from the server is never run."""
    known = (await workspace.checker(run.base_commit)).config.checks.values()
    commands = (check.command for check in run.checks if check.name not in (SETUP, APPLY))
    return [command for command in dict.fromkeys(commands) if command not in known]


# Runs the checks on a repository's base whenever it has moved, so that no change is blamed for a broken base.


@dataclass
class BaseWatch:
    name: str
    workspace: Workspace
    # This is called with the kind of a line for the worker's log, and its text.
    tell: Callable[[str, str], None]
    commit: str | None = None
    failing: bool = False
    due: float = float("inf")
    pause: float = FIRST_PAUSE_SECONDS

    async def keep(self) -> NoReturn:
        while True:
            await asyncio.sleep(LOOK_EVERY_SECONDS)
            await self.look()

    async def look(self) -> None:
        """A fault of this machine or of the server says nothing about the base, so that is only tried again."""
        history = self.workspace.history
        try:
            tip = await to_thread(self.workspace.repository.tip)
            if tip == self.commit and time.monotonic() < self.due and (self.failing or tip not in history.failed):
                return
            self.commit, self.due = tip, float("inf")
            history.failed.discard(tip)
            await self._judge(tip)
        except (HiveError, OSError) as error:
            if self.due == float("inf"):
                self.tell("warning", f"The base of {self.name} could not be checked. {error}")
            self.due = time.monotonic() + FIRST_PAUSE_SECONDS

    async def _judge(self, tip: str) -> None:
        results = await self._run(tip)
        await self._report(tip, checks=[asdict(result) for result in results])
        failed, where = [result.name for result in results if not result.passed], self.workspace.repository.base
        if failed and not self.failing:
            problem = f"{', '.join(failed)} fails on {where} of {self.name}, with no change applied."
            self.tell("warning", f"{problem} Its items wait until that is mended. See `hivecenter inbox`.")
        elif self.failing and not failed:
            self.tell("serving", f"{self.name} again: its checks pass on {where}.")
        self.pause = min(2 * self.pause, LONGEST_PAUSE_SECONDS) if failed and self.failing else FIRST_PAUSE_SECONDS
        self.failing, self.due = bool(failed), time.monotonic() + self.pause if failed else float("inf")

    async def _run(self, tip: str) -> list[CheckResult]:
        """A base that a merge has just made holds the files that were checked for that merge, and is not run again."""
        try:
            checker = await self.workspace.checker(tip)
        except BadConfig as error:
            return [CheckResult(SETUP, FILE, "failed", 1, 0, str(error))]
        if not checker.config.checks or await checker.has_passed(tip):
            return []
        if not self.failing:
            self.tell("checking", f"{self.name}, on {self.workspace.repository.base} at {tip[:7]}.")
        commands = len(checker.config.checks) + len(checker.config.setup)
        await self._report(tip, seconds=2 * commands * checker.config.timeout_seconds)
        return await checker.run_twice(tip)

    async def _report(self, tip: str, **fields: Any) -> None:
        where = {"repository": self.name, "base": self.workspace.repository.base, "commit": tip}
        await self.workspace.link.post_repeatable("/base-checks", **where, **fields)
