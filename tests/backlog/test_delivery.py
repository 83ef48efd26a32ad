"""Whether a change is merged, as every reader is told, and undoing it. The agents and their merges are scripted."""

from importlib import import_module

import pytest
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection

from apps.backlog.models import Item, ItemRun
from apps.runs.models import Run
from tests.support.archives import exported, imported
from tests.support.backlog import add, advance, crew, item, statuses
from tests.support.panel import browser_of, offered, words
from tests.support.runs import DIFF, diff_of, play, start

COMMIT, UNDOING = "a" * 40, "b" * 40
MERGED = {"merge": {"status": "merged", "commit": COMMIT}}
REVERTED = {"merge": {"status": "reverted", "commit": UNDOING}}
REFUSED = {"merge": {"status": "refused", "reason": "Your work is in the way."}}
CONFLICT = {"merge": {"status": "conflict", "base_commit": COMMIT, "diff": DIFF, "conflicts": ["app.py"]}}


@pytest.fixture
def team(hive):
    return crew(hive, "shop")


def carry_out(hive, team, path="app.py", **fields):
    add(hive, f"Change {path}", repository="shop", **fields)
    advance()
    play(team, {"work": {"result": "Done.", "diff": diff_of(path)}})


def ask(hive, team, verb, run, answers, **until):
    reply = hive.post(f"/runs/{run}/{verb}")
    play(team, answers, **until)
    return reply


def state(hive, run="R-1"):
    return hive.get(f"/runs/{run}")["delivery"]["state"]


def inbox(hive):
    return [(need["label"], need["heading"]) for need in hive.get("/inbox")["items"]]


def page(hive, path):
    return browser_of().get(f"/h/{hive.slug}/{path}").text


@pytest.mark.parametrize("label", ["R-1", "T-1"], ids=["a run", "an item"])
@pytest.mark.parametrize(("answers", "why"), [(REFUSED, "Your work is in the way."), (CONFLICT, "in app.py.")])
def test_a_merge_that_did_not_happen_says_why_everywhere_until_it_is_merged(hive, team, label, answers, why):
    add(hive, repository="shop") if label == "T-1" else start(hive, repository="shop", small=True, triage=False)
    advance()
    play(team)
    assert state(hive) == "ready"
    ask(hive, team, "merge", "R-1", answers, until="fix:1" if answers == CONFLICT else None)
    [need], [listed] = hive.get("/inbox")["items"], hive.get("/runs")["items"]
    assert (need["label"], need["heading"], listed["delivery"]["heading"]) == (label, "Not merged", "Not merged")
    for text in (str(need["details"]), listed["delivery"]["reason"], page(hive, "runs/"), page(hive, "runs/R-1/")):
        assert why in text
    if answers == REFUSED:
        ask(hive, team, "merge", "R-1", MERGED)
        assert (state(hive), inbox(hive)) == ("merged", [])


def test_a_refused_merge_leaves_the_inbox_when_it_is_dismissed_or_sent_back(hive, team):
    for run in ("R-1", "R-2"):
        start(hive, repository="shop", small=True, triage=False)
        play(team)
        ask(hive, team, "merge", run, REFUSED)
    hive.post("/runs/R-1/dismiss")
    hive.post("/runs/R-2/send-back", text="Again.")
    assert (state(hive), state(hive, "R-2"), inbox(hive)) == ("dropped", "superseded", [])
    assert {run["label"] for run in hive.get("/settled-runs", runs="R-1,R-2,R-3,x")["items"]} == {"R-1", "R-2"}
    Run.objects.update(diff_erased=True)
    assert hive.get("/settled-runs", runs="R-1,R-2")["items"] == []


def test_a_dropped_item_comes_back_with_its_change_when_reopened_or_merged(hive, team):
    carry_out(hive, team)
    hive.post("/runs/R-1/checkout", branch="hivecenter/R-1-gone")
    hive.delete("/backlog/T-1")
    assert (statuses(hive), state(hive), inbox(hive)) == (["dropped"], "dropped", [])
    assert hive.post("/backlog/T-1/reopen")["status"] == "review"
    assert hive.get("/runs/R-1")["branch"] is None
    assert (state(hive), inbox(hive)) == ("ready", [("T-1", "To merge")])
    assert hive.attempt("/backlog/T-1/reopen").status == 409
    hive.delete("/backlog/T-1")
    ask(hive, team, "merge", "R-1", MERGED)
    assert (statuses(hive), state(hive)) == (["done"], "merged")


@pytest.mark.parametrize(("verb", "given"), [("send-back", {"text": "Again."}), ("recheck", {})])
def test_a_dropped_item_goes_on_with_the_run_that_carries_its_change_on(hive, team, verb, given):
    carry_out(hive, team)
    hive.delete("/backlog/T-1")
    hive.post(f"/runs/R-1/{verb}", **given)
    play(team)
    ask(hive, team, "merge", "R-2", MERGED)
    assert (statuses(hive), state(hive, "R-2")) == (["done"], "merged")


