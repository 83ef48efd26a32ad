"""A process's pools of threads and of connections. Connections are few, so nothing may hold one while it waits."""

import asyncio
import contextvars
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Semaphore, get_ident
from typing import TypeVar

from asgiref.sync import AsyncToSync, sync_to_async
from django.db import connection

from apps.core.errors import Unavailable

# One writer holds the hive's lock, and the others are ready to take it. The pool has 20 connections.
WRITERS_PER_HIVE = 3
LONGEST_WAIT_SECONDS = 60
# Threads are started as they are needed, and reused. A writer that waits for its hive keeps one.
MOST_THREADS = 1000

Result = TypeVar("Result")

_at_work: dict[int, set[int]] = defaultdict(set)
_threads = ThreadPoolExecutor(MOST_THREADS, "requests")


def release_connection() -> None:
    """Hand this thread's connection back to the pool before something slow."""
    if not connection.in_atomic_block:
        connection.close()


@cache
def _places(hive_id: int) -> Semaphore:
    return Semaphore(WRITERS_PER_HIVE)


def writers_at_work(hive_id: int) -> int:
    """Counts the hive's writers in this process, without those that queue behind them."""
    return len(_at_work[hive_id])


@contextmanager
def queueing_for(hive_id: int | None) -> Iterator[None]:
    """Lets a few of a hive's writers at the database. The rest wait here with no connection, so other hives get one.

    A transaction that is under way never waits here, because it may hold the lock that those ahead of it need.
    """
    if hive_id is None or connection.in_atomic_block:
        yield
        return
    places = _places(hive_id)
    if not places.acquire(blocking=False):
        release_connection()
        if not places.acquire(timeout=LONGEST_WAIT_SECONDS):
            raise Unavailable("hive_busy", "The hive is busy with other changes. Try again.", retry_after=2)
    _at_work[hive_id].add(get_ident())
    try:
        yield
    finally:
        _at_work[hive_id].discard(get_ident())
        places.release()


def run(work: Callable[[], Result]) -> asyncio.Future[Result]:
    """If synchronous code is waiting for this, the work runs on its thread, which may have a transaction open."""
    if getattr(AsyncToSync.executors, "current", None):
        return asyncio.ensure_future(sync_to_async(work)())
    return asyncio.get_running_loop().run_in_executor(_threads, contextvars.Context().run, work)
