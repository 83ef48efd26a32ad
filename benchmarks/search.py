"""What the search index costs and how soon it knows a write, with the default embedding model."""

import json
import statistics
import time
from collections.abc import Iterator
from itertools import islice

from benchmarks import load, recall, releases
from benchmarks.harness import Result, Stopwatch, medians, milliseconds, note
from tests.support.server import Server

# Each query shares no word with its note.
PARAPHRASES = {
    "Customers get their money back within five days.": "reimbursing a shopper",
    "The physician prescribed antibiotics.": "doctor gave medicine",
    "Our car broke down on the motorway.": "vehicle failure highway",
    "The puppy chewed my sneakers.": "dog ate shoes",
    "Heavy rain flooded the cellar.": "storm water in basement",
}
ROUNDS = 100


def freshness(server: Server) -> Iterator[Result]:
    reader, delays = recall.grown(server, 10_000), []
    for text, query in PARAPHRASES.items():
        reader.recalled(query)
        reader.write(text)
        written = time.perf_counter()
        while text not in reader.recalled(query) and time.perf_counter() < written + 30:
            time.sleep(0.02)
        delays.append(time.perf_counter() - written)
    detail = f"the median is {milliseconds(statistics.median(delays))}"
    yield Result("Seconds until a write is found by meaning, at most", max(delays), detail, at_most=0.5)


def remember(server: Server) -> Iterator[Result]:
    """The write and the recall have a server of their own, so that neither side embeds what the other wrote."""
    with Server() as other:
        ours, theirs = recall.grown(server, 10_000), recall.grown(other.start(), 10_000)
        here, there = Stopwatch(server), Stopwatch(other)
        texts = (entry["content"] for entry in islice(recall.notes(), 20_000, None))

        def call(tool: str, **arguments: object) -> bytes:
            parameters = {"name": tool, "arguments": arguments}
            return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}).encode()

        def write() -> float:
            seconds = there.post(theirs, "/entries", note(content=next(texts)))
            # This search embeds the write, so that the timed one does not.
            there.mcp(theirs, call("recall", q="port"))
            return seconds

        timers = (
            lambda: here.mcp(ours, call("remember", **note(content=next(texts)))),
            write,
            lambda: there.mcp(theirs, call("recall", q=next(texts))),
        )
        medians(10, *timers)
        both, written, recalled = medians(ROUNDS, *timers)
    detail = f"{milliseconds(both, written + recalled)}, of which the write {milliseconds(written)}"
    yield Result("MCP's remember / a write and a recall", both / (written + recalled), detail, at_most=1)


def million(server: Server) -> Iterator[Result]:
    reader = recall.grown(server, 1_000_000)
    started = time.perf_counter()
    while reader.get("/recall", q="billing")["partial"]:
        pass
    yield Result("Seconds to load the index of 1,000,000 entries", time.perf_counter() - started, "")
    [times] = recall.quantiles([reader])
    detail = f"the median is {milliseconds(times[9])}; all processes hold {load.megabytes(server):.0f} MB"
    yield Result("Recall among 1,000,000 entries, in ms (p95)", 1000 * times[-1], detail)


def at_rest(server: Server) -> Iterator[Result]:
    """The two run one after the other, so that they share no pages."""
    now = load.resting(server)[1]
    server.stop()
    with releases.released() as earlier:
        then = load.resting(earlier)[1]
    yield Result("Idle memory: now / 0.2.0", now / then, f"{now:.0f} against {then:.0f} MB", at_most=1)
