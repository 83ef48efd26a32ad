"""This checkout beside release 0.1.0, which is taken from the repository's history and run with the same libraries."""

import asyncio
import json
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import psutil

from benchmarks import load
from benchmarks.harness import Result, Stopwatch, medians, milliseconds, note
from tests.support.api import Caller
from tests.support.server import Server

RELEASE = "690916b"
ROUNDS, SEATS, LISTENERS, LISTENING_SECONDS = 100, 20, 200, 15


@contextmanager
def released() -> Iterator[Server]:
    with Server() as server:
        source = server.folder / "source"
        source.mkdir()
        files = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", source], input=files, check=True)
        server.variables["PYTHONPATH"] = str(source)
        server.from_nothing = True
        yield server.start()


def web_seconds(server: Server) -> float:
    """The processor time of the web processes, which other work on the machine changes little."""
    webs = (psutil.Process(pid) for name, pid in server.children().items() if name.startswith("web"))
    return sum(sum(process.cpu_times()[:2]) for process in webs)


@dataclass
class Calls:
    server: Server
    keys: Iterator[int] = field(default_factory=count)

    def __post_init__(self) -> None:
        self.hive, self.watch = self.server.owner.new_hive(), Stopwatch(self.server)
        self.workers = self.hive.workers(SEATS, quota=10**9)
        proposals = [self.hive.propose(f"Ship {number}?")["id"] for number in range(2 * ROUNDS // SEATS + 1)]
        self.ballots = iter([(worker, proposal) for proposal in proposals for worker in self.workers])

    def empty(self) -> float:
        return self.watch.get("/livez")

    def write(self) -> float:
        return self.watch.post(self.workers[0], "/entries", note(key=f"key-{next(self.keys)}"))

    def ballot(self) -> float:
        worker, proposal = next(self.ballots)
        return self.watch.post(worker, f"/proposals/{proposal}/votes", {"choice": "approve"})

    def remember(self) -> float:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "remember", "arguments": note()}}
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        headers["Authorization"] = f"Bearer {self.workers[1].token}"
        return self.watch._time("POST", "/mcp", json.dumps(call).encode(), headers)


def requests(server: Server) -> Iterator[Result]:
    kinds: list[tuple[str, Callable[[Calls], float], float | None]] = [
        ("An empty view", Calls.empty, None),
        ("A REST write", Calls.write, 3),
        ("A REST ballot", Calls.ballot, None),
        ("MCP's remember", Calls.remember, None),
    ]
    with released() as earlier:
        both = Calls(earlier), Calls(server)
        for name, call, target in kinds:
            timers = [lambda calls=calls, call=call: call(calls) for calls in both]
            medians(10, *timers)
            before = [web_seconds(calls.server) for calls in both]
            then, now = medians(ROUNDS, *timers)
            used = [(web_seconds(calls.server) - start) / ROUNDS for calls, start in zip(both, before, strict=True)]
            yield Result(f"{name}: 0.1.0 / now", then / now, milliseconds(then, now), at_least=target)
            yield Result(f"{name}, in web processor time: 0.1.0 / now", used[0] / used[1], milliseconds(*used))


def listeners(server: Server) -> Iterator[Result]:
    """Eight agents write as fast as they can, while 200 follow the events."""
    now = _writes_a_second(server)
    server.stop()
    with released() as earlier:
        then = _writes_a_second(earlier)
    yield Result(
        "Writes a second among listeners: now / 0.1.0", now / then, f"{now:.1f} against {then:.1f}", at_least=10
    )


def _writes_a_second(server: Server) -> float:
    hive = server.owner.new_hive(max_agents=LISTENERS + load.BURST_WRITERS)
    agents = hive.workers(LISTENERS + load.BURST_WRITERS, quota=10**9)
    first, statuses = hive.get()["last_seq"], Counter[int]()

    async def listen(agent: Caller) -> None:
        cursor = first
        async with load.line(server.port, agent) as call:
            while True:
                cursor = (await call("GET", f"/events?after={cursor}&wait=50&limit=500"))[1].get("cursor", cursor)

    async def everyone() -> None:
        listening = [asyncio.create_task(listen(agent)) for agent in agents[:LISTENERS]]
        await asyncio.sleep(5)  # Until they have connected.
        writers = agents[LISTENERS:]
        await asyncio.gather(*(load.write_for(LISTENING_SECONDS, server.port, each, statuses) for each in writers))
        for task in listening:
            task.cancel()

    asyncio.run(everyone())
    return statuses[201] / LISTENING_SECONDS
