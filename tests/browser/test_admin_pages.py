import pytest
from playwright.sync_api import expect

from tests.support.api import Caller


def test_an_agent_is_added_with_a_working_token_and_removed(page, hive, visit, press):
    visit("agents/")
    page.get_by_label("Name").fill("coder-1")
    press("Add agent")
    agent = Caller(hive.transport, page.locator("#new-token").inner_text(), hive.slug)
    assert agent.write("Hello.")["author"] == "coder-1"
    page.on("dialog", lambda dialog: dialog.accept())
    press("Remove")
    expect(page.locator("#member-coder-1")).to_have_count(0)
    assert agent.send("GET", "").status == 401


def test_a_model_is_added_and_chosen(page, hive, visit, press, provider):
    visit("settings/")
    page.get_by_label("Call it").fill(hive.slug)
    page.get_by_label("model id").fill("mock-model")
    page.get_by_label("Base URL").fill(provider.endpoint("")["base_url"])
    with page.expect_navigation():
        press("Add model")
    page.get_by_label("Model for summaries").select_option(hive.slug)
    page.get_by_label("Who sees").select_option("ring")
    page.get_by_label("Most pins").fill("7")
    press("Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    saved = hive.get()
    assert (saved["topology"], saved["policy"]["model"], saved["policy"]["max_pinned"]) == ("ring", hive.slug, 7)


@pytest.mark.parametrize("width", [390, 1440])
def test_long_text_never_pushes_a_page_sideways(page, hive, visit, width):
    long = "x" * 190
    agent = hive.agent("n" * 64)
    agent.act("dispute", hive.write(long * 9, key=long, tags=[long]), reason=long)
    agent.vote(agent.propose(long * 3, options=[long, "b"]), long, rationale=long * 5)
    page.set_viewport_size({"width": width, "height": 800})
    for path in ("", "memory/?entry=M-1", "decisions/", "decisions/D-1/", "agents/", "settings/"):
        visit(path)
        for box in ("html", "main"):
            assert page.locator(box).evaluate("box => box.scrollWidth <= box.clientWidth"), (path, box)
