"""Put the vectors on other PostgreSQL servers, bring them back, or make them afresh from the entries."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import psycopg
from django.db import DatabaseError, connection, transaction
from django.db.backends.utils import CursorWrapper
from more_itertools import chunked
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from apps.core.errors import BadInput
from apps.memory.models import Entry, SearchRow, ShardFault
from apps.memory.search import indexer, shards
from apps.memory.search.shards import PARENT, Shard

# A query takes a connection of the pool for each.
MAX_SHARDS = 8
LOGIN = ("user", "password")
TUNING = {"extensions": "vector", "batch_size": "500", "fetch_size": "1000", "tcp_user_timeout": "5000"}
NEXT = f"{PARENT}_next"

INDEXES = "CREATE INDEX ON {0} (hive_id, number)"
BOUNDS = "FOR VALUES WITH (MODULUS {count}, REMAINDER {place})"

# libpq's connection parameters.
Server = dict[str, str]


@dataclass(frozen=True)
class ShardStatus:
    address: str
    rows: int
    waiting: int
    fault: str | None


def statuses() -> list[ShardStatus]:
    for shard in shards.layout():
        shards.answers(shard)
    rows = SearchRow.objects.filter(live=True)
    return [
        ShardStatus(
            shard.address,
            rows.filter(shard.holds, filed=True).count(),
            rows.filter(shard.holds, filed=False).count(),
            shard.fault,
        )
        for shard in shards.layout()
    ]


def place(urls: Sequence[str]) -> None:
    """One shard on each of these databases or, with none, the whole index in this one. Rows keep their vectors."""
    targets = [_parse(url) for url in urls]
    if len(targets) > MAX_SHARDS:
        raise BadInput("too_many_shards", f"That is {len(targets)} servers, and the limit is {MAX_SHARDS}.")
    with indexer.turn():
        _lay_out(targets, keep_rows=True)
    indexer.file_new(wait=True)


def rebuild() -> None:
    """Empty shards where the present ones are, filled from the entries. The vectors follow in the background."""
    with indexer.turn():
        _lay_out([_login(shard) for shard in shards.layout() if shard.server], keep_rows=False)
        for ids in chunked(list(Entry.objects.values_list("id", flat=True)), 500):
            with transaction.atomic():
                indexer.index_words(list(Entry.objects.filter(id__in=ids)))
    indexer.file_new(wait=True)


def detach() -> None:
    """Index a restored copy of a database in that copy, and leave the shard tables to the original."""
    with indexer.turn():
        if any(shard.server for shard in shards.layout()):
            _lay_out([], keep_rows=False, drop_old=False)
    indexer.file_new(wait=True)


def _parse(url: str) -> Server:
    with suppress(psycopg.ProgrammingError):
        server = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        if url.startswith(("postgres://", "postgresql://")) and server.keys() >= {"host", "dbname", "user"}:
            return {"port": "5432"} | server
    raise BadInput("bad_shard_url", "Write each server as postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")


def _login(shard: Shard) -> Server:
    with connection.cursor() as cursor:
        (options,) = cursor.execute(
            "SELECT umoptions FROM pg_user_mappings WHERE srvname = %s", [shard.table]
        ).fetchone()
    return {name: value for name, value in shard.server.items() if name not in TUNING} | shards.parse_options(options)


def _lay_out(targets: Sequence[Server], *, keep_rows: bool, drop_old: bool = True) -> None:
    """The new shards are filled beside the old ones, which serve until one transaction swaps them."""
    old = shards.layout()
    sources = [shard for shard in old if keep_rows and shards.answers(shard)]
    leftovers = {shard.table: _login(shard) for shard in old if shard.server}
    stem = f"{PARENT}_{secrets.token_hex(4)}"
    tables = {f"{stem}_{place}": server for place, server in enumerate(targets)}
    with ExitStack() as undo:
        for table, server in tables.items():
            _create_remote(server, table)
            undo.callback(_drop_remote, server, table)
        with _one_change() as cursor:
            cursor.execute(f"CREATE TABLE {NEXT} ({shards.COLUMNS}) PARTITION BY HASH (hive_id, number)")
            if not tables:
                cursor.execute(f"CREATE TABLE {stem}_0 PARTITION OF {NEXT} {BOUNDS.format(count=1, place=0)}")
                cursor.execute(INDEXES.format(f"{stem}_0"))
            for place, (table, server) in enumerate(tables.items()):
                _attach(cursor, server, table, BOUNDS.format(count=len(tables), place=place))
            for shard in sources:
                cursor.execute(f"INSERT INTO {NEXT} SELECT * FROM {shard.table}")
            for shard in (shard for shard in old if shard not in sources):
                SearchRow.objects.filter(shard.holds, live=True).update(filed=False, embedded_with="")
            cursor.execute(f"DROP TABLE {PARENT}; ALTER TABLE {NEXT} RENAME TO {PARENT}")
            for table in leftovers:
                cursor.execute(f"DROP SERVER {table} CASCADE")
            ShardFault.objects.all().delete()
        undo.pop_all()
    for table, server in leftovers.items() if drop_old else ():
        _drop_remote(server, table)


@contextmanager
def _one_change() -> Iterator[CursorWrapper]:
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            yield cursor
    except DatabaseError as error:
        raise BadInput("shards_not_placed", f"The index stays where it was. PostgreSQL said: {error}") from error


def _attach(cursor: CursorWrapper, server: Server, table: str, bounds: str) -> None:
    def options(values: Server) -> str:
        pairs = (sql.SQL("{} {}").format(sql.Identifier(name), value) for name, value in values.items())
        return f"OPTIONS ({sql.SQL(', ').join(pairs).as_string()})"

    login = {name: value for name, value in server.items() if name in LOGIN}
    address = {name: value for name, value in server.items() if name not in LOGIN}
    cursor.execute("CREATE EXTENSION IF NOT EXISTS postgres_fdw")
    cursor.execute(f"CREATE SERVER {table} FOREIGN DATA WRAPPER postgres_fdw {options(address | TUNING)}")
    cursor.execute(f"CREATE USER MAPPING FOR CURRENT_USER SERVER {table} {options(login)}")
    cursor.execute(f"CREATE FOREIGN TABLE {table} PARTITION OF {NEXT} {bounds} SERVER {table}")
    # The database server connects by itself, and may not reach what this process does.
    cursor.execute(f"SELECT number FROM {table}")


def _run_remote(server: Server, statements: str) -> None:
    conninfo = psycopg.conninfo.make_conninfo(**{"connect_timeout": str(shards.PATIENCE)} | server)
    with psycopg.connect(conninfo) as remote:
        remote.execute(statements.encode())


def _create_remote(server: Server, table: str) -> None:
    create = f"CREATE EXTENSION IF NOT EXISTS vector; CREATE TABLE {table} ({shards.COLUMNS})"
    try:
        _run_remote(server, f"{create}; {INDEXES.format(table)}")
    except psycopg.Error as error:
        cause = " ".join(str(error).split())
        raise BadInput("shard_unusable", f"Cannot make a shard at {shards.address(server)}: {cause}") from None


def _drop_remote(server: Server, table: str) -> None:
    """A server that is down keeps a table that nothing reads."""
    with suppress(psycopg.Error):
        _run_remote(server, f"DROP TABLE {table}")
