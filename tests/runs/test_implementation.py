import re

import pytest

from tests.support.panel import browser_of
from tests.support.runs import ballot, finding, fresh, play, start


@pytest.fixture
def run(hive, team):
    return start(hive, "implementation")


def phases(steps):
    return list(dict.fromkeys(step["key"].removesuffix(f":{step.by.name}").split(":cor")[0] for step in steps))


def test_a_design_is_accepted_built_reviewed_and_merged(hive, team, run):
    steps = play(team)
    assert phases(steps) == [
        "design:1",
        "accept:1",
        "plan",
        "work:1",
        "review",
        "review:persistence",
        "review:integration",
        "merge",
    ]
    assert all("Add one module." in step["prompt"] for step in steps if step["kind"] in ("plan", "work", "ballot"))
    run = fresh(hive, run)
    assert (run["verdict"]["outcome"], run["verdict"]["winner"]) == ("pass", "approve")
    assert [vote["strategy"] for vote in run["votes"]] == ["weighted"] * 2
    assert "The vote on merging: Approved 4 to 0." in hive.contents(kind="result")[0]


def test_a_rejected_design_goes_back_once_with_the_objections(hive, team, run):
    steps = play(team, {"ballot": ballot("reject", "Too clever.")})
    assert phases(steps) == ["design:1", "accept:1", "design:2", "accept:2"]
    assert "Too clever." in steps[5]["input"]["objections"][0]["rationale"]
    verdict = fresh(hive, run)["verdict"]
    assert (verdict["outcome"], verdict["winner"], verdict["diff_sha256"]) == ("blocked", "reject", None)


def test_no_vote_can_merge_a_blocked_change(hive, team, run):
    assert "merge" not in phases(play(team, {"review:integration": {"findings": [finding("safety")]}}))
    rerun = start(hive, "implementation")
    play(team)
    assert [(each["outcome"], each["winner"]) for each in (fresh(hive, one)["verdict"] for one in (run, rerun))] == [
        ("blocked", None)
    ] * 2


def test_a_split_vote_on_merging_waits_for_the_queen_and_her_no_blocks_it(hive, team, run):
    play(team, {"merge:w1": ballot("reject")})
    hive.vote({"id": fresh(hive, run)["awaited"]}, "reject")
    verdict = fresh(hive, run)["verdict"]
    assert (verdict["outcome"], verdict["blocks"][0]["rule"]) == ("blocked", "vote")


def test_the_waiver_of_another_runs_block_brings_the_signal_to_merge(hive, team, run):
    play(team, {"review:integration": {"findings": [finding("safety")]}})
    rerun = start(hive, "implementation")
    play(team)
    verdict = hive.post(f"/runs/{rerun['id']}/waive", reason="It is harmless.")["verdict"]
    assert (verdict["outcome"], verdict["winner"]) == ("pass_with_notes", "approve")


def test_a_vote_that_only_advises_is_no_signal_to_merge(hive, team):
    hive.patch(strategy="quorum")
    usual = start(team[0], "implementation")
    play(team)
    assert fresh(hive, usual)["verdict"]["winner"] == "approve"
    hive.agent("critic")
    picked = start(team[0], "implementation", agents=[agent.name for agent in team])
    play(team)
    verdict = fresh(hive, picked)["verdict"]
    assert (verdict["outcome"], verdict["winner"]) == ("blocked", None)
    assert verdict["reasons"] == ["The vote on merging only advises. A worker chose the voters."]


def test_a_pass_after_a_waived_vote_is_not_headed_by_the_rejection(hive, team):
    run = start(hive, "implementation", strategy="quorum")
    play(team, {f"merge:{agent.name}": ballot("reject") for agent in team})
    verdict = hive.post(f"/runs/{run['id']}/waive", reason="They misread it.")["verdict"]
    assert verdict["outcome"] == "pass_with_notes" and verdict["summary"].startswith("owner waived the vote")


def test_a_vote_shows_what_it_is_about_wherever_it_can_be_cast(hive, team, run):
    divided = {f"{vote}:w{number}": ballot("reject") for vote in ("accept:1", "merge") for number in (1, 2)}
    for title, words in (("The design", "Add one module."), ("The change", "x = 1")):
        play(team, divided)
        [need], browser = hive.get("/inbox")["items"], browser_of()
        assert need["details"][0].startswith(title) and words in need["details"][0]
        for place in ("", need["place"], f"runs/{run['id']}/"):
            page = browser.get(f"/h/{hive.slug}/{place}").text.partition('id="run-foot"')[0]
            assert words in re.sub("<[^>]*>", "", page), place
        hive.vote(need, "approve")
