from playwright.sync_api import expect

from tests.support.backlog import add, crew, item, labels
from tests.support.runs import claim, play, start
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


def test_sentences_go_from_the_forms_to_the_reviewers_answers(page, hive, visit, press):
    visit("backlog/")
    page.get_by_label("What should be done").fill("Refund through the API")
    page.get_by_text("Say when it is done").click()
    page.locator("#add-item").get_by_label("Done when").fill("A refund of <b>0</b> is refused.\n\nA test shows it.\n")
    schedule = page.locator("#add-schedule")
    for label, text in {"Objective": "Update", "Done when": "The lock is new.", "Cron line": "0 2 1 1 *"}.items():
        schedule.get_by_label(label).fill(text)
    press("Add"), press("Add schedule")
    eventually(lambda: labels(hive) and hive.get("/schedules")["items"])
    assert hive.get("/schedules/SC-1")["item"]["done_when"] == ["The lock is new."]

    visit("backlog/T-1/")
    field = page.get_by_label("Done when: one")
    field.fill(field.input_value() + "The docs say so.")
    press("Save")
    expect(page.locator("#done-when li")).to_have_count(3)

    team = crew(hive, "shop", count=2)
    eventually(lambda: item(hive, "T-1")["run"])
    said = [{"number": number, "met": number == 1, "evidence": "See app.py:1."} for number in (1, 2)]
    unchanged = {key: {"result": "No."} for key in ("fix:1", "fix:2")}
    play(team, {"review": {"findings": [], "criteria": said}} | unchanged)
    visit("runs/R-1/")
    expect(page.locator("#done-when li p > b")).to_have_text(["Met", "Not met", "Not answered"])
    expect(page.locator("#done-when")).to_contain_text("1. A refund of <b>0</b> is refused.")


def test_a_checklists_items_are_listed_before_they_are_imported(page, hive, visit, press):
    visit("backlog/")
    form = page.locator("#import-checklist")
    form.get_by_label("Markdown").fill(text := "- [ ] Mend **the**\n  <cart>\n\n## Deferred\n\n- [ ] Rewrite it")
    expect(form.locator("#import-preview li")).to_have_text(["Mend the <cart>", "Rewrite it"])
    expect(form.get_by_label("Markdown")).to_have_value(text)
    assert labels(hive) == []
    press("Import", form)
    expect(form.locator("#import-preview li")).to_have_count(0)
    assert labels(hive) == ["T-1", "T-2"]
