from apps.memory import tasks

DAY = 86_400
LIFETIMES = {"task": 1800, "context": 3600, "signal": 3600, "metric": 3600, "question": 7200, "error": DAY}
FOR_GOOD = {"fact", "decision", "result", "system"}


def test_each_kind_is_hidden_the_moment_its_time_is_up_without_beat(clock, hive):
    for kind in (*LIFETIMES, *FOR_GOOD):
        hive.write(kind, kind=kind, tags=["note"])
    elapsed = 0
    for moment in (1799, 1800, 3599, 3600, 7199, 7200, DAY - 1, DAY, 3000 * DAY):
        clock(moment - elapsed)
        elapsed = moment
        expected = FOR_GOOD | {kind for kind, lifetime in LIFETIMES.items() if lifetime > moment}
        assert set(hive.contents()) == set(hive.contents(status="active")) == set(hive.recalled("note")) == expected
        assert set(hive.contents(status="expired")) == LIFETIMES.keys() - expected
        assert len(hive.get("/briefing")["entries"]) == hive.get()["memory"]["active"] == len(expected)


def test_the_policy_and_the_request_can_change_a_lifetime(owner):
    hive = owner.new_hive(policy={"ttl_seconds": {"fact": 60, "task": None}})
    assert [hive.write("x")["ttl_seconds"], hive.write("y", ttl_seconds=5)["ttl_seconds"]] == [60, 5]
    assert hive.write("z", kind="task")["expires_at"] is None


def test_beat_marks_an_expiry_and_emits_it_once(clock, hive):
    entry = hive.write("Soon gone.", ttl_seconds=5)
    clock(5)
    assert hive.entry(entry)["status"] == "expired"
    tasks.expire_due()
    tasks.expire_due()
    assert [event["subject"] for event in hive.events("entry.expired")] == [entry["id"]]


def test_expired_entries_are_purged_after_30_days_unless_a_decision_cites_them(clock, hive):
    agent = hive.agent("a")
    for content in ("forgotten", "cited by a fact", "cited by a decision", "cited by a proposal"):
        hive.write(content, kind="metric", ttl_seconds=1)
    agent.get("/briefing")
    hive.write("A fact.", cites=["M-2"])
    hive.write("A decision.", kind="decision", cites=["M-3"])
    hive.propose(cites=["M-4"])
    clock(30 * DAY)
    tasks.expire_due()
    tasks.purge()
    assert len(hive.contents(status="expired")) == 4
    clock(1)
    tasks.purge()
    assert hive.contents(status="expired") == ["cited by a proposal", "cited by a decision"]
    assert hive.get("/entries/M-5")["cites"] == []


def test_a_queen_can_restore_an_expired_entry_with_a_fresh_clock(clock, hive):
    entry = hive.write("Back again.", ttl_seconds=10)
    clock(20)
    assert hive.attempt(f"/entries/{entry['id']}/pin").refusal() == (409, "entry_not_live")
    hive.act("restore", entry)
    clock(9)
    assert hive.contents() == ["Back again."]
