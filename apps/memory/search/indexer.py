"""Keep what the search indexes are made from: a row with each write, and afterwards its vectors on a shard."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import Q, QuerySet
from more_itertools import map_reduce
from pgvector import HalfVector

from apps.core.fast_sql import array, fetch
from apps.hives.changes import upkeep
from apps.hives.vocabulary import Kind
from apps.llm import embeddings
from apps.memory import found_secrets
from apps.memory.models import LIVE, THIS_TRANSACTION, Entry, SearchRow
from apps.memory.search import shards, words
from apps.memory.search.shards import PARENT, Shard, ShardDown

CHUNK = 2000
SHIP_SECONDS = 30
LOCK = "hashtext('hivecenter: filing')"

# Through the parent, so that PostgreSQL picks the partition.
SHIP = f"""
    INSERT INTO {PARENT}
    SELECT hive_id, number, '{{}}', false, CASE WHEN whole THEN 'whole'::tsvector ELSE '' END, %s, NULL, vector
    FROM unnest(%s::uuid[], %s::bool[], %s::halfvec[]) AS new (entry_id, whole, vector)
    JOIN memory_searchrow USING (entry_id)
"""

EMBED_CHUNK, EMBED_TEXTS, REINDEX_CHUNK = 64, 256, 200
EMBED_SECONDS = 30
# Raise it when the rules for passages or credentials change, and the background indexes every entry again.
EDITION = 1

INSERT = f"""
    INSERT INTO memory_searchrow (entry_id, hive_id, number, live, filed, embedded_with, edition)
    SELECT *, false, '', {EDITION} FROM unnest(%s::uuid[], %s::bigint[], %s::bigint[], %s::bool[])
    ON CONFLICT (entry_id) DO UPDATE SET filed = false, embedded_with = '', edition = {EDITION}, changed = DEFAULT
"""

_embedding = threading.Lock()


def index_words(entries: Sequence[Entry]) -> None:
    """Have every process read these entries afresh, and the background embed them."""
    fetch(*indexing(entries))


def indexing(entries: Sequence[Entry]) -> tuple[str, ...]:
    """The statement that does so, and its parameters."""
    # The server's signal about an entry may quote a retracted claim, which recall must not find.
    kept = [each for each in entries if not (each.kind == Kind.SIGNAL and each.author_id is None and each.cites)]
    columns = ([getattr(entry, name) for entry in kept] for name in ("id", "hive_id", "number"))
    return INSERT, *map(array, columns), array(entry.status in LIVE for entry in kept)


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
    """File every waiting row. A shard that is down gets its rows in a later round."""
    with turn(wait=wait) as ours:
        if ours:
            catch_up_all()


def catch_up_all() -> None:
    """Bring every shard up to date with the search rows, during a turn. Doing it twice is harmless."""
    for shard in shards.layout():
        if shard.fault is None or shards.answers(shard):
            with suppress(ShardDown):
                _catch_up(shard)


def forget(entry: Entry) -> None:
    """Take an entry that is being deleted off the shards, during a turn and in the caller's transaction."""
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {PARENT} WHERE hive_id = %s AND number = %s", [entry.hive_id, entry.number])


def embed_new(seconds: float = EMBED_SECONDS, *, wait: bool = False) -> int:
    """File what is new, embed for a while, and return how many rows were embedded. A new model makes every row new."""
    file_new(wait=wait)
    model = embeddings.model_name()
    if model is None or not _embedding.acquire(blocking=wait):
        return 0
    done, deadline = 0, time.monotonic() + seconds
    try:
        if SearchRow.objects.filter(embedded_with=model, filed=True, live=True).exists():
            embeddings.ensure_downloaded()
        while time.monotonic() < deadline and (more := sum(_embed(shard, model) for shard in shards.layout())):
            done += more
    finally:
        _embedding.release()
    return done


