"""This checkout beside release 0.2.0, which is taken from its history and run with the same libraries."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import psutil

from benchmarks.harness import Result, Stopwatch, medians, milliseconds, note
from tests.support.server import Server

# The last release's commit, and what it needs beyond today's libraries.
COMMIT, LIBRARIES = "5823fb0", ["bc-detect-secrets==1.5.52", "unidiff==1.0.1"]
ROUNDS, SEATS = 300, 20


@contextmanager
def released() -> Iterator[Server]:
    with Server() as server:
        source = server.folder / "source"
        source.mkdir()
        files = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", source], input=files, check=True)
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", source, *LIBRARIES], check=True
        )
        server.variables["PYTHONPATH"] = f"{source}:{source / 'client'}"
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

    def batch(self) -> float:
        return self.watch.post(self.workers[2], "/entries/batch", {"entries": [note() for _ in range(100)]})

    def ballot(self) -> float:
        worker, proposal = next(self.ballots)
        return self.watch.post(worker, f"/proposals/{proposal}/votes", {"choice": "approve"})

    def remember(self) -> float:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "remember", "arguments": note()}}
        return self.watch.mcp(self.workers[1], json.dumps(call).encode())


def requests(server: Server) -> Iterator[Result]:
    kinds: list[tuple[str, Callable[[Calls], float], float | None]] = [
        ("An empty view", Calls.empty, None),
        ("A REST write", Calls.write, 1.1),
        ("A REST ballot", Calls.ballot, 1.1),
        ("MCP's remember", Calls.remember, None),
        ("A batch of 100 entries", Calls.batch, None),
    ]
    with released() as earlier:
        both = Calls(earlier), Calls(server)
        for name, call, target in kinds:
            timers = [lambda calls=calls, call=call: call(calls) for calls in both]
            medians(10, *timers)
            before = [web_seconds(calls.server) for calls in both]
            then, now = medians(ROUNDS, *timers)
            used = [(web_seconds(calls.server) - start) / ROUNDS for calls, start in zip(both, before, strict=True)]
            yield Result(f"{name}: now / 0.2.0", now / then, milliseconds(now, then), at_most=target)
            yield Result(f"{name}, in web processor time: now / 0.2.0", used[1] / used[0], milliseconds(*used[::-1]))
