"""Bring the shards up to date with the search rows. Doing it twice is harmless."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import QuerySet
from more_itertools import map_reduce
from pgvector import HalfVector

from apps.memory.models import Entry, SearchRow
from apps.memory.search.shards import servers
from apps.memory.search.shards.servers import Shard, ShardDown
from apps.memory.shard_tables import PARENT

CHUNK = 2000
SHIP_SECONDS = 30
LOCK = "hashtext('hivecenter: filing')"

# Through the parent, so that PostgreSQL picks the partition. A passage of a long note has a row without words.
SHIP = f"""
    INSERT INTO {PARENT}
    SELECT hive_id, number, audience, federated, CASE WHEN whole THEN words ELSE '' END,
        %s, binary_quantize(vector), vector
    FROM unnest(%s::uuid[], %s::bool[], %s::halfvec[]) AS new (entry_id, whole, vector)
    JOIN memory_searchrow USING (entry_id)
"""

Vectors = Sequence[list[float] | None]


@contextmanager
def turn(*, wait: bool = True) -> Iterator[bool]:
    """One process at a time changes the shards. Without waiting, it says whether the turn is ours.

    The lock belongs to a transaction on a connection of its own. One that belonged to a session would be lost behind
    PgBouncer, which may give each statement to another.
    """
    holder = connections.create_connection(DEFAULT_DB_ALIAS)
    try:
        with holder.cursor() as cursor:
            cursor.execute("BEGIN")
            try:
                function = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
                yield cursor.execute(f"SELECT {function}({LOCK})").fetchone()[0] is not False
            finally:
                cursor.execute("ROLLBACK")
    finally:
        holder.close()


def file_new(*, wait: bool = False) -> None:
    """File the words of every waiting row. A shard that is down gets its rows in a later round."""
    with turn(wait=wait) as ours:
        if ours:
            catch_up_all()


def catch_up_all() -> None:
    """During a turn."""
    for shard in servers.layout():
        if shard.fault is None or servers.answers(shard):
            with suppress(ShardDown):
                _catch_up(shard)


def forget(entry: Entry) -> None:
    """Take an entry that is being deleted off the shards, during a turn and in the caller's transaction."""
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {PARENT} WHERE hive_id = %s AND number = %s", [entry.hive_id, entry.number])


def _catch_up(shard: Shard) -> None:
    waiting = SearchRow.objects.filter(shard.holds, filed=False).only("hive_id", "number", "live")
    while rows := list(waiting.order_by("hive_id", "number")[:CHUNK]):
        if ship(shard, rows) < CHUNK // 2:
            return


def ship(
    shard: Shard, rows: Sequence[SearchRow], vectors: Mapping[UUID, Vectors] | None = None, model: str = ""
) -> int:
    """Replace these rows on their shard, during a turn. Returns how many are now filed.

    An entry's first vector is that of its whole text, and any others are of its passages.
    """
    live = [row.entry_id for row in rows if row.live]
    gone = [row.entry_id for row in rows if not row.live]
    with servers.using(shard, SHIP_SECONDS) as cursor:
        for hive_id, numbers in map_reduce(rows, lambda row: row.hive_id, lambda row: row.number).items():
            cursor.execute(
                f"DELETE FROM {shard.table} WHERE hive_id = %s AND number = ANY(%s::bigint[])", [hive_id, numbers]
            )
        new = [
            (entry, place == 0, vector and HalfVector(vector).to_text())
            for entry in live
            for place, vector in enumerate(vectors[entry] if vectors else [None])
        ]
        cursor.execute(SHIP, [model, *([row[column] for row in new] for column in range(3))])
    with transaction.atomic():
        # If an entry comes back, it is linked to what was written while it was gone.
        dropped = _unchanged(gone, live=False).update(filed=True, embedded_with=model, linked_with="")
        return dropped + _unchanged(live, live=True).update(filed=True, embedded_with=model)


def _unchanged(ids: Sequence[UUID], *, live: bool) -> QuerySet[SearchRow]:
    """A row that a writer has changed meanwhile, or holds now, waits for the next round."""
    free = SearchRow.objects.filter(entry_id__in=ids, live=live).select_for_update(skip_locked=True)
    return SearchRow.objects.filter(entry_id__in=free.values("entry_id"))
