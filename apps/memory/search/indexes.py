"""This process's index of each hive that it searches, derived from PostgreSQL and brought up to date before each use.

Triggers stamp each entry's search row, and each link, with the transaction that last changed it. So the rows to read
again are exactly those whose transaction had not committed at the last look, whichever process wrote them and whatever
the clocks say.
"""

import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from django.conf import settings
from django.db import connection

from apps.core import fast_sql
from apps.core.pools import release_connection
from apps.hives.changes import Change
from apps.hives.models import Event
from apps.llm import embeddings
from apps.memory.entries.queries import NUMBERED
from apps.memory.links.neighbours import RECORD
from apps.memory.search import ranking, shards, words
from apps.memory.search.index import Document, Floats, Index, Mask

logger = logging.getLogger(__name__)

# More changes than this are read in the background, this many at a time.
CHUNK = 400
# A search waits this many seconds for that, and then makes do with the latest entries.
PATIENCE = 30
IDLE_SECONDS = 86_400
# A search embeds those of its reader's latest entries that have no vector yet, for about this much processor time.
FRESH, FRESH_SECONDS = 200, 0.1
MAX_DATA = 2000

# A stamp beyond the snapshot comes from the server on which a restored database was dumped. Each transaction is sought
# as a range, because after an import the planner would expect an equal stamp on every row, and read them all.
UNSEEN = "(SELECT * FROM {} WHERE hive_id = hive.id AND changed >= first AND changed < beyond OFFSET 0) AS unseen"
CHANGES = f"""
    SELECT pg_current_snapshot()::text, counters -> 'erasure', (SELECT cause FROM llm_embedderfault WHERE model = %s),
        ARRAY(
            SELECT number FROM (
                SELECT %s::bigint, pg_snapshot_xmax(pg_current_snapshot())::text::bigint
                UNION ALL SELECT running, running + 1 FROM unnest(%s::bigint[]) AS running
            ) AS transactions (first, beyond), LATERAL (
                SELECT number FROM {UNSEEN.format("memory_searchrow")}
                UNION ALL SELECT number FROM {UNSEEN.format("memory_link")}, unnest(ARRAY[first_id, second_id]) AS far,
                LATERAL (SELECT number FROM memory_searchrow WHERE entry_id = far LIMIT 1) AS linked
            ) AS changes
        )
    FROM hives_hive AS hive WHERE id = %s
"""
EVERYTHING = "SELECT ARRAY(SELECT number FROM memory_searchrow WHERE hive_id = %s)"
# The columns are those of a `Document`. The data of what the server writes is bookkeeping.
DOCUMENTS = f"""
    SELECT number, content, date_part('epoch', observed_at), author_name, thread,
        concat_ws(' ', key, CASE WHEN author_id IS NOT NULL THEN left(data::text, {MAX_DATA}) END),
        tags, kind, audience, coalesce(author_id, 0), coalesce(date_part('epoch', expires_at), 'infinity'),
        memory_is_live(status), trusted, federated, confirmed_by <> '{{}}', status = 'disputed', {RECORD},
        (SELECT embedded_with FROM memory_searchrow WHERE entry_id = id AND live)
    FROM {NUMBERED}
"""
TEXTS = f"SELECT number, key, content FROM {NUMBERED} ORDER BY number DESC"
NEVER = 2**63 - 1


