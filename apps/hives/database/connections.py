"""Connections come from one small pool for each process, so nothing may sit on one while it waits."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Semaphore, get_ident

from django.db import connection

from apps.hives.errors import Unavailable

# One holds the hive's lock, and the others are ready to take it. The pool has 20.
WRITERS_PER_HIVE = 3
LONGEST_WAIT_SECONDS = 60

_at_work: dict[int, set[int]] = defaultdict(set)


def release_connection() -> None:
    """Hand this thread's connection back to the pool before something slow."""
    if not connection.in_atomic_block:
        connection.close()


@cache
def _places(hive_id: int) -> Semaphore:
    return Semaphore(WRITERS_PER_HIVE)


def writers_at_work(hive_id: int) -> int:
    """In this process. Those that queue behind them are not counted."""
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
