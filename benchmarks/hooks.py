import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Result, fill, medians, milliseconds, note
from tests.support.server import Server


def hooks(server: Server) -> Iterator[Result]:
    """Whole processes, as a coding agent starts them, in a hive whose briefing is full."""
    hive = server.owner.new_hive()
    fill(hive, (note() for _ in range(1000)))
    for entry in hive.get("/entries", limit=20)["items"]:
        hive.act("pin", entry)
    env = server.env | {"HIVECENTER_TOKEN": hive.agent("reader").token}

    def timed(*command: str, stdin: str = "", expecting: str = "") -> float:
        started = time.perf_counter()
        output = subprocess.check_output(command, env=env, cwd=server.folder, input=stdin, text=True)
        elapsed = time.perf_counter() - started
        if expecting not in output:
            raise RuntimeError(output)
        return elapsed

    bare, start, gate = medians(
        30,
        partial(timed, sys.executable, "-c", "pass"),
        partial(timed, *server.program, "hook", "start", expecting="## Pinned"),
        partial(timed, *server.program, "hook", "gate", stdin='{"tool_input": {"command": "ls"}}'),
    )
    yield Result("`hook start` / a bare Python start", start / bare, milliseconds(start, bare), at_most=15)
    yield Result("`hook gate` on other commands / a bare start", gate / bare, milliseconds(gate, bare))
