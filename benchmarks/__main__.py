"""`make bench`: prints each figure beside its target, and exits with 1 if one is missed."""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import (
    archives,
    checks,
    decisions,
    hooks,
    linking,
    links,
    load,
    locomo,
    memory,
    panel,
    peer,
    prompts,
    recall,
    recall_peers,
    releases,
    runs,
    search,
    small_items,
    step_logs,
)
from benchmarks.everything.timings import everything
from benchmarks.harness import Result
from tests.support.server import Server


def start(server: Server) -> Iterator[Result]:
    server.stop()
    started = time.perf_counter()
    server.start()
    yield Result("Seconds until a second start is ready", time.perf_counter() - started, "", at_most=10)


BENCHMARKS = {
    each.__name__: each
    for each in (
        everything,
        start,
        memory.writes,
        memory.growth,
        memory.consolidation,
        linking.linking,
        links.link_choice,
        decisions.ballots,
        runs.runs,
        runs.councils,
        checks.checks,
        checks.sandbox,
        small_items.small_item,
        step_logs.step_log,
        hooks.hooks,
        prompts.prompt_choice,
        prompts.prompt_time,
        recall.scale,
        search.freshness,
        search.remember,
        search.million,
        search.at_rest,
        panel.fan_out,
        archives.archives,
        load.idle,
        load.throughput,
        load.listeners,
        load.crowd,
        load.idle_hives,
        load.neighbours,
        releases.requests,
        peer.peer,
        recall_peers.recall_peers,
    )
}


def results(names: list[str]) -> Iterator[Result]:
    for name in names:
        with Server() as server:
            yield from BENCHMARKS[name](server.start())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "names",
        nargs="*",
        default=["everything"],
        help=f"`all`, or any of: {', '.join(BENCHMARKS)} (default: everything)",
    )
    parser.add_argument("--locomo", type=Path, metavar="FILE", help="measure recall on this LoCoMo file instead")
    options = parser.parse_args()
    names = list(BENCHMARKS) if options.names == ["all"] else options.names
    if unknown := set(names) - BENCHMARKS.keys():
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    missed = False
    for result in [locomo.recall_at_ten(options.locomo)] if options.locomo else results(names):
        print(result, flush=True)
        missed |= not result.met
    sys.exit(missed)


main()
