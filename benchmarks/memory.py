import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import psutil

from benchmarks.harness import Result, Stopwatch, fill, medians, milliseconds, note
from tests.support.api import Caller
from tests.support.server import Server

NO_QUOTA = 10**9


def writers(hive: Caller) -> Iterator[Caller]:
    """Two tokens in turn stay under the rate limit."""
    return cycle(hive.workers(2, quota=NO_QUOTA))


def writes(server: Server) -> Iterator[Result]:
    watch = Stopwatch(server)
    team = writers(server.owner.new_hive())
    single, batch = medians(
        15,
        lambda: statistics.median(watch.post(next(team), "/entries", note()) for _ in range(20)),
        lambda: watch.post(next(team), "/entries/batch", {"entries": [note() for _ in range(500)]}) / 500,
    )
    yield Result(
        "Entries a second, in batches / singly",
        single / batch,
        f"{1 / batch:.0f} against {1 / single:.0f}",
        at_least=20,
    )


def growth(server: Server) -> Iterator[Result]:
    """Straight after the bulk load. The small hive has a server of its own, so that the two share no table."""
    with Server() as other:
        small, large = writers(other.start().owner.new_hive()), writers(server.owner.new_hive())
        fill(next(small), (note() for _ in range(100)))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fill, islice(large, 2), [(note() for _ in range(500_000)) for _ in range(2)]))
        near, far = Stopwatch(other), Stopwatch(server)
        few, many = medians(
            200, lambda: near.post(next(small), "/entries", note()), lambda: far.post(next(large), "/entries", note())
        )
    yield Result("A write among 1,000,000 entries / among 100", many / few, milliseconds(many, few), at_most=1.25)


def consolidation(server: Server) -> Iterator[Result]:
    worker = psutil.Process(server.children()["models"])

    def prepare(size: int) -> Caller:
        hive = server.owner.new_hive(policy={"stale_after_seconds": 0, "consolidate_above": 10**9})
        fill(hive, (note(kind="context") for _ in range(size)))
        return hive

    def run(hive: Caller) -> float:
        started = time.perf_counter()
        done = hive.get(f"/consolidations/{hive.post('/consolidations')['id']}", wait=50)
        elapsed = time.perf_counter() - started
        if done["status"] != "done" or hive.get()["memory"]["stale"]:
            raise RuntimeError(f"The consolidation did not finish: {done}")
        return elapsed

    run(prepare(1000))
    before = worker.memory_info().rss
    small, large = medians(3, lambda: run(prepare(1000)), lambda: run(prepare(10_000)))
    yield Result("Consolidating 10,000 entries / 1,000", large / small, milliseconds(large, small), at_most=12)

    hive, watch = prepare(10_000), Stopwatch(server)
    team, during, peak = writers(hive), [], 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, hive)
        while not running.done():
            during.append(watch.post(next(team), "/entries", note()))
            peak = max(peak, worker.memory_info().rss)
        running.result()
    [idle] = medians(100, lambda: watch.post(next(team), "/entries", note()))
    busy = statistics.median(during)
    yield Result(
        "The worker's memory at 10,000 / after 1,000", peak / before, f"{peak >> 20} against {before >> 20} MiB"
    )
    detail = f"{milliseconds(busy, idle)}; {len(during)} writes, the slowest {milliseconds(max(during))}"
    yield Result("A write during that consolidation / after it", busy / idle, detail)
