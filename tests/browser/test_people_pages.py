from playwright.sync_api import expect

from tests.support.api import Caller
from tests.support.people import PASSWORD, invited


def join(page, link, name):
    page.goto(link)
    page.get_by_label("Choose a name").fill(name)
    page.get_by_label("Choose a password").fill(PASSWORD)
    page.get_by_role("button", name="Join").click()
    expect(page.locator("#connection")).to_have_attribute("data-state", "live")


def test_a_person_is_invited_promoted_signs_in_again_and_is_removed(page, new_page, hive, visit, press):
    guest, name = new_page(), f"ada-{hive.slug}"
    visit("settings/")
    press("Create invitation link")
    join(guest, page.locator("#secret").inner_text(), name)
    expect(guest.get_by_role("link", name="Convene")).to_have_count(0)
    expect(page.locator("#link")).to_contain_text("no longer works")
    row = page.locator(f"#person-{name}")
    row.get_by_role("combobox").select_option("worker")
    press("Set rank", row)
    expect(row).to_contain_text("Worker ·")

    press("Sign out", guest)
    guest.get_by_label("Name").fill(name)
    guest.get_by_label("Password").fill(PASSWORD)
    press("Sign in", guest)
    guest.get_by_role("link", name=name).click()
    guest.get_by_label("What it is for").fill("laptop")
    press("Create token", guest)
    assert Caller(hive.transport, guest.locator("#secret").inner_text(), hive.slug).write("Hi.")["author"] == name

    guest.get_by_role("link", name="Back to your hives").click()
    expect(guest.locator("#connection")).to_have_attribute("data-state", "live")
    page.on("dialog", lambda dialog: dialog.accept())
    press("Remove", row)
    expect(row).to_have_count(0)
    hive.write("Not for the removed.")
    expect(guest.get_by_text("You are no longer in this hive")).to_be_visible()
    assert "Not for the removed" not in guest.content()


def test_of_two_people_who_vote_at_once_one_takes_the_queens_seat(page, new_page, server, hive, visit):
    rival, name = new_page(), f"bob-{hive.slug}"
    join(rival, f"{server.url}/join/{hive.post('/invitations', rank='queen')['token']}/", name)
    proposal = hive.propose()
    visit()
    # Both ballots are held in the browsers until each has been pressed, then let go together.
    held = []
    for voter, choice in ((page, "Approve"), (rival, "Reject")):
        voter.route("**/vote/", lambda route: held.append(route))
        voter.get_by_role("button", name=choice).click()
    while len(held) < 2:
        page.wait_for_timeout(20)
    with page.expect_response("**/vote/"), rival.expect_response("**/vote/"):
        for route in held:
            route.continue_()
    closed = hive.proposal(proposal)
    [seat] = closed["seats"]
    assert (seat["agent"], closed["winner"]) in (("owner", "approve"), (name, "reject"))
    assert closed["tally"][closed["winner"]] == sum(closed["tally"].values()) == 3
    outcome = "Approved" if closed["winner"] == "approve" else "Not approved"
    for voter in (page, rival):
        expect(voter.locator("#recent-decisions")).to_contain_text(outcome)


def test_a_new_password_ends_the_open_pages_of_other_logins_and_not_its_own(blank_page, server, hive):
    ada = invited(hive, f"cy-{hive.slug}", "worker")
    blank_page.goto(f"{server.url}/login/{server.owner.post(f'/people/{ada.name}/login-link')['token']}/")
    blank_page.get_by_role("button", name="Sign in").click()
    blank_page.get_by_role("link", name="Back to your hives").click()
    expect(blank_page.locator("#connection")).to_have_attribute("data-state", "live")
    other_tab = blank_page.context.new_page()
    other_tab.goto(f"{server.url}/account/")
    with blank_page.expect_websocket(), other_tab.expect_response("**/account/password/"):
        other_tab.locator("[name=password]").fill("the second password")
        other_tab.keyboard.press("Enter")
    expect(blank_page.locator("#connection")).to_have_attribute("data-state", "live")
    wanted = {"current_password": "the second password", "password": "a brand new password"}
    ada.outside().send("PUT", "/me/password", wanted)
    expect(blank_page.get_by_text("You are signed out")).to_be_visible(timeout=15_000)


def test_a_demoted_person_loses_the_buttons_and_a_tab_outlives_a_new_sign_in(new_page, server, hive, press):
    first, name = new_page(), f"di-{hive.slug}"
    join(first, f"{server.url}/join/{hive.post('/invitations', rank='admin')['token']}/", name)
    first.goto(f"{server.url}/h/{hive.slug}/settings/general/")
    second = first.context.new_page()
    second.goto(f"{server.url}/login/{server.owner.post(f'/people/{name}/login-link')['token']}/")
    press("Sign in", second)
    second.wait_for_url("**/account/")

    first.bring_to_front()
    budget = first.get_by_role("region", name="Daily budget")
    budget.get_by_label("USD a day").fill("$1,000")
    press("Save", budget)
    expect(budget).to_contain_text("Saved.")
    assert hive.get()["policy"]["daily_usd"] == 1000
    hive.patch(f"/agents/{name}", rank="observer")
    expect(first.get_by_text("An admin of this hive can change these.")).to_be_visible()
    expect(first.get_by_role("button", name="Save")).to_have_count(0)
