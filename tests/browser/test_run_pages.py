from playwright.sync_api import expect

from tests.support.runs import FAIL, OUTPUTS, ballot, claim, finding, fresh, play, report

MARKUP = '<img src=x onerror=alert(1)><b hx-post="/logout/" hx-trigger="load">bold</b>'


def test_convene_a_run_edit_its_plan_steer_it_waive_and_send_it_back(page, hive, visit, press):
    team = hive.workers(4)
    visit("runs/?new")
    page.get_by_label("Objective").fill("Set x to 1")
    page.get_by_label("Wait for me to approve the plan").check()
    press("Start run")
    expect(page.get_by_role("heading", name="Set x to 1")).to_be_visible()
    play(team)
    page.get_by_label("Task 1", exact=True).fill("Set x with care")
    press("Approve plan")
    expect(page.get_by_role("button", name="1. Set x with care")).to_be_visible()
    step = claim(team[0])
    team[0].post(f"/steps/{step['id']}/heartbeat", attempt=1, progress=MARKUP)
    expect(page.get_by_role("region", name="Plan and progress")).to_contain_text(MARKUP)
    page.get_by_label("Steering note", exact=True).fill("Add a test.")
    press("Send note")
    notes = page.get_by_role("region", name="Steering notes")
    expect(notes).to_contain_text("Queued")
    report(team[0], step, OUTPUTS["work"])
    play(team, {"review:persistence": {"findings": [finding("safety", MARKUP, path="app.py", line=1)]}})
    expect(notes).to_contain_text("Delivered")
    expect(page.locator(".diff .cited")).to_contain_text("x = 1")
    verdict = page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text(MARKUP)
    press("1. Set x with care")
    expect(page.get_by_role("dialog", name="Step")).to_contain_text("x is 1.")
    page.keyboard.press("Escape")
    verdict.get_by_text("Waive with reason").click()
    page.get_by_label("Why it may pass").fill("It is a fixture.")
    press("Waive")
    expect(verdict).to_contain_text("Pass with notes")
    verdict.get_by_text("Send back").click()
    page.get_by_label("What to do differently").fill("Use 2.")
    press("Start the linked run")
    expect(page.locator("#run-head")).to_contain_text("follows R-1")
    page.on("dialog", lambda dialog: dialog.accept())
    press("Stop", page.locator("#run-head"))
    expect(verdict).to_contain_text("Stopped, with no verdict")


def test_watch_a_council_argue_and_cast_the_queens_vote(page, hive, visit, press):
    team = hive.workers(5)
    visit("runs/?new")
    page.get_by_label("Objective").fill("Move the keys?")
    page.get_by_label("Flow").select_option("council")
    expect(page.get_by_label("Wait for my sign-off")).to_be_hidden()
    press("Start run")
    expect(page.get_by_role("article", name="Seat of w5")).to_contain_text("Devil’s advocate")
    reply = {"stance": "reject", "replies": [{"to": "w1", "quote": "It is cheap.", "reply": MARKUP}]}
    dissent = ballot("reject", "Nobody has tested it.", "hold")
    play(team, {"position:w4": FAIL, "ballot:w4": FAIL, "rebuttal:1:w5": reply, "ballot:w5": dissent})
    expect(page.get_by_role("region", name="Rebuttals")).to_contain_text(MARKUP)
    expect(page.get_by_role("article", name="Seat of w4")).to_contain_text("It broke.")
    tally = page.get_by_role("region", name="Tally")
    for text in ("Your vote decides this", "Passes with 6", "Fails with 3"):
        expect(tally).to_contain_text(text)
    visit(f"decisions/{hive.get('/runs/R-1')['awaited']}/")
    expect(page.get_by_role("region", name="Rebuttals")).to_be_visible()
    press("Approve")
    expect(tally).to_contain_text("Approved 6 to 1")
    play(team)
    expect(page.get_by_role("region", name="Result")).to_contain_text("Nobody has tested it.")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the transcript").click()
    assert "## Signatures" in download.value.path().read_text()


def test_a_council_with_no_queens_seat_is_offered_with_sign_off(page, hive, visit, press):
    team = hive.workers(3)
    visit("runs/?new")
    page.get_by_label("Objective").fill("Move the keys?")
    page.get_by_label("Flow").select_option("council")
    page.get_by_role("combobox", name="Strategy").select_option("quorum")
    expect(page.get_by_label("Wait for my sign-off")).to_be_checked()
    press("Start run")
    expect(page.get_by_role("heading", name="Move the keys?")).to_be_visible()
    play(team)
    press("Veto")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("Vetoed")
    assert fresh(hive, {"id": "R-1"})["verdict"]["outcome"] == "vetoed"
