"""Carry out one claimed step, from its worktree to its report."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from hivecenter.durations import spell
from hivecenter.step_log import LogKind
from hivecenter.text import one_line
from hivecenter.worker import log, rests
from hivecenter.worker.causes import cause_of
from hivecenter.worker.checkout.workspace import Served, Workspace
from hivecenter.worker.checks import step
from hivecenter.worker.link import Lease, Run, Step, WorkerSeat, end, first_of
from hivecenter.worker.merge.step import carry_out
from hivecenter_client.errors import HiveError, Refused, ServerAway

LAST_CALL_SECONDS = 5
# These kinds of step need no coding agent.
MECHANICAL = ("integrate", "check", "merge")

Tell = Callable[[str, str], None]


class Stopped(HiveError):
    pass


@dataclass(frozen=True)
class News:
    """A line of the worker's log."""

    event: str
    text: str
    seat: str | None = None
    run: str | None = None
    step: str | None = None


class Agent(Protocol):
    async def do(self, workspace: Workspace, run: Run, lease: Lease, holding: asyncio.Task[Any], tell: Tell) -> None:
        """Completes the lease's step, unless `holding` ends first."""


@dataclass(frozen=True)
class StepRunner:
    """What all the seats of one worker share."""

    served: Served
    # It is None under `hivecenter merge`.
    agent: Agent | None
    report: Callable[[News], None]
    stopping: asyncio.Event
    streak: rests.Streak = field(default_factory=rests.Streak)

    async def carry_out(self, seat: WorkerSeat, step: Step) -> None:
        run, lease = await self.served.run(step.run), Lease(seat.link, step)

        def tell(event: str, text: str) -> None:
            self.report(News(event, text, seat.name, run.label, step.key))

        tell("started", f"attempt {step.attempt}")
        if step.kind not in ("check", "merge"):
            lease.meter.start()
        holding = asyncio.create_task(first_of(lease.keep(), self.until_stopped()))
        pause = 0.0
        lease.log.start()
        log.make_current(lease.log)
        try:
            workspace = self.served.workspace(run)
            await rests.require_room(workspace.repository)
            if step.kind != "merge" and (run.repository or step.may_return_diff):
                run = await workspace.settle_base(run, seat.link)
            if step.kind in MECHANICAL or self.agent is None:
                output = await first_of(_without_agent(workspace, run, lease, tell), asyncio.shield(holding))
                if step.kind != "merge":
                    await rests.require_room(workspace.repository)
                await lease.complete(output)
                tell("done", _outcome(output))
            else:
                await self.agent.do(workspace, run, lease, holding, tell)
                self.streak.end()
                tell("asked", one_line(str(lease.question))) if lease.question else tell("done", "")
        except Exception as error:  # Whatever went wrong with one step, the seat goes on.
            if not lease.completed:
                pause = await self._give_up(seat, run, lease, error, tell)
        finally:
            log.make_current(None)
            lease.log.close()
            await end(holding)
        if pause:
            await first_of(asyncio.sleep(pause), self.stopping.wait())
        elif branch := await first_of(self.served.publish(step.run, seat.link), self._too_late()):
            tell("branch", branch)

    async def _give_up(self, seat: WorkerSeat, run: Run, lease: Lease, error: Exception, tell: Tell) -> float:
        """Fails the step or hands it back. Returns how long the seat must claim nothing at all."""
        rest, seconds = None, 0.0
        if self.agent and not isinstance(error, Stopped | Refused | ServerAway):
            with suppress(HiveError):  # The run may be in a repository that this worker does not serve.
                agents_run = None if lease.step.kind in MECHANICAL else run.id
                rest = await self.streak.excuse(error, self.served.workspace(run).repository, agents_run)
        if rest:
            seconds = self.streak.seconds(seat.name, rest)
            tell("resting", f"for {spell(round(seconds))}. {rest}")
            report = lease.release(str(rest), seconds)
        else:
            cause = cause_of(error)
            tell("failed", cause := cause or "It failed, and gave no reason.")
            report = lease.release(cause, 0) if self.agent and isinstance(error, Stopped) else lease.fail(cause)
        with suppress(HiveError, TimeoutError):  # Then the lease is lost already, or will lapse.
            await asyncio.wait_for(report, LAST_CALL_SECONDS)
        return seconds if isinstance(rest, rests.LocalFault) else 0

    async def until_stopped(self) -> NoReturn:
        await self.stopping.wait()
        raise Stopped("“hivecenter work” was stopped.")

    async def _too_late(self) -> None:
        await self.stopping.wait()
        await asyncio.sleep(LAST_CALL_SECONDS)


async def _without_agent(workspace: Workspace, run: Run, lease: Lease, tell: Tell) -> dict[str, Any]:
    def announce(text: str) -> None:
        lease.progress = lambda: text
        lease.log.add(LogKind.STATUS, text)
        tell("progress", text)

    if lease.step.kind == "check":
        return await step.carry_out(workspace, run, lease.step, announce)
    if lease.step.kind == "merge":
        return await carry_out(workspace, run, lease.step, announce, lease.beat)
    return await workspace.integrate(run, lease.step)


def _outcome(output: dict[str, Any]) -> str:
    checks = [f"{check['name']} {check['status']}" for check in output.get("checks", ())]
    return ", ".join(filter(None, [output.get("status"), *checks, output.get("reason"), output.get("error")]))
