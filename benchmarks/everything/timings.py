"""The default benchmark. Each size has a server of its own, so that the two share no table."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from benchmarks.everything import calls
from benchmarks.everything.calls import Call, Refused
from benchmarks.everything.hives import USUAL, grown
from benchmarks.everything.subjects import Subjects
from benchmarks.harness import Result, medians, milliseconds
from benchmarks.releases import released
from tests.support.provider import MockProvider
from tests.support.server import Server

SHOWN = 15
# Ten times the work is given room for the noise of a single timing.
ALLOWED, WHOLE = 2, 15
# A call is repeated until it and the making of its subjects have taken this long, within these bounds.
SECONDS, FEWEST, MOST = 0.3, 2, 9


@dataclass(frozen=True)
class Timing:
    call: Call
    usual: float
    large: float
    # How many times larger its output is in the large hive.
    growth: float

    @property
    def ratio(self) -> float:
        return self.large / self.usual

    @property
    def allowed(self) -> float:
        return max(WHOLE if self.call.whole else ALLOWED, round(self.growth, 1))

    def result(self) -> Result:
        detail = f"{milliseconds(self.large, self.usual)}; {self.growth:.1f} times the output"
        return Result(str(self.call), self.ratio, detail, at_most=self.allowed)


def timing(call: Call, usual: Subjects, large: Subjects, fewest: int = FEWEST) -> Timing:
    """The two take turns. The lower median of a few rounds leaves out a first call that loads code."""
    rounds, end = [], time.monotonic() + SECONDS
    while not rounds or (not call.whole and len(rounds) < MOST and (len(rounds) < fewest or time.monotonic() < end)):
        rounds.append((*call.make(usual), *call.make(large)))
    few, few_bytes, many, many_bytes = map(statistics.median_low, zip(*rounds, strict=True))
    return Timing(call, few, many, many_bytes / (few_bytes or 1))


def everything(server: Server) -> Iterator[Result]:
    listed = calls.listed()
    forgotten = sorted(calls.offered() - {call.covers for call in listed})
    yield Result("Neither timed nor named with a reason", len(forgotten), ", ".join(forgotten), at_most=0)
    with Server() as other, MockProvider() as provider, ThreadPoolExecutor(2) as pool:
        provider.answer = lambda request: {"findings": []}
        grow = partial(grown, mock_url=provider.endpoint("")["base_url"])
        growing = pool.submit(grow, other.start(), 10 * USUAL)
        usual = grow(server, USUAL)
        with released() as earlier:
            old, large = grow(earlier, USUAL), growing.result()
            overview = Call("GET", "P/")
            now, then = medians(31, lambda: overview.make(usual)[0], lambda: overview.make(old)[0])
        yield Result("Overview: 0.2.0 / now", then / now, milliseconds(then, now), at_least=2)

        timings = []
        for call in (call for call in listed if not call.why_untimed):
            try:
                taken = timing(call, usual, large)
                # Among hundreds of short timings, some meet a moment of other work. A miss is measured at length.
                timings.append(taken if taken.result().met or call.whole else timing(call, usual, large, MOST))
            except (Refused, AssertionError) as error:
                yield Result(f"Refused: {call}", 1, " ".join(str(error).split())[:300], at_most=0)
    yield from _report(timings, len(listed) - len(timings))


def _report(timings: list[Timing], untimed: int) -> Iterator[Result]:
    missed = [each for each in timings if not each.result().met]
    commands = [each for each in timings if each.call.method == "RUN"]
    lists = {
        "The slowest pages, routes and tools": sorted(set(timings) - set(commands), key=lambda each: -each.usual),
        "The slowest commands": sorted(commands, key=lambda each: -each.usual),
        "The worst ratios": sorted(timings, key=lambda each: -each.ratio / each.allowed),
    }
    for heading, ordered in lists.items():
        print(f"\n{heading}, at ten times the size / the usual size:")
        yield from (each.result() for each in ordered[: max(SHOWN, len(missed))])
    print()
    yield Result("Calls that miss their target", len(missed), f"{len(timings)} timed, {untimed} not", at_most=0)
