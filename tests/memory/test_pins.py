from apps.memory import tasks
from tests.support.api import at_once


def test_a_pin_never_decays_and_unpinning_restarts_the_clock(clock, hive):
    worker = hive.agent("w")
    entry = worker.write("Keep me.", kind="task")
    assert worker.attempt(f"/entries/{entry['id']}/pin").refusal() == (403, "rank_too_low")
    assert hive.act("pin", entry)["expires_at"] is None
    hive.act("pin", entry)
    clock(10**6)
    tasks.expire_due()
    assert (hive.contents(), len(hive.events("entry.pinned"))) == (["Keep me."], 1)
    hive.act("unpin", entry)
    clock(1799)
    assert hive.contents() == ["Keep me."]
    clock(1)
    assert hive.contents() == []


def test_the_marker_pins_automatically(hive):
    worker = hive.agent("w")
    assert worker.write("PINNED: never on Fridays", kind="task")["pin"] == "automatic"
    assert worker.write("I have PINNED: nothing")["pinned"] is False


def test_a_decision_that_two_other_agents_cite_is_pinned(hive):
    author, b, c, d = hive.workers(4)
    decision, fact = author.write("Use PostgreSQL.", kind="decision"), author.write("Just a fact.")
    cites = [decision["id"], fact["id"]]
    for citer, content in ((author, "mine"), (b, "once"), (b, "twice")):
        citer.write(content, cites=cites)
    assert hive.contents(pinned="true") == []
    c.propose(cites=cites)
    assert hive.contents(pinned="true") == ["Use PostgreSQL."]
    hive.act("unpin", decision)
    d.write("thrice", cites=cites)
    assert hive.contents(pinned="true") == []


def test_an_agent_gets_ten_automatic_pins_and_the_eleventh_write_still_succeeds(hive):
    worker = hive.agent("w")
    replies = worker.post("/entries/batch", entries=[{"kind": "fact", "content": f"PINNED: {n}"} for n in range(11)])[
        "items"
    ]
    assert [reply["pinned"] for reply in replies] == [True] * 10 + [False]
    assert "10 automatic pins" in replies[-1]["warnings"][0]


def test_at_the_ceiling_a_manual_pin_displaces_the_oldest_automatic_one_or_is_refused(owner):
    hive = owner.new_hive(policy={"max_pinned": 2})
    worker = hive.agent("w")
    worker.write("PINNED: old")
    worker.write("PINNED: new")
    skipped = worker.write("PINNED: no room")
    assert (skipped.status, skipped["pinned"], "2 pins" in skipped["warnings"][0]) == (201, False, True)
    hive.act("pin", hive.write("first"))
    assert hive.contents(pinned="true") == ["first", "PINNED: new"]
    hive.act("pin", hive.write("second"))
    assert hive.attempt(f"/entries/{hive.write('third')['id']}/pin").refusal() == (409, "pin_ceiling")
    assert hive.contents(pinned="true") == ["second", "first"]


def test_simultaneous_pins_cannot_pass_the_ceiling(owner):
    hive = owner.new_hive(policy={"max_pinned": 3})
    entries = [hive.write(str(n)) for n in range(10)]
    replies = at_once(lambda e=e: hive.attempt(f"/entries/{e['id']}/pin") for e in entries)
    assert sorted(reply.status for reply in replies) == [200] * 3 + [409] * 7
