"""The seats of a worker, each of which claims steps until the worker is stopped."""

import asyncio
import hashlib
import secrets
import signal
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from hivecenter.home import Home, write_private
from hivecenter.worker.agent import tools
from hivecenter.worker.agent.conversation import CodingAgent
from hivecenter.worker.agent.programs import Program
from hivecenter.worker.checkout import branches, worktrees
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.workspace import Served
from hivecenter.worker.checks.config import FILE, Flags
from hivecenter.worker.checks.step import BaseWatch
from hivecenter.worker.link import WAIT_SECONDS, Step, WorkerSeat, first_of, patient
from hivecenter.worker.merge.pull_watch import PullWatch
from hivecenter.worker.steps import News, StepRunner, Stopped
from hivecenter_client.cancellation import in_thread
from hivecenter_client.errors import HiveError, Refused
from hivecenter_client.rest import AsyncClient, Client

DEFAULT_SEATS = 4


@asynccontextmanager
async def seats_taken(link: AsyncClient, prefix: str, wanted: int | None) -> AsyncIterator[list[WorkerSeat]]:
    """Takes the first free names of PREFIX-1, PREFIX-2 and so on. A token that cannot add agents is the only seat."""
    with ExitStack() as held:
        try:
            seats = await _take(link, prefix, wanted or DEFAULT_SEATS, held)
        except Refused as refusal:
            if refusal.status != 403:
                raise
            if (wanted or 1) > 1:
                raise HiveError(f"{refusal} Use an admin's token for {wanted} seats, or leave out --seats.") from None
            seats = [WorkerSeat("this token's agent", link)]
        yield seats


async def _take(link: AsyncClient, prefix: str, wanted: int, held: ExitStack) -> list[WorkerSeat]:
    seats: list[WorkerSeat] = []
    folder, names = _folder(link), (f"{prefix}-{number}" for number in count(1))
    while len(seats) < wanted:
        name = next(names)
        file = folder / _digest(name.casefold())
        try:
            held.enter_context(FileLock(file.with_suffix(".lock"), timeout=0))
        except Timeout:  # Another worker on this machine has that seat.
            continue
        if seat := await _new(link, name, file) or await _kept(link, name, file):
            seats.append(seat)
    return seats


async def _kept(link: AsyncClient, name: str, file: Path) -> WorkerSeat | None:
    """An agent of that name that is not ours is left alone."""
    if not file.exists():
        return None
    seat = _seat(link, name, file.read_text())
    try:
        await seat.link.get(f"/agents/{name}")
    except Refused as refusal:
        if refusal.status == 429 or refusal.status >= 500:  # These errors do not show who owns the agent.
            raise
        return None
    return seat


async def _new(link: AsyncClient, name: str, file: Path) -> WorkerSeat | None:
    """An agent whose token got lost would stay in the hive with nobody in its seat, and reviews would wait for it.

    So the request's Idempotency-Key is kept until the token is. A replayed reply has no token, and gets a new one.
    """
    key = file.with_suffix(".key")
    if not key.exists():
        write_private(key, secrets.token_hex(16))
    try:
        added = await in_thread(partial(link.client.post_under, key.read_text(), "/agents", name=name))
        token = added["token"] or (await link.post_repeatable(f"/agents/{name}/token"))["token"]
    except Refused as refusal:
        if refusal.status < 500:
            key.unlink()
        if refusal.code == "name_taken":
            return None
        raise
    write_private(file, token)
    key.unlink()
    return _seat(link, name, token)


def _seat(link: AsyncClient, name: str, token: str) -> WorkerSeat:
    return WorkerSeat(name, replace(link, client=replace(link.client, token=token)))


def _folder(link: AsyncClient) -> Path:
    home, client = Home.locate(), link.client
    home.create()
    # The local server keeps its agents whichever port it is started on.
    server = "" if (local := home.server()) and local.url == client.url else client.url
    folder = home.path / "seats" / _digest(server + client.prefix.lower())
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