def test_a_reopened_item_gets_a_new_run_and_what_comes_after_it_waits_again(hive, team):
    carry_out(hive, team)
    ask(hive, team, "merge", "R-1", MERGED)
    carry_out(hive, team, "b.py", after=["T-1"])
    hive.post("/auto-merge", repository="shop")
    add(hive, after=["T-1"], repository="elsewhere")
    hive.delete(f"/backlog/{add(team[0], 'A proposal')['label']}")
    assert statuses(hive) == ["done", "review", "ready", "dropped"]
    for label in ("T-1", "T-4"):
        hive.post(f"/backlog/{label}/reopen")
    advance()
    assert statuses(hive) == ["running", "review", "waiting", "proposed"]
    assert (state(hive), state(hive, "R-2")) == ("merged", "ready")
    assert "T-1 is no longer done" in item(hive, "T-2")["reason"]
    told = [(each["run"], each["stage"]) for each in hive.get("/report")["work"] if each["item"] == "T-1"]
    assert told == [("R-3", "going"), ("R-1", "merged")]


def test_a_run_that_was_merged_as_the_same_commit_is_named_before_a_revert(hive, team):
    hive.post("/auto-merge", repository="shop")
    for _ in range(2):
        carry_out(hive, team, "app.py"), advance(), play(team, MERGED)
    [named] = hive.get("/runs/R-2/built-on")["items"]
    assert (named["label"], named["why"]) == (
        "R-1",
        "It was merged as the same commit, for T-1, and also changes app.py.",
    )


def test_a_reverted_run_keeps_its_line_in_the_report_when_its_item_has_started_again(hive, team):
    carry_out(hive, team, "app.py"), hive.post("/runs/R-1/merge"), play(team, MERGED)
    hive.post("/backlog/T-1/reopen"), advance(), hive.post("/runs/R-1/revert")
    play(team, {"merge": {"status": "reverted", "commit": "abcdef1"}})
    assert ("R-1", "reverted") in [(each["run"], each["delivery"]["state"]) for each in hive.get("/report")["work"]]


def test_a_refused_merge_offers_to_start_the_item_again(hive, team):
    carry_out(hive, team, "app.py"), hive.post("/runs/R-1/merge")
    play(team, {"merge": {"status": "refused", "reason": "The base has deleted app.py."}})
    assert "backlog retry T-1" in str(hive.get("/inbox")["items"])
    hive.post("/backlog/T-1/retry"), advance()
    assert item(hive, "T-1")["run_label"] == "R-2"


def test_a_revert_reopens_the_item_for_a_human_and_names_what_was_built_on_it(hive, team):
    hive.post("/auto-merge", repository="shop")
    for path, after in (("app.py", []), ("b.py", ["T-1"]), ("app.py", []), ("c.py", [])):
        carry_out(hive, team, path, after=after)
        advance()
        play(team, MERGED)
    add(hive, after=["T-1"], repository="elsewhere")
    add(hive, after=["T-5"], repository="elsewhere")
    assert f"/h/{hive.slug}/runs/{hive.get('/runs/R-1')['id']}/revert/" in offered(page(hive, "runs/R-1/"))
    assert "R-3 Change app.py It was merged later, for T-3, and also changes app.py." in words(
        page(hive, "runs/R-1/built-on/")
    )

    built_on = hive.post("/runs/R-1/revert")["built_on"]
    assert [each["label"] for each in built_on] == ["T-2", "T-5", "T-6", "R-3"]
    hive.post("/backlog/T-1/done")
    assert (state(hive), hive.attempt("/runs/R-1/revert").status) == ("reverting", 409)
    assert "Merged into" not in words(page(hive, "runs/R-1/"))
    [step] = play(team, REVERTED)
    assert (step["input"]["reverts"], step["input"].get("diff")) == (COMMIT, None)
    advance()
    assert play(team) == []
    run = hive.get("/runs/R-1")
    assert (state(hive), run["merged"], run["reverted"]["commit"]) == ("reverted", None, UNDOING)
    assert statuses(hive) == ["blocked", "done", "done", "done", "waiting", "waiting"]
    assert "Built on it: T-2, T-5, T-6, R-3." in item(hive, "T-1")["reason"]
    assert [text[:16] for text in hive.contents(kind="result") if "R-1 " in text] == ["R-1 was reverted"]
    assert hive.attempt("/runs/R-1/revert").status == 409

    ask(hive, team, "merge", "R-1", MERGED)
    assert (state(hive), hive.get("/runs/R-1")["reverted"]) == ("merged", None)
    assert statuses(hive) == ["done", "done", "done", "done", "ready", "waiting"]
    assert [text[:9] for text in hive.contents(kind="result") if "R-1 " in text] == ["R-1 ended"]


