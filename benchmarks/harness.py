"""Timing against a real server on loopback. Every result is a ratio of two timings taken in the same run."""

import http.client
import json
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from more_itertools import chunked

from tests.support.api import Caller
from tests.support.server import Server

_numbers = count()


@dataclass(frozen=True)
class Result:
    name: str
    value: float
    detail: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )

    def __str__(self) -> str:
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        target = "".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        verdict = f"{'met' if self.met else 'MISSED'}: {target}" if target else "no target"
        return f"{self.name:<52} {self.value:>7.2f}  {verdict:<22} {self.detail}"


def share(name: str, cases: Sequence[bool], at_most: float | None = None) -> Result:
    return Result(name, 100 * sum(cases) / len(cases), f"{sum(cases)} of {len(cases)}", at_most=at_most)


class Stopwatch:
    """One kept-alive connection and the thinnest client, so that the client's own cost flatters no ratio."""

    def __init__(self, server: Server) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port)
        self.reply = b""

    def get(self, path: str) -> float:
        return self._time("GET", path, None, {})

    def post(self, caller: Caller, path: str, body: object) -> float:
        headers = {"Authorization": f"Bearer {caller.token}", "Content-Type": "application/json"}
        return self._time("POST", caller.prefix + path, json.dumps(body).encode(), headers)

    def mcp(self, caller: Caller, message: bytes, query: str = "") -> float:
        headers = {"Authorization": f"Bearer {caller.token}", "Content-Type": "application/json"}
        return self._time("POST", f"/mcp{query}", message, headers | {"Accept": "application/json"})

    def _time(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> float:
        started = time.perf_counter()
        self.connection.request(method, path, body, headers)
        reply = self.connection.getresponse()
        self.reply = reply.read()
        elapsed = time.perf_counter() - started
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {self.reply!r}")
        return elapsed


def medians(rounds: int, *timers: Callable[[], float]) -> Sequence[float]:
    """Taken in turn, so that the machine's mood affects all alike."""
    samples = [[timer() for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def milliseconds(*seconds: float) -> str:
    return " against ".join(f"{each * 1000:.2f} ms" for each in seconds)


def note(**fields: object) -> dict[str, object]:
    number = next(_numbers)
    content = f"Service {number % 97} handled request {number} in {number % 811} ms after the cache was warmed."
    return {"kind": "fact", "content": content, "tags": [f"topic-{number % 20}"], **fields}


def fill(writer: Caller, entries: Iterable[dict[str, object]]) -> None:
    for batch in chunked(entries, 500):
        writer.post("/entries/batch", entries=batch)
