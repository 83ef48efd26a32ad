from playwright.sync_api import expect

from tests.support.backlog import add, crew, labels
from tests.support.runs import claim, start
from tests.support.server import eventually


def test_items_are_added_reordered_and_edited_on_a_live_board(page, hive, visit, press):
    visit("backlog/")
    for words in ("One", "Two <b>bold</b>", "Three"):
        page.get_by_label("What should be done").fill(words)
        press("Add")
        expect(page.get_by_label("What should be done")).to_have_value("")
    ready = page.locator("#column-ready .card")
    expect(ready.locator("a.name")).to_have_text(["One", "Two <b>bold</b>", "Three"])
    expect(ready.first).to_contain_text("It waits for a worker")

    ready.last.drag_to(ready.first, source_position={"x": 5, "y": 5}, target_position={"x": 20, "y": 4})
    eventually(lambda: labels(hive) == ["T-3", "T-1", "T-2"])
    page.get_by_role("link", name="Three").focus()
    page.keyboard.press("Alt+ArrowDown"), page.keyboard.press("Alt+ArrowDown")
    eventually(lambda: labels(hive) == ["T-1", "T-2", "T-3"])
    expect(ready.locator("a.name")).to_have_text(["One", "Two <b>bold</b>", "Three"])
    expect(page.get_by_role("link", name="Three")).to_be_focused()

    add(hive.agent("coder"), "An idea", after="T-1")
    page.locator("#column-proposed").get_by_role("link", name="An idea").click()
    press("Accept")
    expect(page.get_by_text("It waits for T-1 (ready).")).to_be_visible()
    page.get_by_label("Comes after").get_by_role("link").click()
    expect(page.get_by_role("heading", name="One", exact=True)).to_be_visible()
    page.get_by_role("textbox", name="After").fill("T-4")
    press("Save")
    expect(page.locator("#edit-item")).to_contain_text("would make a circle")


def test_a_schedule_is_explained_while_it_is_typed_and_the_report_keeps_unknown_cost_unknown(page, hive, visit, press):
    visit("backlog/")
    form = page.locator("#add-schedule")
    form.get_by_label("Objective").fill("Update the dependencies")
    form.get_by_label("Cron line").fill("0 25 * * *")
    expect(form.locator("output")).to_contain_text("the hour '25' is not valid")
    form.get_by_label("Cron line").fill("0 2 1 1 *")
    expect(form.locator("output")).to_contain_text("At 02:00 on January 1, UTC time. Next:")
    press("Add schedule"), press("Pause", page.locator("#schedules"))
    expect(page.locator("#schedules li")).to_contain_text("Paused")

    [agent] = crew(hive, count=1)
    start(hive, "review", dimensions=["security"])
    step = claim(agent)
    for usage in ({"cost_usd": 1.5, "model": "large"}, {}):
        agent.post(f"/steps/{step['id']}/heartbeat", attempt=1, usage=usage)
    visit("report/")
    expect(page.get_by_role("table", name="By agent")).to_contain_text("$1.50 and 1 call of unknown cost")
    page.get_by_label("Since", exact=True).fill("soon")
    press("Show")
    expect(page.locator("main .refusal")).to_contain_text("'soon' is not a time")
