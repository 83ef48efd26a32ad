"""Runs a repository's set-up and checks on a commit, and keeps the ends of their output."""

import asyncio
import time
from asyncio import to_thread
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import Literal

from filelock import AsyncFileLock

from hivecenter.step_log import LogKind
from hivecenter.worker import log
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.worktrees import Worktree, checked_out, to_the_end
from hivecenter.worker.checks import dependencies
from hivecenter.worker.checks.config import Config
from hivecenter.worker.checks.tallies import Tally
from hivecenter.worker.sandbox import canaries, network, processes
from hivecenter.worker.sandbox.confinement import Rights, Sandbox, Unconfined

# The start says what ran, and the end what went wrong.
HEAD, TAIL = 3000, 12_000
# For how long this process may be frozen before the command is ended.
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class CheckResult:
    name: str
    command: str
    status: Literal["passed", "failed", "timed_out"]
    exit_code: int | None
    seconds: float
    output: str
    failed_on_base: bool = False
    flaky: bool = False
    flaky_on_base: bool = False
    sandboxed: bool = True

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def tally(self) -> Tally | None:
        """A flaky check holds the output of its failure, which says nothing of the try that passed."""
        return Tally.of(self.output, log.LEFT_OUT not in self.output) if self.passed and not self.flaky else None


async def run_command(
    name: str, command: str, sandbox: Sandbox | Unconfined, rights: Rights, limit: float
) -> CheckResult:
    """When it returns, or is cancelled, every process that the command started has ended."""
    output, decoder = log.Excerpt(first=HEAD, last=TAIL), log.decoder()
    started, exit_code = time.monotonic(), None
    # With -e, a command of several lines fails if any line does.
    shell = ["/bin/sh", "-ec" if "\n" in command else "-c", command]
    (step_log := log.current()).add(LogKind.COMMAND, command)
    async with sandbox.start(shell, rights, PATIENCE_SECONDS, talks=False) as child:
        try:
            with closing(log.Stream(step_log, LogKind.OUTPUT)) as live:
                async with asyncio.timeout(limit):
                    while child.process.stdout and (chunk := await child.process.stdout.read(processes.CHUNK_BYTES)):
                        output.add(text := decoder.decode(chunk))
                        live.write(text)
                    exit_code = await child.process.wait()
        except TimeoutError:
            output.add(f"\n[Ended after the time limit of {limit:g} s.]\n")
        seconds = round(time.monotonic() - started, 2)
    status: Literal["passed", "failed", "timed_out"] = (
        "timed_out" if exit_code is None else "failed" if exit_code else "passed"
    )
    ending = "Ended at its time limit" if exit_code is None else f"Exit status {exit_code}"
    step_log.add(LogKind.RESULT if exit_code == 0 else LogKind.ERROR, f"{ending}, after {seconds:g} s")
    text = await asyncio.to_thread(output.shown, for_server=True)
    text += await asyncio.to_thread(sandbox.explain, command, text, in_setup=name == SETUP) if exit_code != 0 else ""
    return CheckResult(name, command, status, exit_code, seconds, text, sandboxed=sandbox.confined)


def _settled(first: CheckResult, second: CheckResult) -> CheckResult:
    """Of a flaky check, the failure's output is what a reader wants."""
    if first.passed == second.passed:
        return first
    good, bad = (first, second) if first.passed else (second, first)
    return replace(good, flaky=True, output=f"[It passed on one try. On the other it printed:]\n{bad.output}")


# The name under which a set-up command that failed is reported.
SETUP = "setup"


