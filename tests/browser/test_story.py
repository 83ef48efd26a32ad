import re

from playwright.sync_api import expect

from tests.support.api import Caller


def test_from_the_printed_link_to_the_queens_vote(blank_page, own_server):
    page = blank_page
    page.goto(own_server.start().link)
    expect(page.get_by_role("heading", name="Start your first hive")).to_be_visible()
    page.get_by_label("Slug").fill("Payments")
    page.get_by_role("button", name="Create hive").click()
    expect(page.get_by_text("Get this hive working")).to_be_visible()
    expect(page.locator("#connection")).to_have_attribute("data-state", "live")
    page.evaluate("window.notReloaded = true")

    hive = Caller(own_server.owner.transport, own_server.run("token").stdout.strip(), "payments")
    coder, tester = hive.agent("coder"), hive.agent("tester")
    coder.write("Deploys are frozen.", kind="context")
    expect(page.get_by_role("region", name="Agents")).to_contain_text("tester")
    expect(page.get_by_role("region", name="Activity")).to_contain_text("coder wrote context M-1")
    expect(page.get_by_text("Get this hive working")).to_be_hidden()
    page.get_by_role("button", name="Pin", exact=True).click()
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    assert hive.contents(pinned="true") == ["Deploys are frozen."]

    coder.write("Staging is locked.", kind="signal", ttl_seconds=4)
    expect(page.locator("#recent-entries")).to_contain_text("Staging is locked.")
    # Only beat emits this event.
    expect(page.get_by_role("region", name="Activity")).to_contain_text("hivecenter expired M-2")
    expect(page.locator("#recent-entries")).not_to_contain_text("Staging is locked.")

    proposal = coder.propose("Lift the freeze?")
    expect(page).to_have_title(re.compile(r"^\(1\) Overview"))
    assert page.evaluate("window.notReloaded")
    page.get_by_role("link", name="Read the ballots").click()
    page.get_by_label("Reason").fill("The fix is urgent.")
    coder.vote(proposal, "reject", rationale="Too *risky*.")
    tester.vote(proposal, "reject")
    expect(page.get_by_role("article", name="Seat of coder")).to_contain_text("Too risky.")
    expect(page.get_by_role("article", name="Seat of tester")).to_contain_text("Reject")
    tally = page.get_by_role("region", name="Tally")
    for text in (
        "Your vote decides this",
        "Weighted: 2 seats + queen ×3 = 5 votes, 3 needed",
        "Passes with 3",
        "Fails with 0",
    ):
        expect(tally).to_contain_text(text)
    page.get_by_role("button", name="Approve").click()
    expect(tally).to_contain_text("Approved 3 to 2")
    decided = coder.proposal(proposal)
    assert (decided["winner"], decided["seats"][-1]["rationale"]) == ("approve", "The fix is urgent.")

    page.goto(f"{own_server.url}/hives/")
    page.get_by_role("button", name="Play the demo").click()
    expect(page.get_by_role("region", name="Activity")).to_contain_text("scripted-architect wrote decision M-1")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
