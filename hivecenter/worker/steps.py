"""Carry out one claimed step, from its worktree to its report."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from hivecenter.errors import CommandFailed
from hivecenter.worker.agent import results
from hivecenter.worker.agent.approvals import Approvals
from hivecenter.worker.agent.conversation import Conversation, opening
from hivecenter.worker.agent.listener import Listener
from hivecenter.worker.agent.policy import Policy
from hivecenter.worker.agent.programs import Program
from hivecenter.worker.agent.session import started
from hivecenter.worker.agent.tools import StepTools, Toolbox
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.checkout.worktrees import checked_out
from hivecenter.worker.lease import Lease
from hivecenter.worker.link import Run, Step
from hivecenter.worker.racing import end, first_of
from hivecenter.worker.seats import WorkerSeat

LAST_CALL_SECONDS = 5

Tell = Callable[[str, str], None]


class Stopped(CommandFailed):
    pass


@dataclass(frozen=True)
class News:
    """A line of the worker's log."""

    event: str
    text: str
    seat: str | None = None
    run: str | None = None
    step: str | None = None


@dataclass(frozen=True)
class StepRunner:
    """What all the seats of one worker share."""

    program: Program
    workspace: Workspace
    toolbox: Toolbox
    allowed: Sequence[str]
    permission_timeout: float
    report: Callable[[News], None]
    stopping: asyncio.Event

    async def carry_out(self, seat: WorkerSeat, step: Step) -> None:
        run, lease = await self.workspace.run(step), Lease(seat.link, step)

        def tell(event: str, text: str) -> None:
            self.report(News(event, text, seat.name, run.label, step.key))

        tell("started", f"attempt {step.attempt}")
        holding = asyncio.create_task(first_of(lease.keep(), self.until_stopped()))
        try:
            if step.kind == "integrate":
                await lease.complete(await self.workspace.integrate(run, step))
            else:
                await self._with_agent(lease, holding, run, tell)
        except Exception as error:  # Whatever went wrong with one step, the seat goes on.
            if not lease.completed:
                cause = str(error) if isinstance(error, CommandFailed) else f"The worker failed: {error!r}"
                tell("failed", cause)
                with suppress(CommandFailed, TimeoutError):  # Then the lease is lost already, or will lapse.
                    await asyncio.wait_for(lease.fail(cause), LAST_CALL_SECONDS)
        finally:
            await end(holding)
        if lease.completed:
            tell("done", "")
        if branch := await first_of(self._publish(step), self._too_late()):
            tell("branch", branch)

    async def until_stopped(self) -> NoReturn:
        await self.stopping.wait()
        raise Stopped("`hivecenter work` was stopped.")

    async def _publish(self, step: Step) -> str | None:
        return await self.workspace.publish(await self.workspace.run(step))

    async def _too_late(self) -> None:
        await self.stopping.wait()
        await asyncio.sleep(LAST_CALL_SECONDS)

    async def _with_agent(self, lease: Lease, holding: asyncio.Task[Any], run: Run, tell: Tell) -> None:
        """Only the talk is cut off when the lease ends. What is set up around it is always taken down."""
        step, writes = lease.step, lease.step.changes_files
        start = await self.workspace.starting_point(run, step)
        step_tools = StepTools(lease.link, step.id, results.asked_of_agent(step.output_schema))
        async with checked_out(self.workspace.repository, start.commit) as worktree:
            approvals = Approvals(lease, Policy(worktree.folder, writes, self.allowed), self.permission_timeout, tell)
            listener = Listener(lease.mailbox, lease.meter, approvals.answer)
            lease.progress = listener.progress
            async with started(self.program, worktree.folder, writes, listener, step.lease_seconds) as session:
                with self.toolbox.offering(step_tools) as tools:
                    talk = Conversation(lease, session, step_tools, worktree)
                    await first_of(talk.hold(tools, opening(step, step_tools.schema, start)), holding)
