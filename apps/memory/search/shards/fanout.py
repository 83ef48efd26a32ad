"""Ask all shards at once, and go on without those that do not answer."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import cache
from threading import Semaphore
from typing import TypeVar

from django.db import connection
from django.db.backends.utils import CursorWrapper

from apps.hives.database.connections import release_connection
from apps.memory.search.shards.servers import PATIENCE, Shard, ShardDown, record_fault, using

# postgres_fdw keeps a connection for half a minute after a server freezes. Writers must still find one in the pool.
CONNECTIONS = 12

Result = TypeVar("Result")


@cache
def _lanes(table: str, shards: int) -> Semaphore:
    return Semaphore(max(1, CONNECTIONS // shards))


def ask_each(shards: Sequence[Shard], ask: Callable[[CursorWrapper, Shard], Result]) -> dict[str, Result]:
    """What each shard that answers says, by its table."""
    answered: dict[str, Result] = {}
    under_way = Semaphore(0)

    def ask_one(shard: Shard) -> None:
        with suppress(ShardDown), using(shard) as cursor:
            answered[shard.table] = ask(cursor, shard)

    def ask_aside(shard: Shard) -> None:
        lanes = _lanes(shard.table, shard.count)
        with ExitStack() as held:
            try:
                if not lanes.acquire(timeout=PATIENCE):
                    return
                held.callback(lanes.release)
                held.callback(connection.close)
                connection.ensure_connection()
            finally:
                under_way.release()
            ask_one(shard)

    if not any(shard.server for shard in shards):
        for shard in shards:
            ask_one(shard)
        return answered
    release_connection()
    pool = ThreadPoolExecutor(len(shards), "shard")
    asked = {pool.submit(ask_aside, shard): shard for shard in shards}
    pool.shutdown(wait=False)
    for _ in shards:
        under_way.acquire()  # The wait for a connection of our own is not held against a shard.
    done, late = wait(asked, PATIENCE)
    for future in done:
        future.result()
    for future in late:
        record_fault(asked[future], f"It gave no answer within {PATIENCE} s.")
    return dict(answered)
