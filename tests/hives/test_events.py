import re
from itertools import chain

import pytest

from apps.core import fast_sql
from apps.decisions.models import Proposal
from apps.hives.events import EVENT_TYPES
from apps.hives.models import Agent, Hive, Person
from apps.panel import pages
from apps.panel.pages.timeline import AREAS
from tests.support.api import at_once


def test_the_feed_pages_by_cursor_from_the_start(hive):
    entry = hive.agent("a").write("One.")
    first = hive.get("/events", limit=2)
    assert [(event["seq"], event["type"]) for event in first["items"]] == [(1, "hive.created"), (2, "agent.joined")]
    [written] = (rest := hive.get("/events", after=first["cursor"]))["items"]
    assert (written["seq"], written["type"], written["actor"], written["subject"]) == (
        3,
        "entry.written",
        "a",
        entry["id"],
    )
    assert written["at"].endswith("Z")
    assert hive.get("/events", after=rest["cursor"]) == {"items": [], "cursor": rest["cursor"]}


@pytest.mark.parametrize("cursor", ["99", "-1", "soon", "1.5", "9" * 40, "%D9%A1"])
def test_an_unusable_cursor_is_gone(hive, cursor):
    assert hive.send("GET", f"/events?after={cursor}").refusal() == (410, "bad_cursor")


def test_concurrent_writers_leave_a_log_with_no_gap_and_a_follower_misses_nothing(hive):
    writers = hive.workers(8)
    start = int(hive.get()["last_seq"])

    def follow():
        seen, cursor = [], start
        while len(seen) < 8 * 15:
            page = hive.get("/events", after=cursor, limit=7)
            seen, cursor = seen + [event["seq"] for event in page["items"]], page["cursor"]
        return seen

    followed, *_ = at_once([follow, *(lambda w=w: [w.write(f"{w.name} {n}") for n in range(15)] for w in writers)])
    assert followed == list(range(start + 1, start + 121))
    assert sorted(int(entry["label"][2:]) for entry in hive.everything("/entries")) == list(range(1, 121))


def test_a_refused_write_uses_up_no_number(hive):
    agent = hive.agent("a", quota=1)
    agent.write("One.")
    assert agent.attempt("/entries", kind="fact", content="Two.").status == 429
    assert hive.write("Three.")["label"] == "M-2"
    assert [event["seq"] for event in hive.events()] == [1, 2, 3, 4]


def test_the_cursor_passes_events_that_the_reader_may_not_see(owner):
    hive = owner.new_hive(topology="hierarchical")
    a, b = hive.workers(2)
    cursor = b.get("/events")["cursor"]
    a.write("Private.")
    assert b.get("/events", after=cursor) == {"items": [], "cursor": str(int(cursor) + 1)}


def test_the_rows_of_every_request_are_loaded_as_the_orm_would_load_them(hive):
    hive.agent("a", quota=3, group="payments")
    hive.propose(value={"nested": ["text", None]}, options=["a", "b"])
    for model in (Hive, Agent, Person, Proposal):
        plain, by_orm = fast_sql.select(model, "ORDER BY id"), model.objects.order_by("id")
        assert [vars(row) | {"_state": None} for row in plain] == [vars(row) | {"_state": None} for row in by_orm]


def test_a_sentence_names_only_fields_of_its_event():
    pages.modules()
    for name, declared in EVENT_TYPES.items():
        phrases = " ".join([declared.phrase, *declared.phrase_if.values()])
        named = {*re.findall(r"{(\w+)}", phrases), *chain(*declared.phrase_if)}
        assert named <= {"subject", "by_server", *declared.model_fields}, name


def test_each_choice_of_the_timelines_filter_names_declared_events():
    pages.modules()
    known = {*EVENT_TYPES, *(name.partition(".")[0] for name in EVENT_TYPES)}
    assert set(",".join(AREAS).split(",")) <= known
