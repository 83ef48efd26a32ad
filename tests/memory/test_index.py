"""Each process's index follows PostgreSQL, whoever changes it and in whatever order they commit."""

import threading

import psycopg
from django.db import connection

from apps.hives.models import Hive
from apps.memory import tasks
from apps.memory.search import indexes
from apps.memory.search.index import Reader
from hivecenter.home import Home
from tests.memory.test_older_entries import write_all
from tests.memory.test_recall import embedder  # noqa: F401


def held(replica):
    """The numbers of the live entries that the index itself holds, before PostgreSQL checks any result."""
    replica.catch_up()
    return sorted(replica.index.entries["number"][replica.index.live(Reader(), 0)].tolist())


def test_another_process_sees_each_change_at_once_and_ends_where_a_new_one_starts(hive, embedder):  # noqa: F811
    def results():
        return [(hit["content"], hit["score"]) for hit in hive.get("/recall", q="zeppelin hangar")["items"]]

    write_all(hive, [f"The zeppelin {name} is in the hangar." for name in ("Ash", "Elm", "Oak", "Yew")])
    tasks.embed_new()
    other = indexes.Replica(Hive.objects.get(slug=hive.slug).id, None)
    assert (held(other), len(results())) == ([1, 2, 3, 4], 4)
    hive.act("retract", {"id": "M-1"})
    hive.delete("/entries/M-2")
    assert held(other) == [3, 4]
    hive.act("restore", {"id": "M-1"})
    hive.post("/erase", text="zeppelin Oak")
    assert held(other) == [1, 3, 4]
    assert len(other.index.postings.find(["oak"], other.index.live(Reader(), 0))[0][0]) == 0
    followed = results()
    tasks.embed_new()
    indexes.drop_idle(0)
    assert [content for content, _ in results()] == [content for content, _ in followed]


def test_a_change_that_commits_after_a_later_one_is_not_skipped(hive):
    hive.write("The zeppelin left.")
    with psycopg.connect(Home.locate().database_url) as slow:
        slow.execute("UPDATE memory_entry SET content = 'The balloon left.'")
        hive.write("The ferry left.")
        assert hive.recalled("ferry balloon") == ["The ferry left."]
    assert hive.recalled("balloon") == ["The balloon left."]


def test_a_stamp_from_another_server_is_read_once(hive):
    hive.write("The zeppelin left.")
    with connection.cursor() as cursor:
        cursor.execute("UPDATE memory_searchrow SET changed = changed + 10^12")
    assert hive.recalled("zeppelin") == ["The zeppelin left."]


def test_a_large_hive_loads_aside_while_others_are_served(owner, hive, monkeypatch):
    def slowly(replica):
        may_load.wait(30)
        load(replica)

    small, may_load, load = owner.new_hive(), threading.Event(), indexes.Replica._load
    monkeypatch.setattr(indexes, "CHUNK", 10)
    monkeypatch.setattr(indexes.Replica, "_load", slowly)
    write_all(hive, [f"Crate {number} is in the harbour." for number in range(45)])
    assert "still loading" in indexes.current(Hive.objects.get(slug=hive.slug).id, patience=0).gaps[0]
    small.write("The zeppelin left.")
    hive.act("retract", {"id": "M-1"})
    assert small.recalled("zeppelin") == ["The zeppelin left."]
    may_load.set()
    found = hive.get("/recall", q="harbour", limit=100)
    assert (len(found["items"]), found["partial"]) == (44, False)


def test_the_index_that_was_used_longest_ago_makes_room(owner, settings):
    settings.INDEX_MEGABYTES, hives = 0, [owner.new_hive() for _ in range(2)]
    for hive in (*hives, hives[0]):
        hive.write("The zeppelin left.")
        assert (hive.recalled("zeppelin"), len(indexes._replicas)) == (["The zeppelin left."], 1)


def test_remembering_embeds_its_text_once(hive, embedder, monkeypatch):  # noqa: F811
    def counted(texts):
        embedded.extend(texts)
        return embed(texts)

    embedded, embed = [], indexes.embeddings.embed_fresh
    monkeypatch.setattr(indexes.embeddings, "embed_fresh", counted)
    notes = ["We release on the first Tuesday of the month.", "Releases have moved to every second Thursday."]
    related = [[other["content"] for other in hive.write(note, related=True)["related"]] for note in notes]
    hive.recalled("shipping day")
    assert (related, [text for text in embedded if text in notes]) == ([[], notes[:1]], notes)
