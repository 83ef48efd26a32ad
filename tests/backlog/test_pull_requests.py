"""What the server makes of workers' reports on a pull request. The agents and the reports are scripted."""

from datetime import timedelta

import pytest

from apps.backlog import auto_merge
from hivecenter.limits import GITHUB_AWAY
from tests.support.backlog import add, advance, crew, item
from tests.support.runs import DIFF, FAIL, diff_of, finding, play

URL = "https://github.com/acme/shop/pull/1"
OPENED = {"status": "merged", "commit": "c0ffee1", "url": URL}
FIXED = diff_of("app.py", "x = 2")
MENDING = {
    "work": {"result": "x is 2.", "diff": FIXED},
    "integrate": {"diff": FIXED, "conflicts": []},
    "merge": OPENED | {"commit": "c0ffee2"},
}
BLOCKING = MENDING | {"review": {"findings": [finding("safety")]}}


@pytest.fixture
def team(hive):
    """T-1 has opened its request by itself, and T-2 waits for it."""
    team = crew(hive, "shop", count=3)
    hive.post("/auto-merge", repository="shop", pull_request=True)
    add(hive, run_options={"small": True, "fix_rounds": 0}), add(hive, after=["T-1"])
    advance(), hive.post("/runs/R-1/checkout", base="main", base_commit="1234567"), play(team), advance()
    assert [step["input"]["pull_request"] for step in play(team, {"merge": OPENED})] == [True]
    return team


def report(team, *keys, run="R-1", **fields):
    feedback = [{"key": key, "text": f"bob comments: {key}"} for key in keys]
    branch = {"head": "aaaaaaa", "base_commit": "bbbbbbb", "diff": DIFF} if keys else {}
    team[0].post(f"/runs/{run}/pull-request", **{"url": URL, "state": "open", "feedback": feedback} | branch | fields)


def inbox(hive):
    return [" ".join(need["details"]) for need in hive.get("/inbox")["items"]]


def kinds(steps):
    return [step["kind"] for step in steps]


def test_each_comment_is_one_checked_and_reviewed_round_up_to_the_limit(hive, team):
    hive.patch("", policy={"pull_request_rounds": 1})
    report(team, "one"), report(team, "one")
    assert kinds(play(team, MENDING)) == ["work", "integrate", "check", "review"]
    report(team, "one"), report(team, "one")
    (pushing,) = play(team, MENDING)
    assert [pushing["input"][name] for name in ("url", "onto", "diff")] == [URL, "aaaaaaa", FIXED]
    report(team, "one")
    assert (play(team), inbox(hive), hive.get("/runs/R-1")["merged"]["commit"]) == ([], [], "c0ffee2")
    report(team, "one", "two")
    assert not play(team) and "limit of 1 fix rounds. Still open: bob comments: two Mend" in inbox(hive)[0]
    hive.patch("", policy={"pull_request_rounds": 2})
    report(team, "one", "two")
    assert play(team, until="work")[0]["input"]["problems"] == ["bob comments: two"] and not inbox(hive)


def test_a_blocked_fix_is_pushed_only_once_it_is_waived(hive, team):
    report(team, "one"), play(team, BLOCKING), report(team, "two")
    assert not play(team) and "was not pushed" in item(hive, "T-1")["reason"] and len(inbox(hive)) == 1
    hive.post("/runs/R-1/waive", reason="It is safe."), report(team)
    assert kinds(play(team, MENDING)) == ["merge"] and not inbox(hive)


def test_a_push_that_is_refused_is_tried_three_times_and_then_by_hand(hive, team):
    report(team, "one"), play(team, MENDING)
    refused = {"merge": {"status": "refused", "reason": "The hook said no."}}
    assert [len(report(team) or play(team, refused)) for _ in range(4)] == [1, 1, 1, 0]
    assert "The hook said no." in inbox(hive)[0] and hive.attempt("/runs/R-1/merge").status == 409
    hive.post("/runs/R-1/merge", pull_request=True), play(team, MENDING)
    assert not inbox(hive)


@pytest.mark.parametrize("work", [{"result": "It is right as it is."}, FAIL])
def test_a_round_that_changes_nothing_is_said_while_its_cause_stands(hive, team, work):
    report(team, "one", diff=diff_of("theirs.py")), play(team, {"work": work}), report(team, standing=["one"])
    run = hive.get("/runs/R-1")
    assert (run["diff"], run["merged"]["head"], play(team)) == (DIFF, "c0ffee1", [])
    assert "changed nothing" in inbox(hive)[0]
    report(team)
    assert not inbox(hive)
    report(team, "two"), play(team, MENDING), report(team)
    assert kinds(play(team, MENDING)) == ["merge"]


