import re

from playwright.sync_api import expect

from tests.support.api import Caller
from tests.support.panel import reviewed_run
from tests.support.receiver import Receiver


def test_an_agent_is_added_with_a_working_command_changed_shut_out_and_removed(page, server, hive, visit, press):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.on("dialog", lambda dialog: dialog.accept())
    visit("agents/")
    page.get_by_label("Name").fill("coder-1")
    press("Add agent")
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_text("Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()")
    token = re.fullmatch(rf"HIVECENTER_URL={server.url} HIVECENTER_TOKEN=(\S+) hivecenter connect claude", command)[1]
    agent, row = Caller(hive.transport, token, hive.slug), page.locator("#member-coder-1")
    assert agent.write("Hello.")["author"] == "coder-1"
    expect(row).to_contain_text("1 of 20")
    expect(page.get_by_role("region", name="Topology")).to_contain_text("coder-1")

    press("Edit")
    editor = page.get_by_role("dialog")
    expect(editor.get_by_label("Rank")).to_be_focused()
    editor.get_by_label("Entries a session").fill("1,000")
    editor.get_by_label("fact").uncheck()
    press("Save")
    expect(row).to_contain_text("1 of 1,000")
    assert agent.attempt("/entries", kind="fact", content="Again.").status == 403
    press("Edit")
    press("Revoke token")
    expect(row).to_contain_text("No token")
    assert agent.send("GET", "").status == 401
    press("Remove")
    expect(row).to_have_count(0)


def test_a_model_is_added_tested_and_chosen(page, hive, visit, press, provider):
    provider.says({"findings": []})
    visit("settings/")
    page.get_by_label("Call it").fill(hive.slug)
    page.get_by_label("model id").fill("mock-model")
    page.get_by_label("Base URL").fill(provider.endpoint("")["base_url"])
    with page.expect_navigation():
        press("Add model")
    press("Test", page.locator("#models [data-control]", has_text=hive.slug))
    expect(page.get_by_text("using 120 tokens")).to_be_visible()
    page.get_by_label("Model for summaries").select_option(hive.slug)
    hive.patch(topology="ring")
    expect(page.get_by_label("Who sees")).to_have_value("ring")
    page.get_by_label("Time zone").fill("asia/tokyo")
    press("Save", page.get_by_role("region", name="This hive"))
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert page.get_by_label("Time zone").input_value() == "Asia/Tokyo"
    saved = hive.get()
    assert (saved["topology"], saved["policy"]["model"]) == ("ring", hive.slug)


def test_a_refused_setting_says_why_in_place_and_trigger_paths_come_and_go(page, hive, visit, press):
    visit("settings/")
    lifetimes, triggers = (page.get_by_role("region", name=name) for name in ("How long", "Trigger paths"))
    lifetimes.get_by_label("Task").fill("a while")
    press("Save", lifetimes)
    expect(lifetimes.get_by_role("alert")).to_contain_text("Task: write a number and a unit")
    page.get_by_label("Glob").fill("payments/**")
    page.get_by_label("Dimensions").fill("Security, data")
    press("Add path")
    expect(triggers.get_by_role("listitem")).to_contain_text("security, data")
    assert hive.get()["policy"]["trigger_paths"] == {"payments/**": ["security", "data"]}
    page.once("dialog", lambda dialog: dialog.accept())
    press("Remove", triggers)
    expect(triggers).to_contain_text("None.")


def test_a_webhook_is_added_and_its_log_shows_a_failure_then_the_retry(page, hive, visit, press):
    with Receiver() as receiver:
        receiver.status = 503
        visit("settings/")
        page.get_by_label("Address").fill(receiver.url)
        press("Add webhook")
        row = page.locator("#webhooks li").first
        row.get_by_text("Edit", exact=True).click()
        row.get_by_label("Name").fill("Team channel")
        row.get_by_label("Every verdict").uncheck()
        press("Save", row)
        expect(row.locator(".name")).to_have_text("Team channel")
        assert hive.get("/webhooks")["items"][0]["topics"] == ["needs_you"]
        page.get_by_text("Delivery log").click()
        hive.propose("Ship it?")
        expect(page.get_by_text("It answered HTTP 503.")).to_be_visible()
        receiver.status = 200
        expect(page.locator(".deliveries")).to_contain_text("Delivered")
    page.goto(receiver.messages[-1]["url"])
    expect(page.get_by_role("heading", name="Ship it?")).to_be_visible()


def test_the_timeline_is_filtered_and_a_finished_run_is_replayed(page, hive, visit, press):
    reviewed_run(hive, hive.workers(3))
    visit("timeline/")
    page.get_by_label("Type").select_option("verdict")
    expect(page.get_by_role("region", name="Events").get_by_role("listitem")).to_have_text([re.compile("ruled pass")])
    page.get_by_label("Run").fill("r-1")
    press("Filter")
    replay = page.get_by_role("region", name="Replay")
    first_step = replay.locator(".replayed").first
    for status in ("Not started", "Running", "Failed"):
        expect(first_step.get_by_text(status).filter(visible=True)).to_have_count(1)
        press("Next")
    slider = replay.get_by_role("slider")
    slider.fill(str(int(slider.get_attribute("max")) - 1))
    press("Play")
    expect(replay.get_by_role("status")).to_contain_text("finished R-1", use_inner_text=True)
    expect(first_step.get_by_text("Done")).to_be_visible()
