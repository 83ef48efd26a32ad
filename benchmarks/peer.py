"""The same hive-mind calls, to Hivecenter and to ruflo.

ruflo is installed from npm into a scratch folder, without its install scripts. It runs over stdio, with an empty
environment and in a network namespace of its own, so it reaches nothing. That needs Linux, npm and `unshare`.
"""

import json
import os
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any

from benchmarks.harness import Result, Stopwatch, fill, medians, milliseconds, note
from tests.support.server import Server

PACKAGE, VERSION = "@claude-flow/cli", "3.42.5"
SEATS, ROUNDS = 9, 100
# By the number of values stored, how many times as fast as ruflo a write and a ballot should be.
TARGETS = {100: (1, 1), 10_000: (4, 4)}


def value() -> dict[str, object]:
    return {name: each for name, each in note().items() if name != "kind"}


class Side(ABC):
    """Writes go to the keys that are there, so the number of values stays what it is."""

    def __init__(self) -> None:
        self.size, self.turns = 0, count()
        self.token = self.call("init", topology="mesh")[1].get("hiveToken")
        self.seats = [worker["agentId"] for worker in self.call("spawn", count=SEATS)[1]["workers"]]
        self.ballots = self._ballots()

    @abstractmethod
    def exchange(self, message: bytes) -> tuple[float, bytes]: ...

    @abstractmethod
    def store(self, values: dict[str, dict[str, object]]) -> None: ...

    def call(self, tool: str, **arguments: Any) -> tuple[float, dict[str, Any]]:
        call = {"name": f"hive-mind_{tool}", "arguments": arguments}
        seconds, text = self.exchange(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
        )
        reply = json.loads(json.loads(text)["result"]["content"][0]["text"])
        if reply.get("error"):
            raise RuntimeError(f"{tool} was refused: {reply}")
        return seconds, reply

    def grow_to(self, size: int) -> None:
        self.store({f"key-{number}": value() for number in range(self.size, size)})
        self.size = size

    def write(self) -> float:
        return self.call("memory", action="set", key=f"key-{next(self.turns) % self.size}", value=value())[0]

    def ballot(self) -> float:
        proposal, voter = next(self.ballots)
        return self.call(
            "consensus", action="vote", proposalId=proposal, voterId=voter, vote=True, hiveToken=self.token
        )[0]

    def _ballots(self) -> Iterator[tuple[str, str]]:
        """Each proposal is voted on until a majority closes it."""
        for number in count():
            _, proposal = self.call(
                "consensus", action="propose", type="release", value=f"Ship {number}?", strategy="quorum"
            )
            yield from ((proposal["proposalId"], seat) for seat in islice(self.seats, SEATS // 2 + 1))


class Ours(Side):
    def __init__(self, server: Server) -> None:
        self.queen, self.watch = server.owner.new_hive().agent("queen", rank="queen", quota=10**9), Stopwatch(server)
        super().__init__()

    def exchange(self, message: bytes) -> tuple[float, bytes]:
        time.sleep(0.005)  # One token may make 200 requests a second.
        return self.watch.mcp(self.queen, message, "?tools=ruflo"), self.watch.reply

    def store(self, values: dict[str, dict[str, object]]) -> None:
        fill(self.queen, ({"kind": "fact", "key": key, "content": json.dumps(each)} for key, each in values.items()))
        time.sleep(len(values) / 200)  # Until they have been indexed and linked.


class Theirs(Side):
    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        self.process, self.state = process, folder / ".claude-flow/hive-mind/state.json"
        super().__init__()

    def exchange(self, message: bytes) -> tuple[float, bytes]:
        time.sleep(0.005)
        started = time.perf_counter()
        self.process.stdin.write(message + b"\n")
        self.process.stdin.flush()
        while not (line := self.process.stdout.readline()).startswith(b'{"jsonrpc"'):
            if not line:
                raise RuntimeError("ruflo has ended.")
        return time.perf_counter() - started, line

    def store(self, values: dict[str, dict[str, object]]) -> None:
        """Into its file, as it would put them. Call by call this takes minutes."""
        state = json.loads(self.state.read_text())
        state["sharedMemory"] |= values
        self.state.write_text(json.dumps(state, indent=2))


@contextmanager
def ruflo(folder: Path) -> Iterator[Theirs]:
    """RUFLO_FOLDER names a folder that keeps the installed package from one run to the next."""
    installed = Path(os.environ.get("RUFLO_FOLDER") or folder / "npm")
    program = installed / "node_modules" / PACKAGE / "bin/mcp-server.js"
    if not program.exists():
        install = ["npm", "install", "--ignore-scripts", "--prefix", installed, f"{PACKAGE}@{VERSION}"]
        subprocess.run(install, check=True, capture_output=True)
    home = folder / "ruflo"
    home.mkdir()
    command = ["unshare", "--map-root-user", "--net", "node", program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=home, env={"PATH": os.environ["PATH"], "HOME": str(home)}, **pipes) as process:
        try:
            yield Theirs(process, home)
        finally:
            process.kill()


def peer(server: Server) -> Iterator[Result]:
    with ruflo(server.folder) as theirs:
        ours = Ours(server)
        for size, targets in TARGETS.items():
            theirs.grow_to(size)
            ours.grow_to(size)
            calls = {"A write": (theirs.write, ours.write), "A ballot": (theirs.ballot, ours.ballot)}
            for (name, timers), target in zip(calls.items(), targets, strict=True):
                medians(20, *timers)
                slow, fast = medians(ROUNDS, *timers)
                title = f"{name} among {size:,} values: ruflo / ours"
                yield Result(title, slow / fast, milliseconds(slow, fast), at_least=target)
