"""Fill the seats, and have each claim steps until the worker is stopped."""

import asyncio
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import httpx2

from hivecenter.errors import CommandFailed
from hivecenter.rest import Client, Refused
from hivecenter.worker import seats
from hivecenter.worker.agent import tools
from hivecenter.worker.agent.approvals import Answer
from hivecenter.worker.agent.calls import Call
from hivecenter.worker.agent.listener import Listener
from hivecenter.worker.agent.programs import Program
from hivecenter.worker.agent.session import START_SECONDS, started
from hivecenter.worker.agent.usage import Meter
from hivecenter.worker.checkout import worktrees
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.link import WAIT_SECONDS, Link, Step
from hivecenter.worker.mailbox import Mailbox
from hivecenter.worker.racing import first_of
from hivecenter.worker.seats import WorkerSeat
from hivecenter.worker.steps import News, StepRunner, Stopped


@dataclass(frozen=True)
class Crew:
    client: Client
    program: Program
    repository: Repository
    name: str
    seats: int | None
    allowed: Sequence[str]
    permission_timeout: float
    report: Callable[[News], None]

    async def work(self) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # As `nohup` asks.
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        http = httpx2.AsyncClient(timeout=WAIT_SECONDS + 15, limits=httpx2.Limits(max_connections=None))
        async with http, tools.serving() as toolbox:
            link = Link(http, self.client)
            workspace = Workspace(self.repository, link)
            runner = StepRunner(
                self.program, workspace, toolbox, self.allowed, self.permission_timeout, self.report, stopping
            )
            with suppress(Stopped):
                await self._prepare(runner)
                async with seats.taken(link, self.name, self.seats) as taken:
                    names = ", ".join(seat.name for seat in taken)
                    self.report(News("ready", f"{names} will work on {self.repository.root}. Ctrl-C stops them."))
                    await asyncio.gather(*(_sit(runner, seat) for seat in taken))
        if not stopping.is_set():
            raise CommandFailed("No seat is left in the hive.")

    async def _prepare(self, runner: StepRunner) -> None:
        """A program that cannot start, or is signed out, would otherwise fail every step that it claims."""
        repository = self.repository
        await asyncio.to_thread(worktrees.remove_abandoned, repository)
        if await asyncio.to_thread(repository.has_uncommitted_changes):
            self.report(News("warning", f"Agents start from {repository.base}, and will not see uncommitted changes."))
        async with (
            worktrees.checked_out(repository, f"{repository.base}^{{commit}}") as worktree,
            started(
                self.program, worktree.folder, False, Listener(Mailbox(), Meter(), _refuse), START_SECONDS
            ) as trial,
        ):
            await first_of(trial.begin(None), runner.until_stopped())


async def _refuse(call: Call) -> Answer:
    return Answer(False)


async def _sit(runner: StepRunner, seat: WorkerSeat) -> None:
    while not runner.stopping.is_set():
        try:
            if claim := await first_of(seat.link.post("/steps/claim", wait=WAIT_SECONDS), runner.until_stopped()):
                await runner.carry_out(seat, Step.model_validate(claim))
        except Stopped:
            return
        except Refused as refusal:
            runner.report(News("left", str(refusal), seat.name))
            return
        except CommandFailed as error:
            runner.report(News("warning", str(error), seat.name))
