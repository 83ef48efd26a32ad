"""Strike a server's processes, its worker, its disk and its clock at seeded moments, while clients use it."""

import itertools
import random
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

from hivecenter.home import Home
from tests.faults import promises
from tests.faults.calling import PATIENCE, Weather, ask
from tests.faults.clients import Clients
from tests.faults.clock import OFFSETS, Clock
from tests.faults.disk import Disk
from tests.faults.workshop import Workshop
from tests.support.provider import MockProvider
from tests.support.server import Server, eventually

PROCESSES = ("work", "web", "upkeep", "models", "beat", "redis", "postgres")
KINDS = ("kill", "freeze", "restart")


def faults(chance: random.Random, disk: Disk) -> Iterator[tuple[str, str]]:
    """Every victim in each round, and every pair of process and kind in three rounds. The first kills the worker."""
    first = [0, *chance.sample([0, 1, 2] * 2, len(PROCESSES) - 1)]
    for turn in itertools.count():
        pairs = [(KINDS[(kind + turn) % 3], name) for name, kind in zip(PROCESSES, first, strict=True)]
        pairs += [("set", "clock"), *[("fill", "disk")] * disk.can_fill]
        yield from chance.sample(pairs, len(pairs))


@dataclass
class Targets:
    server: Server
    workshop: Workshop
    disk: Disk
    clock: Clock

    def strike(self, kind: str, victim: str, chance: random.Random, seconds: float) -> None:
        if victim == "clock":
            self.clock.set(chance.choice([each for each in OFFSETS if each != self.clock.offset]))
            return
        if victim == "disk":
            with self.disk.full(psutil.Process(self.server.process.pid).children()):
                time.sleep(seconds)
            return
        family = eventually(lambda: self._family(victim), PATIENCE)
        if kind == "freeze":
            _send(family, signal.SIGSTOP)
            time.sleep(seconds)
            _send(family, signal.SIGCONT)
        elif kind == "kill":  # What a worker started is left behind, and has to end by itself.
            _send(family[:1] if victim == "work" else family, signal.SIGKILL)
        else:
            _send(family[:1], signal.SIGINT if victim == "postgres" else signal.SIGTERM)

    def _family(self, victim: str) -> list[psutil.Process]:
        with suppress(KeyError, psutil.NoSuchProcess):
            pid = self.workshop.worker.process.pid if victim == "work" else self.server.children()[victim]
            if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                return [process, *process.children(recursive=True)]
        return []


def _send(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def run(count: int, seed: int, longest: float = 6, say: Callable[[str], None] = print) -> dict[str, Any]:
    """Returns what was done meanwhile, and raises if a promise was broken. A fault or a pause lasts up to `longest`."""
    chance, weather = random.Random(seed), Weather()
    with Disk() as disk, Server() as server, MockProvider() as provider, MockProvider() as coding_provider:
        server.home, clock = Home(disk.folder / "home"), Clock(server)
        clients = Clients(server.start(), provider, weather)
        workshop = Workshop(server, coding_provider, weather, server.folder)
        targets = Targets(server, workshop, disk, clock)
        with ThreadPoolExecutor(64) as pool:
            jobs = [pool.submit(job) for job in (*clients.jobs, *workshop.jobs)]
            services = [pool.submit(job) for job in (*clients.services, *workshop.services)]
            try:
                for number, (kind, victim) in enumerate(itertools.islice(faults(chance, disk), count), 1):
                    time.sleep(chance.uniform(1, longest))
                    _raise_failures(*jobs, *services)
                    say(f"{number}: {kind} {victim}")
                    targets.strike(kind, victim, chance, chance.uniform(1, longest))
                weather.calm.set()
                _settle(clients, clock, jobs, services)
            except AssertionError as failure:
                failure.add_note(workshop.state())
                raise
            finally:
                weather.calm.set()
                weather.over.set()
        _raise_failures(*services)
        return promises.check(clients) | promises.check_changes(workshop)


def _raise_failures(*jobs: Future[None]) -> None:
    for job in jobs:
        if job.done():
            job.result()


def _settle(clients: Clients, clock: Clock, jobs: list[Future[None]], services: list[Future[None]]) -> None:
    """Work has to end whatever the clock says. Only a proposal's deadline is a time of day, which may lie far ahead."""

    def none_left(*paths: str) -> bool:
        time.sleep(0.5)
        done = all(job.done() for job in jobs)
        _raise_failures(*jobs, *services)
        return done and not any(ask(clients.hive, "GET", path)["items"] for path in paths)

    ready = "/backlog?status=ready"
    eventually(lambda: none_left(ready, "/runs?status=running", "/runs?status=waiting", ready), PATIENCE)
    clock.set(max(OFFSETS) + 60)
    eventually(lambda: none_left("/proposals?status=open"), PATIENCE)