class Replica:
    """An index, and how far it has followed its hive. `lock` guards both."""

    def __init__(self, hive_id: int, model: str | None) -> None:
        self.hive_id, self.model = hive_id, model
        self.index = Index()
        self.lock, self.embedding, self.loaded = threading.Lock(), threading.Lock(), threading.Event()
        self.loaded.set()
        self.used_at, self.nbytes = time.monotonic(), 0
        # The transactions that the last look could not see: all from the first on, and the others.
        self.unseen: tuple[int, str] = NEVER, "{}"
        self.erasures: object = object()
        # The numbers that are yet to be read, and those whose vectors are on a shard that did not answer.
        self.unread: list[int] = []
        self.without_vectors: list[int] = []
        self.embedder_fault: str | None = None

    @contextmanager
    def held(self) -> Iterator[Index]:
        if not self.lock.acquire(blocking=False):
            release_connection()
            self.lock.acquire()
        try:
            yield self.index
        finally:
            self.lock.release()

    @property
    def gaps(self) -> list[str]:
        """What a search would miss, in words for the reader."""
        gaps = {
            "The search index is still loading older entries.": self.unread,
            "A search shard did not answer, so some entries are found by their words alone.": self.without_vectors,
        }
        return [gap for gap, numbers in gaps.items() if numbers]

    def catch_up(self) -> None:
        with self.held():
            for snapshot, erasures, fault, changed in fast_sql.fetch(CHANGES, self.model, *self.unseen, self.hive_id):
                changed = {*changed, *(self._reconcile() if erasures != self.erasures else ())}
                if self.without_vectors and not any(shard.avoided for shard in shards.layout()):
                    self.unread, self.without_vectors = self.without_vectors + self.unread, []
                self.unread += sorted(changed) if len(changed) > CHUNK else []
                self._read(list(changed) if len(changed) <= CHUNK else [])
                _, first, running = snapshot.split(":")
                self.unseen, self.erasures, self.embedder_fault = (int(first), f"{{{running}}}"), erasures, fault
            if self.unread and self.loaded.is_set():
                self.loaded.clear()
                threading.Thread(target=self._load, name="index", daemon=True).start()

    def embed_fresh(self, index: Index, mask: Mask) -> None:
        """So a write is found by its meaning before the background comes to it, at no cost to the writer."""
        with self.held():
            slots = index.by_number["slot"][-50 * FRESH :]
            slots = slots[index.padded(mask)[slots]][-FRESH:]
            slots = slots[index.entries["vector"][slots] == 0]
            wanted = dict(zip(index.entries["number"][slots].tolist(), slots.tolist(), strict=True))
        if not wanted or not self.embedding.acquire(timeout=FRESH_SECONDS):
            return
        try:
            deadline = time.thread_time() + FRESH_SECONDS
            for number, key, content in fast_sql.fetch(TEXTS, fast_sql.array(wanted), self.hive_id):
                if index.entries["vector"][wanted[number]]:
                    continue
                if (
                    time.thread_time() >= deadline
                    or (made := embeddings.embed_fresh(words.to_embed(key, content))) is None
                ):
                    break
                with self.held():
                    # An erasure meanwhile may have changed the text.
                    if index.has_text(number, content):
                        index.set_vectors([number] * len(made), made)
        finally:
            self.embedding.release()

    def vectors(self, numbers: Sequence[int]) -> Floats | None:
        """Those of the whole texts of these entries. An entry that has none gets NaN."""
        with self.held() as index:
            rows = index.entries["vector"][index.slots(numbers)]
            if not index.vectors:
                return None
            vectors = index.vectors.unit(rows)
        vectors[rows == 0] = np.nan
        return vectors

    def _reconcile(self) -> list[int]:
        """A deleted row leaves no stamp, so this drops what is no longer there. Returns the numbers that are new."""
        [(numbers,)] = fast_sql.fetch(EVERYTHING, self.hive_id)
        if self.index.entries.size > 2 * len(numbers) + 10 * CHUNK:
            self.index = Index()
        self.index.remove(np.flatnonzero(~self.index.among(numbers)))
        return np.array(numbers)[self.index.slots(numbers) == 0].tolist()

    def _read(self, numbers: Sequence[int]) -> None:
        if not numbers:
            return
        rows = fast_sql.fetch(DOCUMENTS, fast_sql.array(set(numbers)), self.hive_id)
        self.index.put([Document(*row[:-1]) for row in rows])
        embedded = np.array([row[0] for row in rows if self.model and row[-1] == self.model], int)
        if wanted := embedded[self.index.entries["vector"][self.index.slots(embedded)] == 0].tolist():
            found, complete = shards.read_vectors(self.hive_id, str(self.model), wanted)
            if found:
                vectors = np.frombuffer(b"".join(vector for _, vector in found), ">f2").reshape(len(found), -1)
                self.index.set_vectors([number for number, _ in found], vectors)
            self.without_vectors += () if complete else set(wanted) - {number for number, _ in found}
        self.nbytes = self.index.nbytes
        _make_room(self)

    def _load(self) -> None:
        """The latest entries come first. The pauses let searches, and the process's other threads, have their turn."""
        try:
            while True:
                with self.held():
                    self._read(self.unread[-CHUNK:])
                    del self.unread[-CHUNK:]
                    if not self.unread:
                        self.loaded.set()
                        return
                time.sleep(0.002)
        except Exception:
            logger.exception("The search index of hive %s could not be loaded. The next search goes on.", self.hive_id)
            self.loaded.set()
        finally:
            connection.close()


_replicas: dict[int, Replica] = {}
_listing = threading.Lock()


def current(hive_id: int, patience: float = PATIENCE) -> Replica:
    """The hive's index, with every change that was committed before this call."""
    model = embeddings.model_name()
    with _listing:
        if (replica := _replicas.get(hive_id)) is None or replica.model != model:
            replica = _replicas[hive_id] = Replica(hive_id, model)
        replica.used_at = time.monotonic()
    replica.catch_up()
    if not replica.loaded.is_set():
        release_connection()
        replica.loaded.wait(patience)
    return replica


def nearest(hive_id: int, texts: Mapping[int, str], count: int) -> dict[int, dict[int, float | None]] | None:
    """For each of these entries, the nearest live ones with their cosines. None means that the index has gaps.

    An entry whose text the model does not read gets those that share most of its words, each with None.
    """
    replica = current(hive_id)
    if replica.gaps:
        return None
    found = {}
    for number, text in texts.items():
        by_meaning = not replica.embedder_fault and embeddings.understands(text)
        with replica.held() as index:
            found[number] = ranking.nearest(index, number, text, count, embeddings.floor() if by_meaning else None)
    return found


def note_deletion(change: Change, purged: Event) -> None:
    """An erasure raises this counter too. Each process then looks for the rows that are gone."""
    change.next_number("erasure")


def drop_idle(seconds: float) -> None:
    with _listing:
        for replica in [each for each in _replicas.values() if time.monotonic() - each.used_at > seconds]:
            del _replicas[replica.hive_id]


def _make_room(needed: Replica) -> None:
    """Drop the indexes that were used longest ago, until the rest fit. One that is being loaded stays."""
    drop_idle(IDLE_SECONDS)
    with _listing:
        excess = sum(each.nbytes for each in _replicas.values()) - settings.INDEX_MEGABYTES * 2**20
        for replica in sorted(_replicas.values(), key=lambda each: each.used_at) if excess > 0 else ():
            if excess > 0 and replica is not needed and replica.loaded.is_set():
                excess -= _replicas.pop(replica.hive_id).nbytes
