import pytest
from playwright.sync_api import expect


def test_the_form_shows_the_threshold_and_warns_before_opening(page, hive, visit, press):
    hive.workers(3)
    visit("decisions/")
    press("Open a proposal")
    threshold = page.locator("#threshold")
    expect(threshold).to_contain_text("The workers hold 3 of the 4 votes needed, so nothing passes without the queen.")
    page.get_by_label("Strategy").select_option("quorum")
    page.get_by_label("Preset").select_option("unanimous")
    expect(threshold).to_have_text("Quorum (unanimous): 3 of 3 seats needed.")
    page.get_by_role("combobox", name="Voters").select_option("chosen")
    expect(threshold).to_contain_text("Nobody could vote")
    page.get_by_label("w2").check()
    expect(threshold).to_contain_text("1 of 1 seat needed")
    page.get_by_label("Question").fill("Which one?")
    page.get_by_label("Options").fill("1,000 a minute\n\n5,000 a minute\n")
    page.get_by_label("Sealed").check()
    press("Open proposal")
    expect(page.get_by_role("article", name="Seat of w2")).to_contain_text("Not voted")
    opened = hive.get("/proposals/D-1")
    assert opened["options"] == ["1,000 a minute", "5,000 a minute"]
    assert (opened["sealed"], opened["absent"]) == (True, ["w2"])


@pytest.mark.parametrize("choice", ["Reject", "Abstain"])
def test_the_queen_votes_from_the_inbox(page, hive, visit, press, choice):
    proposal = hive.propose()
    visit()
    press(choice)
    expect(page.locator("#recent-decisions")).to_contain_text("Not approved")
    assert hive.proposal(proposal)["seats"][0]["choice"] == choice.lower()


@pytest.mark.parametrize(("button", "status"), [("Ratify", "decided"), ("Veto", "vetoed")])
def test_sign_off(page, hive, visit, press, button, status):
    worker = hive.agent("w")
    proposal = hive.propose(strategy="quorum", sign_off=True)
    visit(f"decisions/{proposal['id']}/")
    page.get_by_label("Why").fill("My word.")
    worker.vote(proposal, "approve")
    expect(page.get_by_role("region", name="Tally")).to_contain_text("Awaiting sign-off")
    press(button)
    expect(page.get_by_role("region", name="Tally")).to_contain_text("it. My word.")
    assert hive.proposal(proposal)["status"] == status


def test_a_deadline_reaches_the_open_list(page, hive, visit):
    hive.agent("sleeper")
    visit("decisions/")
    hive.propose(timeout_seconds=1)
    expect(page.get_by_role("list", name="Proposals")).to_contain_text("No quorum. Absent: sleeper, the queen")
