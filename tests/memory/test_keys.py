from itertools import permutations

from tests.support.api import at_once


def test_a_key_gives_its_latest_value_and_history_has_both(hive):
    a, b = hive.workers(2)
    old = a.write("The database port is 5432", key="db-port")
    new = b.write("The database port is 6432", key="db-port")
    assert a.contents() == a.contents(key="db-port") == a.recalled("database port") == ["The database port is 6432"]
    assert "5432" not in a.get("/briefing")["text"]
    assert a.contents(key="db-port", status="superseded") == ["The database port is 5432"]
    assert a.entry(old)["superseded_by"] == new["id"]
    versions = a.get(f"/entries/{old['id']}/history")["versions"]
    assert [(version["id"], version["status"]) for version in versions] == [
        (new["id"], "active"),
        (old["id"], "superseded"),
    ]


def test_the_latest_observation_wins_whatever_the_order_of_arrival(hive):
    observations = [
        ("5432", "2024-01-01T00:00:00Z"),
        ("6432", "2024-02-01T05:00:00+05:00"),
        ("5432", "2024-03-01 00:00:00Z"),
    ]
    for number, order in enumerate(permutations(observations)):
        for content, observed_at in order:
            hive.write(content, key=f"k{number}", observed_at=observed_at)
        [standing] = hive.get("/entries", key=f"k{number}")["items"]
        assert (standing["content"], standing["observed_at"]) == ("5432", "2024-03-01T00:00:00Z")


def test_an_older_observation_is_told_that_it_is_history_and_is_stored_once(hive):
    hive.write("new", key="k")
    late = hive.write("old", key="k", observed_at="2024-01-01T00:00:00Z")
    assert (late.status, late["status"], len(late["warnings"])) == (201, "superseded", 1)
    assert hive.write("old", key="k", observed_at="2024-01-01T00:00:00Z")["id"] == late["id"]


def test_an_older_observation_does_not_slip_in_behind_an_expired_one(clock, hive):
    hive.write("new", key="k", ttl_seconds=5)
    clock(10)
    assert hive.write("old", key="k", observed_at="2024-01-01T00:00:00Z")["status"] == "superseded"
    assert hive.write("newest", key="k")["status"] == "active"


def test_a_value_can_come_back(hive):
    for value in ("a", "b", "a"):
        assert hive.write(value, key="k").status == 201
    assert hive.contents() == ["a"]


def test_simultaneous_writers_leave_one_entry_under_a_key(hive):
    at_once(lambda w=w: w.write(w.name, key="k") for w in hive.workers(8))
    assert (len(hive.contents(key="k")), len(hive.contents(key="k", status="all"))) == (1, 8)


def test_nobody_supersedes_what_they_cannot_see(owner):
    hive = owner.new_hive(topology="hierarchical")
    a, b = hive.workers(2)
    hive.write("the queen's", key="k")
    a.write("a's", key="k")
    b.write("b's", key="k")
    assert (a.contents(), b.contents()) == (["a's", "the queen's"], ["b's", "the queen's"])


def test_an_author_who_tells_everyone_replaces_what_it_told_its_group(owner):
    agent = owner.new_hive(topology="hierarchical-mesh").agent("a", group="db")
    agent.write("Probably 5432", key="port", confidence=0.5)
    agent.write("Certainly 6432", key="port", confidence=1)
    assert agent.contents() == ["Certainly 6432"]


def test_only_a_queen_supersedes_what_a_human_pinned_and_the_pin_moves_on(hive):
    worker, queen = hive.agent("w"), hive.agent("q", rank="queen")
    hive.act("pin", worker.write("5432", key="port"))
    assert worker.attempt("/entries", kind="fact", content="6432", key="port").refusal() == (403, "key_protected")
    queen.write("6432", key="port")
    assert hive.contents(pinned="true", status="all") == ["6432"]


def test_a_worker_does_not_inherit_an_agent_queens_pin(hive):
    worker = hive.agent("w")
    hive.agent("q", rank="queen").act("pin", worker.write("5432", key="port"))
    assert worker.write("6432", key="port")["pinned"] is False
    assert hive.get()["memory"]["pinned"] == 0


def test_agreeing_with_another_audiences_value_still_replaces_ones_own_and_warns(owner):
    hive = owner.new_hive(topology="hierarchical")
    agent = hive.agent("a")
    hive.write("5432", key="port")
    assert agent.write("6432", key="port")["warnings"] == ["M-1 holds the key 'port' for another audience, and stays."]
    agent.write("5432", key="port")
    assert set(agent.contents()) == {"5432"}