def reindex_some() -> int:
    """Index one chunk again, unless the last still waits for vectors. Recall by meaning then misses few at a time."""
    outdated = SearchRow.objects.filter(edition__lt=EDITION)
    if not (hive_id := outdated.values_list("hive_id", flat=True).first()):
        return 0
    unembedded = SearchRow.objects.filter(live=True, embedded_with="")
    if not embeddings.trouble() and unembedded[REINDEX_CHUNK // 2 :].exists():
        return 0
    ids = list(outdated.filter(hive_id=hive_id).values_list("entry_id", flat=True)[:REINDEX_CHUNK])
    found = found_secrets.find_unflagged(Entry.objects.filter(id__in=ids))
    with upkeep(hive_id) as change:
        found_secrets.flag(change, found)
        index_words(list(Entry.objects.filter(id__in=ids)))
    return len(ids)


def _catch_up(shard: Shard) -> None:
    waiting = SearchRow.objects.filter(shard.holds, filed=False).only("hive_id", "number", "live")
    while rows := list(waiting.order_by("hive_id", "number")[:CHUNK]):
        if _ship(shard, rows) < CHUNK // 2:
            return


def _ship(
    shard: Shard,
    rows: Sequence[SearchRow],
    vectors: Mapping[UUID, Sequence[embeddings.Vectors]] | None = None,
    model: str = "",
) -> int:
    """Replace these rows on their shard, during a turn. Returns how many are now filed.

    An entry's first vector is that of its whole text, and any others are of its passages.
    """
    live = [row.entry_id for row in rows if row.live]
    gone = [row.entry_id for row in rows if not row.live]
    with shards.using(shard, SHIP_SECONDS) as cursor:
        for hive_id, numbers in map_reduce(rows, lambda row: row.hive_id, lambda row: row.number).items():
            cursor.execute(
                f"DELETE FROM {shard.table} WHERE hive_id = %s AND number = ANY(%s::bigint[])", [hive_id, numbers]
            )
        new = [
            (entry, place == 0, None if vector is None else HalfVector(vector).to_text())
            for entry in live
            for place, vector in enumerate(vectors[entry] if vectors else [None])
        ]
        cursor.execute(SHIP, [model, *([row[column] for row in new] for column in range(3))])
    with transaction.atomic():
        # If an entry comes back, it is linked to what was written while it was gone.
        dropped = _unchanged(gone, live=False).update(filed=True, embedded_with=model, linked_with="")
        news = {"changed": THIS_TRANSACTION} if vectors else {}
        return dropped + _unchanged(live, live=True).update(filed=True, embedded_with=model, **news)


def _unchanged(ids: Sequence[UUID], *, live: bool) -> QuerySet[SearchRow]:
    """A row that a writer has changed meanwhile, or holds now, waits for the next round."""
    free = SearchRow.objects.filter(entry_id__in=ids, live=live).select_for_update(skip_locked=True)
    return SearchRow.objects.filter(entry_id__in=free.values("entry_id"))


def _embed(shard: Shard, model: str) -> int:
    # Two ranges use the index, where "not equal" would read every row.
    outdated = Q(embedded_with__lt=model) | Q(embedded_with__gt=model)
    waiting = SearchRow.objects.filter(outdated, shard.holds, filed=True, live=True).select_related("entry")
    needed = waiting.only("hive_id", "number", "live", "entry__key", "entry__content")
    texts: dict[SearchRow, list[str]] = {}
    for row in [] if shard.fault else needed[:EMBED_CHUNK]:
        if sum(map(len, texts.values())) < EMBED_TEXTS:
            texts[row] = words.to_embed(row.entry.key, row.entry.content)
    distinct = list({text for each in texts.values() for text in each})
    if distinct and (embedded := embeddings.embed_documents(distinct)) is not None:
        vector_of = dict(zip(distinct, embedded, strict=True))
        with turn(), suppress(ShardDown):
            # An erasure meanwhile has changed the text, and its vectors must not come back.
            now = dict(Entry.objects.filter(id__in=[row.entry_id for row in texts]).values_list("id", "content"))
            rows = [row for row in texts if now.get(row.entry_id) == row.entry.content]
            if shard in shards.layout():
                return _ship(shard, rows, {row.entry_id: [vector_of[t] for t in texts[row]] for row in rows}, model)
    return 0
