import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from benchmarks.harness import Result, fill, note
from tests.support.server import Server

ENTRIES = 100_000
MB = 10**6


def peak_memory(server: Server, work: Callable[[], object]) -> tuple[float, str]:
    """The most that the web process and the command held together, in MB, looking every 50 ms."""
    web, me = psutil.Process(server.children()["web"]), psutil.Process()
    idle, peak, started = web.memory_info().rss, 0, time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while wait([running], 0.05).not_done:
            commands = [child for child in me.children() if child.pid != server.process.pid]
            peak = max(peak, sum(map(_resident, [web, *commands])))
        running.result()
    return peak / MB, f"{time.perf_counter() - started:.0f} s; the server alone held {idle / MB:.0f} MB before"


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def archives(server: Server) -> Iterator[Result]:
    hive = server.owner.new_hive()
    fill(hive, (note() for _ in range(ENTRIES)))

    def run(*arguments: str) -> None:
        if (result := server.run(*arguments)).returncode:
            raise RuntimeError(result.stderr)

    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder, "hive.json.gz"))
        exporting = peak_memory(server, lambda: run("export", "--hive", hive.slug, "--output", file))
        yield Result("MB of memory to export 100,000 entries", *exporting, at_most=500)
        importing = peak_memory(server, lambda: run("import", file, "--hive", "copy"))
        yield Result("MB of memory to import them", *importing)
