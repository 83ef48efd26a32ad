"""Keep the search rows: words with the write, vectors afterwards."""

import json
import re
import threading
import time
from collections.abc import Sequence

from django.db import connection
from django.db.models import Q

from apps.llm import embeddings
from apps.memory.models import Entry, SearchRow

MAX_INDEXED = 40_000
MAX_DATA_INDEXED = 2_000
EMBED_CHUNK = 32
EMBED_SECONDS = 30

# PostgreSQL would keep a path or a dotted name as one word, and drop whatever looks like a tag.
JOINERS = re.compile(r"[/\\_<>@:]|(?<=[^\W\d])\.(?=\w)")

INSERT = """
    INSERT INTO memory_searchrow (entry_id, words, embedded_with)
    SELECT id, to_tsvector('english', text), '' FROM unnest(%s::uuid[], %s::text[]) AS new (id, text)
"""

_embedding = threading.Lock()


def separated(text: str) -> str:
    return JOINERS.sub(" ", text)


def index_words(entries: Sequence[Entry]) -> None:
    if entries:
        with connection.cursor() as cursor:
            cursor.execute(INSERT, [[entry.id for entry in entries], [separated(_words(entry)) for entry in entries]])


def _words(entry: Entry) -> str:
    # The data of what the server writes is bookkeeping.
    data = json.dumps(entry.data, ensure_ascii=False)[:MAX_DATA_INDEXED] if entry.data and entry.author_id else ""
    return " ".join([entry.key or "", *entry.tags, entry.content, data])[:MAX_INDEXED]


def embed_new() -> int:
    """Embed for a while, and return how many rows were done. A change of model makes every row new."""
    model = embeddings.model_name()
    if model is None or not _embedding.acquire(blocking=False):
        return 0
    # Two ranges use the index, where "not equal" would read every row.
    waiting = SearchRow.objects.filter(Q(embedded_with__lt=model) | Q(embedded_with__gt=model))
    done, deadline = 0, time.monotonic() + EMBED_SECONDS
    try:
        while time.monotonic() < deadline and (
            rows := list(waiting.values_list("entry", "entry__key", "entry__content")[:EMBED_CHUNK])
        ):
            vectors = embeddings.embed_documents([f"{key}: {content}" if key else content for _, key, content in rows])
            if vectors is None:
                break
            embedded = [
                SearchRow(entry_id=row[0], vector=vector, embedded_with=model)
                for row, vector in zip(rows, vectors, strict=True)
            ]
            done += SearchRow.objects.bulk_update(embedded, ["vector", "embedded_with"])
    finally:
        _embedding.release()
    return done
