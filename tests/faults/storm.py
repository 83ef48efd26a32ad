"""Kill, freeze and restart a server's processes at seeded moments, while clients use it."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.faults import promises
from tests.faults.clients import PATIENCE, Clients
from tests.support.provider import MockProvider
from tests.support.runs import mock_model
from tests.support.server import eventually

VICTIMS = ("web", "upkeep", "models", "beat", "redis", "postgres")
KINDS = ("kill", "freeze", "restart")


def faults(chance):
    """Every process in each round, and every pair of process and kind in three rounds."""
    first = chance.sample(KINDS * 2, len(VICTIMS))
    for turn in range(10**6):
        pairs = [(victim, KINDS[(KINDS.index(kind) + turn) % 3]) for victim, kind in zip(VICTIMS, first, strict=True)]
        yield from chance.sample(pairs, len(pairs))


def strike(server, victim, kind, seconds):
    def running():
        with suppress(KeyError, psutil.NoSuchProcess):
            process = psutil.Process(server.children()[victim])
            return process.status() != psutil.STATUS_ZOMBIE and [process, *process.children(recursive=True)]

    def send(processes, number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    family = eventually(running, PATIENCE)
    if kind == "freeze":
        send(family, signal.SIGSTOP)
        time.sleep(seconds)
        send(family, signal.SIGCONT)
    elif kind == "kill":
        send(family, signal.SIGKILL)
    else:
        send(family[:1], signal.SIGINT if victim == "postgres" else signal.SIGTERM)


def run(server, count, seed, say=lambda text: None):
    """Returns what was done meanwhile. Raises if a promise was broken."""
    chance, answer = random.Random(seed), mock_model()
    with MockProvider() as provider:
        provider.answer = lambda request: time.sleep(0.3) or answer(request)
        clients = Clients(server, lambda hive: hive.use_model(provider))
        with ThreadPoolExecutor(len(clients.jobs)) as pool:
            jobs = [pool.submit(*job) for job in clients.jobs]
            try:
                for number, (victim, kind) in zip(range(1, count + 1), faults(chance), strict=False):
                    time.sleep(chance.uniform(1, 6))
                    say(f"{number}: {kind} {victim}")
                    strike(server, victim, kind, chance.uniform(1, 6))
                clients.calm.set()
                eventually(lambda: settled(clients, jobs), PATIENCE)
            finally:
                clients.calm.set()
                clients.over.set()
        for job in jobs:
            job.result()
    return promises.check(clients)


def settled(clients, jobs):
    """Whether nothing new will be started, and all that was has ended."""
    time.sleep(0.5)
    starting = [
        job for job, (work, *_) in zip(jobs, clients.jobs, strict=True) if work not in (clients.work, clients.read)
    ]
    paths = (
        "/backlog?status=ready",
        "/runs?status=running",
        "/runs?status=waiting",
        "/proposals?status=open",
        "/backlog?status=ready",
    )
    return all(job.done() for job in starting) and not any(
        clients.ask(clients.hive, "GET", path)["items"] for path in paths
    )
