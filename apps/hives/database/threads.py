"""The lasting threads on which a web process does the work of its requests."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

# Threads are started as they are needed, and reused. A writer that waits for its hive keeps one.
MOST_THREADS = 1000

Result = TypeVar("Result")

_threads = ThreadPoolExecutor(MOST_THREADS, "requests")


def run(work: Callable[[], Result]) -> asyncio.Future[Result]:
    return asyncio.get_running_loop().run_in_executor(_threads, contextvars.Context().run, work)