@pytest.mark.parametrize(("answers", "why"), [(REFUSED, "in the way"), (MERGED, "Upgrade it")])
def test_a_revert_that_did_not_happen_changes_nothing_and_is_in_the_inbox(hive, team, answers, why):
    carry_out(hive, team)
    assert hive.attempt("/runs/R-1/revert").status == 409
    ask(hive, team, "merge", "R-1", MERGED)
    ask(hive, team, "revert", "R-1", answers)
    assert (state(hive), hive.get("/runs/R-1")["merged"]["commit"], statuses(hive)) == ("merged", COMMIT, ["done"])
    assert inbox(hive) == [("R-1", "Not reverted")] and why in page(hive, "runs/R-1/")
    hive.post("/runs/R-1/dismiss")
    assert (state(hive), inbox(hive)) == ("merged", [])


def test_a_reverted_change_that_is_judged_again_does_not_merge_by_itself(hive, team):
    carry_out(hive, team)
    ask(hive, team, "merge", "R-1", MERGED)
    ask(hive, team, "revert", "R-1", REVERTED)
    hive.post("/auto-merge", repository="shop")
    ask(hive, team, "recheck", "R-1", {})
    advance()
    assert (play(team), state(hive, "R-2"), inbox(hive)) == ([], "ready", [("T-1", "To merge")])


def test_a_request_that_an_earlier_release_opened_for_a_dropped_item_gets_no_fix_round(hive, team):
    carry_out(hive, team)
    hive.post("/runs/R-1/merge", pull_request=True)
    play(team, {"merge": MERGED["merge"] | {"url": "https://example.com/acme/shop/pull/1"}})
    Item.objects.update(status="dropped"), Run.objects.update(delivery=None)
    assert [each["needs"] for each in imported(hive, exported(hive)).get("/pull-requests")["items"]] == ["state"]


@pytest.mark.parametrize("by_archive", [False, True], ids=["upgraded", "imported"])
def test_the_runs_and_items_of_earlier_releases_get_one_true_state(hive, team, by_archive):
    for run, answers in (("R-1", MERGED), ("R-2", REFUSED), ("R-3", REFUSED)):
        carry_out(hive, team)
        ask(hive, team, "merge", run, answers)
    hive.delete("/backlog/T-3")
    carry_out(hive, team)
    hive.post("/backlog/T-4/retry")
    advance(), play(team)
    add(hive, after=["T-1"], repository="elsewhere")
    Run.objects.update(delivery=None, delivery_reason=None, set_aside=None)
    Item.objects.filter(number=1).update(status="dropped")
    Item.objects.filter(number=5).update(status="waiting")
    ItemRun.objects.all().delete()
    connection.cursor().execute(import_module("apps.backlog.migrations.0004_item_runs").FROM_THE_LOG)

    hive = imported(hive, exported(hive)) if by_archive else emit_post_migrate_signal(0, False, "default") or hive
    assert [state(hive, f"R-{n}") for n in range(1, 6)] == ["merged", "refused", "dropped", "dropped", "ready"]
    assert statuses(hive) == ["done", "review", "dropped", "review", "ready"]
    assert item(hive, "T-4")["cost"]["runs"] == ["R-4", "R-5"]


@pytest.mark.parametrize("retry", ["queued", "running", "passed"])
def test_merging_an_earlier_run_of_a_retried_item_finishes_the_item(hive, team, retry):
    carry_out(hive, team)
    add(hive, after=["T-1"], repository="elsewhere")
    hive.post("/backlog/T-1/retry")
    ask(hive, team, "merge", "R-1", REFUSED)
    assert statuses(hive) == ["ready", "waiting"]
    if retry != "queued":
        advance(), play(team, until="work:1" if retry == "running" else None)
    hive.post("/runs/R-1/merge")
    play([each for each in team if retry != "running" or each is team[-1]], MERGED)
    assert (statuses(hive), item(hive, "T-1")["run_label"], inbox(hive)) == (["done", "ready"], "R-1", [])
    if retry != "queued":
        assert hive.get("/runs/R-2")["status"] == {"running": "cancelled", "passed": "done"}[retry]
        assert retry == "running" or state(hive, "R-2") == "dropped"
    ask(hive, team, "revert", "R-1", REVERTED)
    assert statuses(hive) == ["blocked", "waiting"]


def test_sending_back_an_earlier_run_of_a_retried_item_takes_the_item_along(hive, team):
    carry_out(hive, team)
    hive.post("/backlog/T-1/retry")
    advance(), play(team)
    hive.post("/runs/R-1/send-back", text="This one was closer.")
    assert (statuses(hive), item(hive, "T-1")["run_label"], state(hive, "R-2")) == (["running"], "R-3", "dropped")
