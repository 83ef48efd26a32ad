"""Where the entries' vectors are stored, and which of those shards answer."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain

from django.db import DatabaseError, connection, transaction
from django.db.backends.utils import CursorWrapper
from django.db.models import BooleanField
from django.db.models.expressions import RawSQL
from django.utils import timezone

from apps.core import transactions
from apps.core.fast_sql import array
from apps.memory.models import ShardFault
from hivecenter.text import clip

PARENT = "memory_shardrow"
# Tables on other servers outlive a release, so the columns stay as they were first made. Today `words` only marks the
# row of an entry's whole text, as against its passages, and `audience`, `federated` and `bits` hold nothing.
COLUMNS = """
    hive_id bigint NOT NULL, number bigint NOT NULL, audience text[] NOT NULL, federated boolean NOT NULL,
    words tsvector NOT NULL, embedded_with text NOT NULL, bits varbit, vector halfvec
"""

logger = logging.getLogger(__name__)

PATIENCE = 5
# A shard that failed is left alone for this long, unless the background finds it well first.
AVOID_FOR = timedelta(seconds=15)

# PostgreSQL's catalogue is the one record of the layout. A partition's name ends in its place.
LAYOUT = f"""
    SELECT relname, srvoptions, fault.cause, fault.at FROM pg_inherits
    JOIN pg_class ON pg_class.oid = inhrelid
    LEFT JOIN pg_foreign_server ON srvname = relname
    LEFT JOIN memory_shardfault AS fault ON fault.table = relname
    WHERE inhparent = '{PARENT}'::regclass ORDER BY length(relname), relname
"""
VECTORS = """
    SELECT number, length(words) = 0, substr(halfvec_send(vector), 5) FROM {}
    WHERE hive_id = %s AND number = ANY(%s::bigint[]) AND embedded_with = %s AND vector IS NOT NULL
"""

_readers = ThreadPoolExecutor(8, "shards")


class ShardDown(Exception):
    pass


@dataclass(frozen=True)
class Shard:
    table: str
    place: int
    count: int
    # The options of its foreign server. Empty for a table of this database.
    server: dict[str, str]
    fault: str | None
    avoided: bool

    @property
    def address(self) -> str:
        return address(self.server) if self.server else "this database"

    @property
    def holds(self) -> RawSQL:
        """A filter for the search rows that belong here."""
        row = "memory_searchrow.hive_id, memory_searchrow.number"
        sql = f"satisfies_hash_partition('{PARENT}'::regclass, %s, %s, {row})"
        return RawSQL(sql, [self.count, self.place], BooleanField())


def layout() -> list[Shard]:
    with connection.cursor() as cursor:
        rows = cursor.execute(LAYOUT).fetchall()
    lately = timezone.now() - AVOID_FOR
    return [
        Shard(table, place, len(rows), parse_options(options), cause, avoided=cause is not None and at > lately)
        for place, (table, options, cause, at) in enumerate(rows)
    ]


@contextmanager
def using(shard: Shard, seconds: float = PATIENCE) -> Iterator[CursorWrapper]:
    """A transaction on one shard. Another server's failure is recorded, and raised as `ShardDown`."""
    if shard.server:
        transactions.before_slow_work("A call to a remote shard")
    connection.ensure_connection()
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            if shard.server:
                cursor.execute("SET LOCAL statement_timeout = %s", [int(seconds * 1000)])
            yield cursor
    except DatabaseError as error:
        if not shard.server and shard in layout():
            raise
        record_fault(shard, clip(str(error), 300))
        raise ShardDown(shard.address) from error


def read_vectors(hive_id: int, model: str, numbers: Sequence[int]) -> tuple[list[tuple[int, bytes]], bool]:
    """The vectors as big-endian floats of two bytes, each entry's whole text first, and whether all shards answered."""

    def read(shard: Shard) -> list[tuple[int, bool, bytes]]:
        with using(shard) as cursor:
            return cursor.execute(VECTORS.format(shard.table), [hive_id, array(numbers), model]).fetchall()

    def read_aside(shard: Shard) -> list[tuple[int, bool, bytes]]:
        with closing(connection):
            return read(shard)

    shards, answered = layout(), []
    for shard in (shard for shard in shards if not shard.avoided):
        try:
            # postgres_fdw takes half a minute to give up on a frozen server, so another thread waits for it.
            answered.append(_readers.submit(read_aside, shard).result(PATIENCE) if shard.server else read(shard))
        except TimeoutError:
            record_fault(shard, f"It gave no answer within {PATIENCE} s.")
        except ShardDown:
            continue
    return [(number, vector) for number, _, vector in sorted(chain(*answered))], len(answered) == len(shards)


def record_fault(shard: Shard, cause: str) -> None:
    if shard.fault is None:
        logger.warning("The search shard at %s is not answering: %s", shard.address, cause)
    ShardFault.objects.update_or_create(table=shard.table, defaults={"cause": cause, "at": timezone.now()})


def answers(shard: Shard) -> bool:
    """Try it now, and forget its fault if it is well."""
    with suppress(ShardDown):
        with using(shard) as cursor:
            cursor.execute(f"SELECT number FROM {shard.table} LIMIT 1")
        ShardFault.objects.filter(table=shard.table).delete()
        return True
    return False


def address(server: dict[str, str]) -> str:
    return "{host}:{port}/{dbname}".format_map(server)


def parse_options(options: Sequence[str] | None) -> dict[str, str]:
    return dict(option.split("=", 1) for option in options or ())