@pytest.mark.parametrize("until", ["work", "review", None])
def test_a_merge_ends_the_round_under_way_and_frees_what_waited(hive, team, until):
    report(team, "one"), play(team, BLOCKING, until=until)
    report(team, state="merged", commit="abcdef1"), report(team, "two"), report(team, state="closed")
    run = hive.get("/runs/R-1")
    assert (run["status"], run["delivery"]["state"], run["diff"], inbox(hive)) == ("done", "merged", DIFF, [])
    assert [item(hive, label)["status"] for label in ("T-1", "T-2")] == ["done", "ready"]
    assert hive.get("/pull-requests/merges", repository="shop", base="main")["items"] == ["abcdef1"]
    hive.post("/runs/R-1/revert")
    undoing = "https://github.com/acme/shop/pull/2"
    (step,) = play(team, {"merge": {"status": "reverted", "commit": "c0ffee3", "url": undoing}})
    assert (step["input"]["reverts"], hive.get("/pull-requests")["items"][0]["url"]) == ("abcdef1", undoing)
    report(team, url=undoing, state="merged", commit="abcdef2")
    assert (hive.get("/runs/R-1")["delivery"]["state"], item(hive, "T-1")["status"]) == ("reverted", "blocked")


def test_a_closed_request_blocks_its_item_until_it_is_reopened_or_merged_otherwise(hive, team):
    report(team, state="closed")
    assert item(hive, "T-1")["status"] == "blocked" and "closed without a merge" in inbox(hive)[0]
    report(team)
    assert (item(hive, "T-1")["status"], inbox(hive)) == ("review", [])
    report(team, state="closed"), hive.post("/runs/R-1/merge"), play(team)
    assert (item(hive, "T-1")["status"], hive.get("/pull-requests")["items"]) == ("done", [])


def test_a_run_that_is_sent_back_goes_on_in_the_same_request(hive, team):
    hive.post("/runs/R-1/send-back", text="Make it 2."), play(team, MENDING)
    assert [(each["label"], each["needs"]) for each in hive.get("/pull-requests")["items"]] == [("R-2", "push")]
    report(team, run="R-2")
    assert [(step["input"]["url"], step["input"]["onto"]) for step in play(team, MENDING)] == [(URL, "c0ffee1")]
    report(team, run="R-2", state="merged", commit="abcdef1")
    assert (item(hive, "T-1")["status"], hive.get("/runs/R-1")["delivery"]["state"]) == ("done", "superseded")


@pytest.mark.parametrize(("state", "followed"), [("open", ["R-1", "R-2"]), ("closed", ["R-2"])])
def test_an_item_that_is_started_again_opens_a_request_of_its_own(hive, team, state, followed):
    another = "https://github.com/acme/shop/pull/2"
    report(team, state=state), hive.post("/backlog/T-1/retry"), advance()
    hive.post("/runs/R-2/checkout", base="main", base_commit="1234567"), play(team, MENDING), advance()
    assert [step["input"].get("url") for step in play(team, {"merge": OPENED | {"url": another}})] == [None]
    assert [each["label"] for each in hive.get("/pull-requests")["items"]] == followed
    assert item(hive, "T-1")["pull_request"] == another
    report(team, "one", state=state)
    assert not play(team)


def test_no_round_starts_past_the_budget_for_a_dropped_item_or_on_an_outsiders_word(hive, team):
    assert hive.agent("other").attempt("/runs/R-1/pull-request", url=URL, state="merged").status == 403
    hive.delete("/backlog/T-1"), report(team, "one")
    assert not play(team)
    hive.post("/backlog/T-1/reopen"), report(team, "one")
    hive.post("/runs/R-1/pause"), hive.post("/runs/R-1/resume", budget={"tokens": 5})
    (step,) = play(team, until="work")
    spent = {"attempt": step["attempt"], "output": MENDING["work"], "usage": {"input_tokens": 9}}
    step.by.post(f"/steps/{step['id']}/complete", **spent)
    assert not play(team) and "has used its 5 tokens" in str(hive.get("/inbox"))


def test_a_request_that_github_was_away_for_is_opened_later_by_itself(hive, monkeypatch):
    team = crew(hive, "shop", count=3)
    hive.post("/auto-merge", repository="shop", pull_request=True), add(hive, run_options={"small": True})
    advance(), play(team), advance()
    play(team, {"merge": {"status": "refused", "reason": f"{GITHUB_AWAY}. HTTP 502"}}), advance()
    assert (play(team), inbox(hive)) == ([], []) and "HTTP 502" in item(hive, "T-1")["reason"]
    monkeypatch.setattr(auto_merge, "AWAY_PAUSE", timedelta())
    advance(), play(team, {"merge": OPENED})
    assert item(hive, "T-1")["pull_request"] == URL