# With these the server refuses a claim by an agent that was removed or demoted, or whose hive is gone.
SHUT_OUT = (401, 403, 404)
PAUSE_SECONDS = 2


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
    more_repositories: Sequence[Repository] = ()
    flags: Flags = field(default_factory=Flags)

    async def work(self) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # `nohup` ignores SIGHUP.
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        link, repositories = patient(self.client), list(dict.fromkeys([self.repository, *self.more_repositories]))
        served = Served(repositories, link, self.flags)
        async with tools.serving() as toolbox:
            agent = CodingAgent(self.program, toolbox, self.allowed, self.permission_timeout)
            runner = StepRunner(served, agent, self.report, stopping)
            with suppress(Stopped):
                for repository in repositories:
                    await asyncio.to_thread(worktrees.remove_abandoned, repository)
                checker = await next(iter(served.workspaces.values())).checker(None)
                await agent.try_out(checker, runner.until_stopped())
                watches = [BaseWatch(name, each, self._tell) for name, each in served.workspaces.items()]
                pulls = [PullWatch(name, each.repository, link, self._tell) for name, each in served.workspaces.items()]
                await first_of(asyncio.gather(*(watch.look() for watch in watches)), runner.until_stopped())
                async with seats_taken(link, self.name, self.seats) as taken:
                    # From this claim on the server knows what is served, so a run that starts at once is checked.
                    first = [await _claim(runner, seat, 0, rested=True) for seat in taken]
                    for repository in repositories:
                        for news in await asyncio.to_thread(list, self._about(repository)):
                            self.report(news)
                    names, roots = (seat.name for seat in taken), (str(each.root) for each in repositories)
                    self.report(
                        News("ready", f"{', '.join(names)} will work on {', '.join(roots)}. Ctrl-C stops them.")
                    )
                    seated = asyncio.gather(*(_sit(runner, *pair) for pair in zip(taken, first, strict=True)))
                    sweeps = (branches.keep_tidy(repository, link) for repository in repositories)
                    await first_of(seated, *sweeps, *(watch.keep() for watch in watches), *map(PullWatch.keep, pulls))
        if not stopping.is_set():
            raise HiveError("No seat is left in the hive.")

    def _tell(self, event: str, text: str) -> None:
        self.report(News(event, text))

    def _about(self, repository: Repository) -> Iterator[News]:
        name, checks = repository.name(), repository.config().with_flags(self.flags).checks
        within = repository.within and f" Agents start in {repository.within}."
        yield News("serving", f"{name}, from {repository.base}. Checks: {', '.join(checks) or 'none'}.{within}")
        if not checks:
            yield News(
                "warning", f"Nothing will test a change to {name}. Commit a {FILE} with checks, or give --check."
            )
        if not self.flags.sandboxed:
            yield News("warning", "There is no sandbox. Agents' code runs as you, with your files and your keys.")
        if repository.has_uncommitted_changes():
            yield News("warning", f"Agents start from {repository.base}, and will not see uncommitted changes.")
        if empty := worktrees.empty_submodules(repository.root):
            yield News("warning", f"{', '.join(empty)} is empty. To fill it, run `git submodule update --init`.")


async def _claim(runner: StepRunner, seat: WorkerSeat, wait: float, **more: bool) -> Step | None:
    claiming = seat.link.post("/steps/claim", wait=wait, **more, **await runner.served.offer())
    return Step.model_validate(claim) if (claim := await first_of(claiming, runner.until_stopped())) else None


async def _sit(runner: StepRunner, seat: WorkerSeat, claimed: Step | None) -> None:
    """A seat leaves only when it may claim no more, since the others cannot review what they wrote themselves."""
    while claimed or not runner.stopping.is_set():
        step = None
        try:
            step, claimed = claimed or await _claim(runner, seat, WAIT_SECONDS), None
            await runner.carry_out(seat, step) if step else await runner.served.catch_up(seat.link)
        except Stopped:
            return
        except (HiveError, OSError) as error:
            if not step and isinstance(error, Refused) and error.status in SHUT_OUT:
                runner.report(News("left", str(error), seat.name))
                return
            runner.report(News("warning", str(error), seat.name))
            await asyncio.sleep(PAUSE_SECONDS)
