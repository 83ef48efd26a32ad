"""The vectors on three real PostgreSQL servers."""

from contextlib import ExitStack, contextmanager

import psutil
import psycopg
import pytest
from django.db import connection

from apps.core.errors import BadInput
from apps.memory import tasks
from apps.memory.links import linker
from apps.memory.models import SearchRow
from apps.memory.search import indexer, indexes, placement, shards
from hivecenter.local.services import scratch_postgres, start_postgres
from tests.memory.test_recall import embedder  # noqa: F401
from tests.support.api import at_once

NOTES = [f"Crate {number} is in the harbour." for number in range(40)]


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        yield [stack.enter_context(scratch_postgres(print)) for _ in range(3)]


@pytest.fixture
def urls(servers, transactional_db):
    placement.rebuild()  # Emptying the tables between tests does not reach the index.
    yield [server.home.database_url for server in servers]
    placement.place([])


@pytest.fixture
def stocked(hive, urls):
    write_all(hive, NOTES)
    placement.place(urls)
    return hive


def write_all(hive, contents):
    hive.post("/entries/batch", entries=[{"kind": "fact", "content": content} for content in contents])


def on_server(url, statement):
    """Its rows for each shard table there."""
    with psycopg.connect(url) as server:
        tables = server.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        return [server.execute(statement.format(table)).rowcount for (table,) in tables]


def sizes(urls):
    return [size for url in urls for size in on_server(url, "SELECT FROM {}")]


@contextmanager
def stopped(server):
    server.end_all()
    try:
        yield
    finally:
        start_postgres(server, durable=False)


def test_three_servers_answer_as_one_does(hive, urls, embedder):  # noqa: F811
    def answers():
        indexes.drop_idle(0)
        found = [hive.get("/recall", q=q) for q in ("crate 7", "shipping container at the docks", "refund")]
        return [(each["partial"], [(hit["id"], hit["score"]) for hit in each["items"]]) for each in found]

    write_all(hive, ["Customers get their money back.", *NOTES])
    tasks.embed_new()
    alone = answers()
    placement.place(urls)
    assert all(hits for _, hits in alone) and answers() == alone
    assert sum(sizes(urls)) == 41 and min(sizes(urls)) > 0
    placement.place([])
    assert (answers(), sizes(urls), hive.get()["memory"]["unembedded"]) == (alone, [], 0)


def test_a_shard_that_is_down_costs_a_new_process_some_vectors(stocked, servers, urls, embedder, monkeypatch):  # noqa: F811
    def by_meaning():
        found = stocked.get("/recall", q="shipping container at the docks", limit=100)
        return len(found["items"]), found["partial"]

    monkeypatch.setattr(indexes, "FRESH_SECONDS", 0)
    # A link would bring along an entry whose vector is lost.
    monkeypatch.setattr(linker, "links_of", lambda *compared: [])
    tasks.embed_new()
    lost, later = sizes(urls)[1], [f"Invoice {number} was paid." for number in range(20)]
    with stopped(servers[1]):
        assert by_meaning() == (40, False)
        indexes.drop_idle(0)
        assert by_meaning() == (40 - lost, True)
        assert len(stocked.recalled("harbour", limit=100)) == 40
        assert "partial" in stocked.get("/briefing", q="harbour")["text"]
        assert "shard did not answer" in stocked.post("/ask", question="Where is crate 3?")["notice"]
        write_all(stocked, later)
        stocked.act("retract", {"id": "M-1"})
        tasks.embed_new()
        assert sorted(stocked.recalled("invoice", limit=100)) == sorted(later)
        assert [(bool(each.fault), bool(each.waiting)) for each in placement.statuses()] == [
            (False, False),
            (True, True),
            (False, False),
        ]
    tasks.embed_new()
    assert (by_meaning(), sum(sizes(urls))) == ((39, False), 59)


def test_a_frozen_shard_is_given_up_on_and_leaves_connections_for_writers(stocked, servers, embedder, monkeypatch):  # noqa: F811
    tasks.embed_new()
    indexes.drop_idle(0)
    monkeypatch.setattr(shards, "PATIENCE", 2)
    postmaster = psutil.Process(servers[0].children["postgres"].process.pid)
    postmaster.suspend()
    family = [postmaster, *postmaster.children()]
    try:
        for process in family:
            process.suspend()
        assert all(at_once([lambda: stocked.get("/recall", q="harbour")["partial"]] * 25))
        assert [shard.avoided for shard in shards.layout()] == [True, False, False]
        pool = connection.pool.get_stats()
        assert pool["pool_size"] - pool["pool_available"] < pool["pool_max"] / 2
    finally:
        for process in family:
            process.resume()


def test_a_server_that_is_gone_for_good_is_replaced_from_the_entries(stocked, servers, urls):
    with stopped(servers[2]):
        placement.place(urls[:2])
        found = stocked.get("/recall", q="harbour", limit=100)
        assert (len(found["items"]), found["partial"], sum(sizes(urls[:2]))) == (40, False, 40)
    on_server(urls[2], "DROP TABLE {}")


def test_a_rebuild_needs_nothing_but_the_entries(stocked, urls):
    reader = stocked.agent("reader")
    reader.entry({"id": "M-1"})
    stocked.act("retract", {"id": "M-1"})  # Its signal to the reader quotes it.
    on_server(urls[0], "DROP TABLE {}")
    SearchRow.objects.all().delete()
    placement.rebuild()
    assert (sorted(reader.recalled("harbour", limit=100)), sum(sizes(urls))) == (sorted(NOTES[1:]), 39)


def test_a_server_that_cannot_be_used_is_named_and_nothing_changes(stocked, urls):
    before = shards.layout(), sizes(urls)
    for bad, cause in [
        (urls[1].replace("hivecenter@", "hivecenter:s3cret@") + "_missing", '"hivecenter_missing" does not exist'),
        ("db.internal:5432", "postgresql://USER"),
        ("postgresql://user:s3cret@[", "postgresql://USER"),
    ]:
        with pytest.raises(BadInput, match=cause) as refusal:
            placement.place([urls[0], bad])
        assert "s3cret" not in refusal.value.detail
    assert (shards.layout(), sizes(urls)) == before


def test_a_restored_copy_leaves_the_shard_tables_to_its_original(stocked, urls):
    placement.detach()
    stocked.write("Crate 99 is in the harbour.")
    tasks.embed_new()
    assert (len(stocked.recalled("harbour", limit=100)), sum(sizes(urls))) == (41, 40)
    for url in urls:
        on_server(url, "DROP TABLE {}")


def test_erasing_reaches_every_shard(stocked, urls, embedder):  # noqa: F811
    tasks.embed_new()
    stocked.delete("/entries/M-1")
    stocked.post("/erase", text="harbour")
    holding = [count for url in urls for count in on_server(url, "SELECT FROM {} WHERE vector IS NOT NULL")]
    assert (holding, sum(sizes(urls))) == ([0, 0, 0], 39)


def test_the_turn_ends_with_its_transaction_so_that_pgbouncer_cannot_lose_it(transactional_db):
    held = "SELECT state FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
    with connection.cursor() as cursor:
        with indexer.turn(), indexer.turn(wait=False) as second:
            assert (second, cursor.execute(held).fetchall()) == (False, [("idle in transaction",)])
        assert cursor.execute(held).fetchall() == []
