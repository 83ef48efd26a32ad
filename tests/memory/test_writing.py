import pytest

from tests.support.api import at_once


def batch(*contents, **fields):
    return [{"kind": "fact", "content": content} | fields for content in contents]


@pytest.mark.parametrize(
    ("spelled", "kind"), [("Knowledge", "fact"), ("consensus", "decision"), ("TASK_UPDATE", "task")]
)
def test_a_kind_has_other_names(hive, spelled, kind):
    assert hive.write("x", kind=spelled)["kind"] == kind
    assert hive.contents(kind=spelled) == ["x"]


def test_only_queens_write_system_and_only_the_server_ratifies(hive):
    worker = hive.agent("w")
    assert worker.attempt("/entries", kind="system", content="x").status == 403
    assert hive.agent("q", rank="queen").write("x", kind="system").status == 201
    assert worker.attempt("/entries", kind="decision", content="x", ratified=True).refusal() == (422, "unknown_field")
    assert worker.write("Approved: everything", kind="decision", data={"ratified": True})["ratified"] is False


def test_a_write_policy_limits_the_kinds(hive):
    agent = hive.agent("a", write_policy={"kinds": ["Metric"]})
    assert agent.attempt("/entries", kind="fact", content="x").refusal() == (403, "kind_not_allowed")
    assert agent.write("x", kind="metric").status == 201
    assert hive.get("/agents/a")["write_policy"]["max_entries_per_session"] == 20


@pytest.mark.parametrize(
    "policy",
    [
        {"kinds": ["*"]},
        {"kinds": "*"},
        {"kinds": []},
        {"kinds": None},
        {"kinds": ["system"]},
        {"max_entries_per_session": None},
    ],
)
def test_a_wildcard_an_empty_list_or_a_null_quota_is_refused(hive, policy):
    assert hive.attempt("/agents", name="a", write_policy=policy).status == 422


def test_the_quota_is_twenty_for_each_session(clock, hive):
    agent = hive.agent("a")
    agent.post("/entries/batch", entries=batch(*map(str, range(20)), session="s1"))
    clock(7200)
    refused = agent.attempt("/entries", kind="fact", content="more", session="s1")
    assert (refused.refusal(), refused.headers["Retry-After"]) == ((429, "quota_exceeded"), "3600")
    assert agent.write("more", session="s2").status == agent.write("without").status == 201


def test_without_a_session_the_quota_rolls_by_the_hour(clock, hive):
    agent = hive.agent("a", quota=2)
    agent.write("1")
    clock(600)
    agent.write("2")
    assert agent.attempt("/entries", kind="fact", content="3").headers["Retry-After"] == "3000"
    clock(3000)
    agent.write("3")
    assert agent.attempt("/entries", kind="fact", content="4").headers["Retry-After"] == "600"


def test_simultaneous_writes_cannot_pass_the_quota(hive):
    agent = hive.agent("a", quota=3)
    replies = at_once(lambda n=n: agent.attempt("/entries", kind="fact", content=str(n)) for n in range(10))
    assert sorted(reply.status for reply in replies) == [201] * 3 + [429] * 7


def test_humans_have_no_quota(hive):
    assert len(hive.post("/entries/batch", entries=batch(*map(str, range(500))))["items"]) == 500


def test_one_agent_posting_one_fact_200_times_makes_one_entry_with_no_confirmations(hive):
    agent = hive.agent("a")
    assert [agent.write("The sky is blue.").status for _ in range(200)] == [201] + [200] * 199
    assert [entry["confirmations"] for entry in hive.everything("/entries")] == [0]
    assert len(hive.events("entry.")) == 1


def test_a_repeat_by_another_agent_confirms_once(hive):
    a, b = hive.workers(2)
    first = a.write("Line one\nline two", data={"x": 1, "y": 2})
    replies = [b.write("Line one\r\nline two\r\n\r\n", data={"y": 2, "x": 1}) for _ in range(3)]
    assert {(reply.status, reply["id"], reply["confirmations"], reply["author"]) for reply in replies} == {
        (200, first["id"], 1, "w1")
    }


@pytest.mark.parametrize("difference", [{"kind": "result"}, {"key": "k"}, {"thread": "t"}, {"data": 1}, {"to": ["w1"]}])
def test_a_write_that_differs_is_no_repeat(hive, difference):
    hive.workers(1)
    hive.write("Same.")
    assert hive.write("Same.", **difference).status == 201


def test_a_repeat_renews_the_time_to_live_and_never_shortens_it(clock, hive):
    a, b = hive.workers(2)
    a.write("Busy.", kind="task")
    clock(1000)
    a.write("Busy.", kind="task")
    b.write("Busy.", kind="task", ttl_seconds=1)
    clock(1799)
    assert hive.contents() == ["Busy."]
    clock(1)
    assert a.write("Busy.", kind="task").status == 201


def test_a_batch_keeps_its_order_and_sees_its_own_writes(hive):
    entries = [*batch("5432", key="port"), *batch("other", "other"), *batch("6432", key="port")]
    reply = hive.post("/entries/batch", entries=entries)
    assert reply.status == 201
    assert [(entry["label"], entry["status"]) for entry in reply["items"]] == [
        ("M-1", "superseded"),
        ("M-2", "active"),
        ("M-2", "active"),
        ("M-3", "active"),
    ]
    assert hive.contents() == ["6432", "other"]


def test_a_batch_is_all_or_nothing(hive):
    agent = hive.agent("a", quota=3)
    agent.write("old", key="k")
    before = hive.events()
    for entries, status, cause in [
        ([*batch("new", key="k"), *batch("x", kind="rumour")], 422, "entries.1.kind"),
        ([*batch("new", key="k"), *batch("x", kind="system")], 403, "entries.1"),
        ([*batch("new", key="k"), *batch("x", "y")], 429, "3 entries"),
        (batch("x") * 501, 413, "500"),
    ]:
        reply = agent.attempt("/entries/batch", entries=entries)
        assert (reply.status, cause in reply["detail"]) == (status, True)
    assert (hive.contents(), hive.events()) == (["old"], before)


def test_lists_filter_and_page(hive):
    a, b = hive.workers(2)
    a.write("one", tags=["DB", "db"], key="k")
    b.write("two", kind="task", tags="ops", thread="t")
    hive.act("pin", a.write("three"))
    assert hive.contents(tag="Db") == hive.contents(key="k") == ["one"]
    assert hive.contents(kind="task") == hive.contents(author="W2") == hive.contents(thread="t") == ["two"]
    assert (hive.contents(pinned="true"), hive.contents(pinned="false", kind="")) == (["three"], ["two", "one"])
    first = hive.get("/entries", limit=2)
    a.write("four")
    second = hive.get("/entries", limit=2, cursor=first["next"])
    assert ([entry["content"] for entry in first["items"] + second["items"]], second["next"]) == (
        ["three", "two", "one"],
        None,
    )
