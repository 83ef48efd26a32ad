from playwright.sync_api import expect

from tests.support.provider import Failure
from tests.support.server import eventually


def row(page, text):
    return page.locator("li.entry", has_text=text)


def test_add_search_correct_retract_and_restore(page, hive, visit, press):
    reader = hive.agent("reader")
    hive.write("Unrelated.", kind="task")
    visit("memory/")
    press("Add entry")
    page.get_by_label("Content").fill("The port is 5432.")
    page.get_by_label("Only for these agents").fill("ghost")
    press("Add")
    expect(page.get_by_role("dialog", name="Add entry")).to_contain_text("no agent called ghost")
    page.get_by_label("Only for these agents").clear()
    press("Add")
    drawer = page.get_by_role("complementary")
    expect(drawer).to_contain_text("No agent has read it yet.")
    reader.recalled("port")
    expect(drawer).to_contain_text("by recall")

    drawer.get_by_text("Correct", exact=True).click()
    page.get_by_label("Corrected text").fill("The port is 6432.")
    press("Save correction")
    expect(page.locator("#drawer-versions")).to_contain_text("Superseded")

    page.get_by_label("Search memory").fill("which port")
    page.keyboard.press("Enter")
    expect(row(page, "Unrelated.")).to_have_count(0)
    page.get_by_role("link", name="Fact 1").click()
    assert "q=which+port" in page.url and "kind=fact" in page.url
    press("Retract", row(page, "6432"))
    expect(page.get_by_text("Nothing matches.")).to_be_visible()
    page.get_by_label("Search memory").clear()
    page.get_by_label("Status").select_option("retracted")
    press("Restore", row(page, "6432"))
    assert eventually(lambda: hive.contents(kind="fact")) == ["The port is 6432."]


def test_a_refusal_shows_beside_its_control_and_outlasts_updates(page, hive, visit, press):
    hive.patch(policy={"max_pinned": 0})
    hive.write("No room for me.")
    visit("memory/")
    press("Pin")
    expect(row(page, "No room")).to_contain_text("or allow more. Open the memory settings")
    hive.write("Another.")
    expect(row(page, "Another.")).not_to_contain_text("max_pinned")
    expect(row(page, "No room")).to_contain_text("or allow more. Open the memory settings")


def test_preview_consolidate_and_undo(page, hive, visit, press):
    hive.patch(policy={"stale_after_seconds": 0})
    hive.post("/entries/batch", entries=[{"kind": "task", "content": f"Step {n} is done."} for n in range(5)])
    visit("memory/")
    panel = page.get_by_role("region", name="Consolidations")
    press("Preview")
    expect(panel).to_contain_text("Extractive digest of 5 entries")
    expect(row(page, "Step")).to_have_count(5)
    press("Consolidate")
    expect(row(page, "Step")).to_have_count(1)
    press("Undo")
    expect(row(page, "Step")).to_have_count(5)


def test_a_failing_model_is_visible(page, hive, visit, press, provider):
    hive.patch(policy={"stale_after_seconds": 0, "consolidate_min": 1})
    hive.use_model(provider)
    provider.says(Failure(401))
    hive.write("Step one.", kind="task")
    visit("memory/")
    press("Consolidate")
    expect(page.locator("#model-fault")).to_contain_text("the key was refused")
    expect(page.get_by_role("region", name="Consolidations")).to_contain_text("Those entries are untouched.")


def test_an_embedding_model_that_cannot_be_downloaded_is_visible(blank_page, own_server, provider):
    own_server.variables["HF_ENDPOINT"] = f"http://127.0.0.1:{provider.server_port}"
    own_server.variables["HIVECENTER_EMBEDDING_MODEL"] = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    hive = own_server.start().owner.new_hive()
    hive.write("Findable all the same.")
    blank_page.goto(own_server.link)
    expect(blank_page.locator("#embedder-fault")).to_contain_text("could not be loaded", timeout=120_000)
    assert hive.recalled("findable") == ["Findable all the same."]


def test_any_agents_briefing_as_it_would_get_it(page, hive, visit, press):
    hive.workers(2)
    hive.write("Only for the second.", to="w2")
    visit("memory/")
    press("See a briefing")
    expect(page.locator("#briefing-text")).to_contain_text("Nothing is known")
    page.get_by_label("Agent", exact=True).select_option("w2")
    expect(page.locator("#briefing-text")).to_contain_text("Only for the second.")


def test_questions_and_disputes_are_settled_in_the_inbox(page, hive, visit, press):
    a, b = hive.workers(2)
    question, fact = a.write("May I?", kind="question", to="humans"), a.write("Doubtful.")
    visit()
    page.get_by_label("Answer").fill("You may.")
    b.act("dispute", fact, reason="Is it?")
    press("Keep")
    press("Reply")
    expect(page.get_by_role("region", name="Needs you")).to_contain_text("Nothing right now")
    assert (a.entry(question)["answer"]["content"], a.entry(fact)["status"]) == ("You may.", "active")