@dataclass(frozen=True)
class History:
    """What one worker has seen of a repository's checks."""

    # Each tree on which all the checks passed, with their commands.
    passed: set[tuple[str, ...]] = field(default_factory=set)
    # Each tree and name of a check that both failed and passed on it.
    flaky: set[tuple[str, str]] = field(default_factory=set)
    # The bases on which a change's failing check has failed too.
    failed: set[str] = field(default_factory=set)
    # For each tree on which all the checks ran, with their commands: what each check counted.
    tallies: dict[tuple[str, ...], dict[str, Tally | None]] = field(default_factory=dict)
    # The public hosts that a set-up has reached, other than package sources and those that the user named.
    setup_hosts: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Checker:
    repository: Repository
    config: Config
    # This is called with what is about to run.
    announce: Callable[[str], None] = lambda text: None
    history: History = field(default_factory=History)

    async def check(self, commit: str, base: str | None) -> list[CheckResult]:
        """Whatever fails, even once, is run on `base` too, to tell whether the change is to blame."""
        results = await self.run_twice(commit) if self.config.checks else []
        if base is None or not (suspect := [each.name for each in results if each.flaky or not each.passed]):
            return results
        on_base = await self.run_twice(base, self._up_to(suspect[-1]), "On the base, running")
        failing, tree = {each.name for each in on_base if not each.passed}, await to_thread(self.repository.tree, base)
        if failing:
            self.history.passed.discard(await self._key(base))
            self.history.failed.add(base)
        return [
            replace(
                each,
                failed_on_base=each.name in failing and not each.passed,
                flaky_on_base=each.flaky and (each.name in failing or (tree, each.name) in self.history.flaky),
            )
            for each in results
        ]

    async def has_passed(self, commit: str) -> bool:
        return await self._key(commit) in self.history.passed

    async def tallies(self, commit: str) -> dict[str, Tally | None] | None:
        """By the check's name, if this worker has run the checks on these files."""
        return self.history.tallies.get(await self._key(commit))

    async def run_twice(
        self, commit: str, checks: Mapping[str, str] | None = None, verb: str = "Running"
    ) -> list[CheckResult]:
        """A check fails only if it fails again in another fresh worktree. One that passes once is flaky."""
        results = await self.run(commit, checks, verb)
        if results[0].name == SETUP:
            results = await self.run(commit, checks, verb)
        if failed := [each.name for each in results if not each.passed and each.name != SETUP]:
            again = {each.name: each for each in await self.run(commit, self._up_to(failed[-1]), "Trying again:")}
            results = [_settled(each, again.get(each.name, each)) for each in results]
        key = await self._key(commit)
        self.history.flaky.update((key[0], each.name) for each in results if each.flaky)
        if checks is None:
            self.history.tallies[key] = {each.name: each.tally for each in results}
            if all(each.passed for each in results):
                self.history.passed.add(key)
        return results

    async def run(
        self, commit: str, checks: Mapping[str, str] | None = None, verb: str = "Running"
    ) -> list[CheckResult]:
        """Runs these checks, or all, on a commit in a fresh sandbox. If the set-up fails, that is the only result."""
        async with self._turn(), self.opened(commit) as sandbox:
            failure = await self.set_up(sandbox)
            if failure and self.config.setup:
                return [failure]
            results = []
            for name, command in (checks or self.config.checks).items():
                self.announce(f"{verb} {command}")
                results.append(await run_command(name, command, sandbox, Rights(), self.config.timeout_seconds))
            # An install that the user did not ask for fails no change, but may be why a check failed.
            note = f"\n[Before this, “{failure.command}” failed:]\n{failure.output[-2000:]}" if failure else ""
            return [result if result.passed else replace(result, output=result.output + note) for result in results]

    @asynccontextmanager
    async def opened(
        self, commit: str, agent: Sequence[str] = (), *, installs: bool = False
    ) -> AsyncIterator[Sandbox | Unconfined]:
        """A worktree of a commit in its sandbox, both of which are removed afterwards.

        The sandbox can also run the command line `agent`. `installs` says that this may add packages.
        """
        async with checked_out(self.repository, commit) as worktree:
            yield await to_the_end(lambda: self._confine(worktree, agent, installs))

    async def set_up(self, sandbox: Sandbox | Unconfined) -> CheckResult | None:
        """Returns the command that failed, if one did. What this adds to the worktree stays out of its diff."""
        if not (lines := await to_thread(self._set_up_commands, sandbox.worktree)):
            return None
        sources = await to_thread(network.package_sources, self.repository.root)
        # An install that the user did not ask for runs the change's scripts, so by default it reaches only sources.
        if (hosts := self.config.allowance.setup_hosts) is None:
            hosts = ["*"] if self.config.setup else []
        rights, failure = Rights(gateway=network.Gateway([*sources, *hosts], unnamed=self.history.setup_hosts)), None
        for command in lines:
            self.announce(f"Setting up: {command}")
            if not (result := await run_command(SETUP, command, sandbox, rights, self.config.timeout_seconds)).passed:
                failure = result
                if self.config.setup:
                    break
        await to_thread(sandbox.worktree.overlook_changes)
        return failure

    def _up_to(self, last: str) -> dict[str, str]:
        """A check may need what an earlier one has built, so it is never run without those."""
        names = list(self.config.checks)
        return {name: self.config.checks[name] for name in names[: names.index(last) + 1 if last in names else 1]}

    async def _key(self, commit: str) -> tuple[str, ...]:
        return await to_thread(self.repository.tree, commit), *self.config.setup, *self.config.checks.values()

    def _confine(self, worktree: Worktree, agent: Sequence[str], installs: bool) -> Sandbox | Unconfined:
        if not self.config.sandboxed:
            worktree.bring(self.config.copy)
            return Unconfined(worktree)
        config = replace(self.config, setup=self._set_up_commands(worktree))
        return Sandbox(canaries.proven(), config, worktree, agent, installs=installs or bool(config.setup))

    def _set_up_commands(self, worktree: Worktree) -> Sequence[str]:
        """Without a sandbox, an install would change the user's own environment, so none is made up."""
        if self.config.setup or not self.config.sandboxed:
            return self.config.setup
        return dependencies.installs(worktree, list(self.config.checks.values()))

    def _turn(self) -> AbstractAsyncContextManager[object]:
        """The lock is a file, since other workers and `hivecenter gate` run the same checks."""
        if not self.config.one_at_a_time:
            return nullcontext()
        self.announce("Waiting for its turn to run the checks")
        return AsyncFileLock(self.repository.common / "hivecenter-checks.lock", run_in_executor=False)
