import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.api import at_once
from tests.support.backlog import add, advance, item, labels, statuses


def test_an_item_has_a_label_a_title_and_the_usual_priority(hive):
    added = add(hive, "\n  Add refunds\n\nWith a table of their own.")
    assert added.status == 201
    assert (added["label"], added["title"], added["priority"]) == ("T-1", "Add refunds", 2)
    assert (added["status"], added["run"], added["after"]) == ("ready", None, [])
    assert hive.get("/backlog/t-1") == hive.get(f"/backlog/{added['id']}") == added


def test_items_are_listed_by_priority_and_then_age_across_pages(hive):
    for priority in (2, "P0", 4, 0, "2"):
        add(hive, priority=priority)
    first = hive.get("/backlog", limit=3)
    rest = hive.get("/backlog", cursor=first["next"])
    assert [each["label"] for each in first["items"] + rest["items"]] == ["T-2", "T-4", "T-1", "T-5", "T-3"]
    assert rest["next"] is None


def test_moves_end_in_the_order_that_a_list_would(owner):
    @settings(max_examples=6)
    @given(st.lists(st.tuples(st.permutations(range(1, 6)), st.sampled_from(["above", "below"])), max_size=6))
    def check(moves):
        hive = owner.new_hive()
        expected = [add(hive, priority=priority)["label"] for priority in (0, 1, 1, 1, 3)]
        for (moved, neighbour, *_), side in moves:
            expected.remove(f"T-{moved}")
            expected.insert(expected.index(f"T-{neighbour}") + (side == "below"), f"T-{moved}")
            hive.post(f"/backlog/T-{moved}/move", **{side: f"T-{neighbour}"})
        assert labels(hive) == expected

    check()


def test_an_item_waits_for_those_before_it_and_says_which(hive):
    add(hive), add(hive)
    last = add(hive, after=["t-1", "T-2"])
    assert (last["status"], last["reason"]) == ("waiting", "It waits for T-1 (ready), T-2 (ready).")
    hive.post("/backlog/T-1/done")
    hive.delete("/backlog/T-2")
    assert item(hive, "T-3")["reason"].startswith("It waits for T-2 (dropped). Reopen")
    assert hive.patch("/backlog/T-3", after=["T-1"])["status"] == "ready"


def test_a_circle_is_refused_by_name_and_changes_nothing(hive):
    add(hive), add(hive, after="T-1"), add(hive, after="T-2")
    refused = hive.send("PATCH", "/backlog/T-1", {"after": ["T-3"], "priority": 0})
    assert refused.refusal() == (422, "circular_dependency")
    assert all(pair in refused["detail"] for pair in ("T-1 after T-3", "T-3 after T-2", "T-2 after T-1"))
    assert hive.send("PATCH", "/backlog/T-1", {"after": ["T-1"]}).refusal() == (422, "circular_dependency")
    assert (item(hive, "T-1")["after"], item(hive, "T-1")["priority"]) == ([], 2)


def test_two_edits_that_race_cannot_close_a_circle(hive):
    add(hive), add(hive)
    replies = at_once(
        lambda a=a, b=b: hive.send("PATCH", f"/backlog/{a}", {"after": [b]})
        for a, b in (("T-1", "T-2"), ("T-2", "T-1"))
    )
    assert sorted(reply.status for reply in replies) == [200, 422]


def test_a_workers_item_starts_only_once_a_human_accepts_it(hive, provider):
    coder, queen = hive.agent("coder"), hive.agent("queen", rank="queen")
    assert add(coder, run_options={"model": hive.use_model(provider)})["status"] == "proposed"
    advance()
    assert statuses(hive) == ["proposed"]
    for agent in (coder, queen):
        assert agent.attempt("/backlog/T-1/accept").refusal() == (403, "humans_only")
        assert agent.send("PATCH", "/backlog/T-1", {"status": "ready"}).status == 403
    assert coder.send("PATCH", "/backlog/T-1", {"objective": "Something else"}).status == 403
    queen.delete("/backlog/T-1")
    assert queen.attempt("/backlog/T-1/retry").refusal() == (403, "humans_only")
    assert hive.attempt("/backlog/T-1/accept").refusal() == (409, "item_dropped")
    assert hive.patch("/backlog/T-1", status="ready")["status"] == "ready"


def test_a_worker_may_withdraw_its_proposal_only_until_it_is_accepted(hive):
    coder = hive.agent("coder")
    add(coder), add(coder)
    hive.post("/backlog/T-2/accept")
    assert coder.delete("/backlog/T-1")["status"] == "dropped"
    assert coder.send("DELETE", "/backlog/T-2").status == 403


def test_an_edit_changes_only_what_it_names_and_a_default_title_follows(hive):
    add(hive, "Old words", repository="shop", priority=1)
    edited = hive.patch("/backlog/T-1", objective="New words")
    assert (edited["title"], edited["repository"], edited["priority"]) == ("New words", "shop", 1)
    hive.patch("/backlog/T-1", title="Mine", repository=None)
    edited = hive.patch("/backlog/T-1", objective="Newer words")
    assert (edited["title"], edited["repository"]) == ("Mine", None)


def test_a_bad_item_is_refused_with_its_cause_and_takes_no_number(hive, owner):
    elsewhere = add(owner.new_hive())
    for fields, cause in (
        ({"objective": " "}, "objective"),
        ({"priority": 5}, "priority"),
        ({"priority": True}, "priority"),
        ({"after": ["T-9"]}, "after: there is no item 'T-9'"),
        ({"after": [elsewhere["id"]]}, "after: there is no item"),
        ({"run_options": {"flow": "dance"}}, "run_options.flow"),
        ({"run_options": {"budget": {"usd": 0}}}, "run_options.budget.usd"),
        ({"run_options": {"colour": "red"}}, "run_options.colour"),
        ({"run_options": {"objective": "x"}}, "run_options.objective"),
        ({"run_options": {"model": "none"}}, "none"),
        ({"run_options": {"agents": ["ghost"]}}, "ghost"),
        ({"repository": "a", "run_options": {"repository": "b"}}, "run_options.repository"),
    ):
        refused = hive.attempt("/backlog", **{"objective": "x"} | fields)
        assert refused.status == 422 and cause in refused["detail"], (fields, refused)
    assert add(hive)["label"] == "T-1"


@pytest.mark.parametrize("body", [{}, {"above": "T-1"}, {"above": "T-2", "below": "T-2"}])
def test_a_move_needs_one_other_item(hive, body):
    add(hive), add(hive)
    assert hive.attempt("/backlog/T-1/move", **body).status == 422
