"""Whole flows, served by a mock model that takes one second to answer. A seat's answer streams in over that second."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from benchmarks.harness import Result
from tests.support.provider import MockProvider, Request
from tests.support.runs import OUTPUTS, finding, fresh, mock_model, plan, start
from tests.support.server import Server

LATENCY = 1
ROUNDS = 3
ANSWERS = {"plan": plan(*"abcdefgh"), "work": {"result": "Done."}, "review": {"findings": [finding()]}}
SPEECH = "It is cheap, and it can be undone within a day if the load turns out higher than we think. " * 3
ANSWERS |= {"position": OUTPUTS["position"] | {"argument": SPEECH}, "ballot": OUTPUTS["ballot"] | {"rationale": SPEECH}}
# Triage, plan, work, review, verify, synthesize; and position, rebuttal, ballot, synthesize.
RUN_PATH, COUNCIL_PATH = 6 * LATENCY, 4 * LATENCY


def _pace(began: float, share: float) -> None:
    time.sleep(max(0, began + share * LATENCY - time.monotonic()))


@contextmanager
def timer(server: Server) -> Iterator[Callable[..., float]]:
    """Times that many runs at once, from the first one's start to the last one's verdict."""
    answer = mock_model(OUTPUTS | ANSWERS)

    def slowly(request: Request) -> object:
        time.sleep(0 if request.streamed else LATENCY)
        return answer(request)

    with MockProvider() as provider:
        provider.answer, provider.pace = slowly, _pace
        hive = server.owner.new_hive()
        model = hive.use_model(provider)

        def once(count: int, flow: str, **options: object) -> float:
            started = [start(hive, flow, model=model, **options) for _ in range(count)]
            runs = [fresh(hive, run, wait=50) for run in started]
            if any(run["status"] != "done" or run["verdict"]["absent"] for run in runs):
                raise RuntimeError(f"A run did not end cleanly: {runs}")
            first, last = runs[0]["created_at"], max(run["finished_at"] for run in runs)
            return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()

        once(1, "decision")  # The first call loads the provider's library.
        yield lambda *arguments, **options: statistics.median(once(*arguments, **options) for _ in range(ROUNDS))


def runs(server: Server) -> Iterator[Result]:
    with timer(server) as seconds:
        one, ten = seconds(1, "queen"), seconds(10, "queen")
    yield Result("A run of 8 sub-tasks / its critical path", one / RUN_PATH, f"{one:.2f} s", at_most=1.2)
    yield Result("10 such runs at once / one", ten / one, f"{ten:.2f} s", at_most=2)


def councils(server: Server) -> Iterator[Result]:
    with timer(server) as seconds:
        for seats, target in ((7, 1.2), (25, 1.25)):
            took = seconds(1, "council", seats=seats, max_parallel=seats)
            yield Result(
                f"A council of {seats} / its critical path", took / COUNCIL_PATH, f"{took:.2f} s", at_most=target
            )
