"""Recall as a hive grows.

The entries are the long-horizon generator's notes, written through REST. Embedding 110,000 of them would take
minutes, so they get random vectors, which cost as much to search. Queries and the small hive are really embedded.
"""

import statistics
import time
from collections.abc import Iterator
from itertools import count, islice, permutations
from random import Random

import psycopg
from pgvector import HalfVector

from apps.evals import long_horizon
from benchmarks import locomo
from benchmarks.harness import Result, fill, milliseconds
from tests.support.api import Caller
from tests.support.server import Server, eventually

MODEL, DIMENSIONS = "Xenova/all-MiniLM-L6-v2", 384
VECTORS = 1009
# Words that most entries hold are the hard case for an index.
BROAD = ["billing", "the nightly build finished with warnings", "review of the search dashboards", "tests", "seconds"]

FAKE_EMBEDDING = """
    UPDATE memory_shardrow AS target SET embedded_with = %(model)s, (vector, bits) = (
        SELECT one.vector + other.vector, binary_quantize(one.vector + other.vector) FROM random AS one, random AS other
        WHERE one.place = target.number %% %(count)s AND other.place = target.number / %(count)s
    ) WHERE embedded_with = ''
"""


def notes() -> Iterator[dict[str, object]]:
    for seed in count():
        for place, turn in enumerate(long_horizon.generate(long_horizon.MAX_TURNS, seed).turns):
            yield {"kind": "fact", "content": turn.content, "thread": f"{seed}-{place // 20}"}


def grown(server: Server, size: int) -> Caller:
    """A hive of this size, as it stands once the background and autovacuum are done with it."""
    server.stop()
    server.variables["HIVECENTER_EMBEDDING_MODEL"] = "none"
    hive = server.start().owner.new_hive()
    reader = hive.agent("reader", quota=10**9)
    fill(reader, islice(notes(), size))
    rng = Random(size)
    vectors = [HalfVector([rng.gauss() for _ in range(DIMENSIONS)]).to_text() for _ in range(VECTORS)]
    with psycopg.connect(server.home.database_url, autocommit=True) as database:
        eventually(lambda: not database.execute("SELECT 1 FROM memory_searchrow WHERE NOT filed").fetchone(), 3600)
        database.execute("CREATE TEMP TABLE random (place int PRIMARY KEY, vector halfvec)")
        database.cursor().executemany("INSERT INTO random VALUES (%s, %s)", enumerate(vectors))
        database.execute(FAKE_EMBEDDING, {"model": MODEL, "count": VECTORS})
        database.execute("UPDATE memory_searchrow SET embedded_with = %s, linked_with = %s", [MODEL, MODEL])
        database.execute("VACUUM ANALYZE")
    server.stop()
    server.variables["HIVECENTER_EMBEDDING_MODEL"] = MODEL
    reader = Caller(server.start().owner.transport, reader.token, hive.slug)
    empty = server.owner.new_hive()
    # The model may have to be downloaded first.
    eventually(lambda: empty.get("/recall", q="ready")["method"] == "words+meaning", 300)
    return reader


def timed(reader: Caller, query: str) -> float:
    started = time.perf_counter()
    found = reader.get("/recall", q=query)
    elapsed = time.perf_counter() - started
    if found["method"] != "words+meaning" or len(found["items"]) < 10:
        raise RuntimeError(f"Recall did not do its whole work for {query!r}: {found['notice']}")
    return elapsed


def quantiles(readers: list[Caller]) -> list[list[float]]:
    """For each reader, its times by twentieths. The readers take turns at the same queries, and none gets one twice."""
    asked = dict.fromkeys(question.text for question in long_horizon.generate(1000, seed=0).questions)
    broad = [" ".join(pair) for pair in permutations(BROAD, 2)]
    samples = [[timed(reader, query) for reader in readers] for query in (*BROAD, *asked, *broad)][len(BROAD) :]
    return [statistics.quantiles(column, n=20) for column in zip(*samples, strict=True)]


def scale(server: Server) -> Iterator[Result]:
    """Each size has a server of its own, so that the two share no table."""
    scenario = long_horizon.generate(1000, seed=0)
    with Server() as other:
        other.variables["HIVECENTER_EMBEDDING_MODEL"] = MODEL
        alone = statistics.mean(locomo.shares(other.start().owner.new_hive(), scenario))
        few, many = quantiles([grown(other, 10_000), grown(server, 100_000)])
    detail = f"{milliseconds(many[-1], few[-1])}; medians {milliseconds(many[9], few[9])}"
    yield Result("Recall among 100,000 entries / 10,000 (p95)", many[-1] / few[-1], detail, at_most=2)
    beside = statistics.mean(locomo.shares(server.owner.new_hive(), scenario))
    detail = f"{100 * beside:.1f} against {100 * alone:.1f} recall@10"
    yield Result("A small hive's recall beside that one / alone", beside / alone, detail, at_least=1)
