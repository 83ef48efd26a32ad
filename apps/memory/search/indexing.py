"""Keep the search index: words with the write, the shards and the vectors afterwards."""

import json
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from django.db.models import Q
from pydantic_core import to_json

from apps.hives.database.rows import fetch
from apps.hives.vocabulary import Kind
from apps.llm import embeddings
from apps.memory.models import LIVE, Entry, SearchRow
from apps.memory.search import clues, passages, words
from apps.memory.search.shards import servers, sync
from apps.memory.search.shards.servers import Shard, ShardDown
from apps.memory.search.tsqueries import quoted

MAX_INDEXED = 40_000
MAX_DATA_INDEXED = 2_000
EMBED_CHUNK, EMBED_TEXTS = 64, 256
EMBED_SECONDS = 30
# Raise it when the rules for words or passages change, and the background indexes every entry again.
EDITION = 1

INSERT = f"""
    INSERT INTO memory_searchrow
        (entry_id, hive_id, number, audience, federated, live, words, filed, embedded_with, edition)
    SELECT id, hive_id, number, audience, federated, live, to_tsvector('english', text) || marks, false, '', {EDITION}
    FROM json_to_recordset(%s) AS new (
        id uuid, hive_id bigint, number bigint, audience text[], federated bool, live bool, text text, marks tsvector
    )
    ON CONFLICT (entry_id) DO UPDATE SET words = excluded.words, filed = false, embedded_with = '', edition = {EDITION}
"""

_embedding = threading.Lock()


def index_words(entries: Sequence[Entry]) -> None:
    rows = [
        {
            "id": entry.id,
            "hive_id": entry.hive_id,
            "number": entry.number,
            "audience": entry.audience,
            "federated": entry.federated,
            "live": entry.status in LIVE,
            "text": words.for_index(_words(entry)),
            "marks": _marks(entry),
        }
        for entry in entries
        # The server's signal about an entry may quote a retracted claim, which recall must not find.
        if not (entry.kind == Kind.SIGNAL and entry.author_id is None and entry.cites)
    ]
    if rows:
        fetch(INSERT, to_json(rows).decode())


def _words(entry: Entry) -> str:
    # The data of what the server writes is bookkeeping.
    data = json.dumps(entry.data, ensure_ascii=False)[:MAX_DATA_INDEXED] if entry.data and entry.author_id else ""
    return " ".join([entry.key or "", *entry.tags, entry.content, data])[:MAX_INDEXED]


def _marks(entry: Entry) -> str:
    """Their weight, B, tells them from words."""
    marks = clues.marks_of(entry.author_name, entry.observed_at, entry.content)
    return " ".join(f"{quoted(mark)}:1B" for mark in marks)


def embed_new(seconds: float = EMBED_SECONDS, *, wait: bool = False) -> int:
    """File what is new, embed for a while, and return how many rows were embedded. A new model makes every row new."""
    sync.file_new(wait=wait)
    model = embeddings.model_name()
    if model is None or not _embedding.acquire(blocking=wait):
        return 0
    done, deadline = 0, time.monotonic() + seconds
    try:
        while time.monotonic() < deadline and (more := sum(_embed(shard, model) for shard in servers.layout())):
            done += more
    finally:
        _embedding.release()
    return done


def _embed(shard: Shard, model: str) -> int:
    # Two ranges use the index, where "not equal" would read every row.
    outdated = Q(embedded_with__lt=model) | Q(embedded_with__gt=model)
    waiting = SearchRow.objects.filter(outdated, shard.holds, filed=True, live=True).select_related("entry")
    needed = waiting.only("hive_id", "number", "live", "entry__key", "entry__content")
    texts: dict[SearchRow, list[str]] = {}
    for row in [] if shard.fault else needed[:EMBED_CHUNK]:
        if sum(map(len, texts.values())) < EMBED_TEXTS:
            whole = f"{row.entry.key}: {row.entry.content}" if row.entry.key else row.entry.content
            texts[row] = [whole, *passages.of(row.entry.content)]
    # Texts of a like length are embedded together with less padding.
    distinct = sorted({text for each in texts.values() for text in each}, key=lambda text: (len(text), text))
    if distinct and (embedded := embeddings.embed_documents(distinct)):
        vector_of = dict(zip(distinct, embedded, strict=True))
        with sync.turn(), suppress(ShardDown):
            # An erasure meanwhile has changed the text, and its vectors must not come back.
            now = dict(Entry.objects.filter(id__in=[row.entry_id for row in texts]).values_list("id", "content"))
            rows = [row for row in texts if now.get(row.entry_id) == row.entry.content]
            if shard in servers.layout():
                return sync.ship(shard, rows, {row.entry_id: [vector_of[t] for t in texts[row]] for row in rows}, model)
    return 0
