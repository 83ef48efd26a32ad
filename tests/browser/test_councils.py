"""Councils in a real browser. The model is a mock, and the demo's agents are scripted."""

import re
import threading

from playwright.sync_api import expect

from tests.support.provider import Gated
from tests.support.runs import ballot, kind_of, mock_model

ARGUMENT = "One transaction holds both the key and the charge, so that no crash can ever part them again."
DROP = """(dialog) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(["The peak is 420 a second."], "load.txt"));
    dialog.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def debater(gate):
    def is_advocate(request):
        return "this council's devil's advocate" in request.text

    def answer(request):
        said = {"answer": "Redis" if is_advocate(request) else "PostgreSQL", "argument": ARGUMENT}
        return Gated(said, "One transaction holds", gate)

    def frame(request):
        found = re.findall(r'"id": "(A\d)"}\n```\s+```quoted answers\.\d\.answer\n(\w+)', request.text)
        ids = {title: [label for label, said in found if said == title] for title in ("PostgreSQL", "Redis")}
        return {"options": [{"title": title, "answers": labels} for title, labels in ids.items()]}

    def vote(request):
        if "asks you:" in request.text:
            return ballot("PostgreSQL", "A load test would settle it for me.")
        return ballot("Redis", "Nobody has tested it.", "hold") if is_advocate(request) else ballot("PostgreSQL")

    rebuttal = {"stance": "PostgreSQL", "replies": []}
    return mock_model({"answer": answer, "frame": frame, "rebuttal": rebuttal, "ballot": vote})


def test_convene_an_open_question_watch_it_question_a_seat_vote_and_follow_up(page, hive, visit, press, provider):
    gate = threading.Event()
    provider.answer = debater(gate)
    model, onlooker = hive.use_model(provider), hive.agent("onlooker", rank="queen")
    visit("runs/?new")
    page.get_by_label("Flow").select_option("council")
    page.get_by_label("Objective").fill("Where should idempotency keys live?")
    page.get_by_role("dialog", name="Convene").evaluate(DROP)
    page.reload()
    expect(page.get_by_label("Open: the seats propose")).to_be_checked()
    expect(page.locator("[data-kept]")).to_contain_text("Files are not kept. Choose load.txt again.")
    page.get_by_role("dialog", name="Convene").evaluate(DROP)
    expect(page.get_by_text("Files are not kept")).to_have_count(0)
    page.get_by_label("Fewest seats").fill("3")
    expect(page.locator("#convene-preview")).to_contain_text("3 seats, and about 11 calls")
    expect(page.locator("#convene-preview")).to_contain_text(f"R-1/{model}-3")
    press("Start run")

    seat = page.get_by_role("article", name=f"Seat of R-1/{model}-1")
    expect(seat).to_contain_text("One transaction holds")
    expect(seat).not_to_contain_text("part them again")
    assert onlooker.send("GET", "/runs/R-1/words").status == 403 and "transaction" not in str(onlooker.get("/runs/R-1"))
    gate.set()
    brief = page.get_by_role("region", name="Brief")
    expect(brief).to_contain_text("Nobody has tested it.")
    assert all("420 a second" in request.text for request in provider.requests if kind_of(request) != "frame")

    page.get_by_label("Your question").fill("Would a load test do?")
    page.get_by_label("Whom to ask").select_option(f"R-1/{model}-3")
    press("Ask")
    expect(page.get_by_role("region", name="Questions to the seats")).to_contain_text("A load test would settle it")
    expect(brief).to_contain_text("from Redis to PostgreSQL after the queen's question")
    page.get_by_label("Reason").fill("Test it first.")
    press("PostgreSQL", page.get_by_role("region", name="Tally"))
    expect(page.get_by_role("region", name="Result")).to_contain_text("Test it first.")

    page.get_by_label("Follow-up question").fill("And the sessions?")
    press("Ask the follow-up")
    expect(page.locator("#run-head")).to_contain_text("follows R-1")
    expect(brief).to_contain_text("Nobody has tested it.")
    assert all(words in provider.requests[-1].text for words in ("And the sessions?", "Test it first.", "420 a second"))


def test_the_demo_ends_cleanly_and_its_buttons_work(page, server, press):
    slug = "demo-in-a-browser"
    assert server.run("demo", "--pace", "0", "--hive", slug).returncode == 0
    verdict = page.get_by_role("region", name="Verdict")
    page.goto(f"{server.url}/h/{slug}/runs/R-2/")
    page.get_by_label("Your question").fill("Are you sure?")
    press("Ask")
    expect(page.get_by_role("region", name="Questions to the seats")).to_contain_text("I am scripted")
    expect(page.get_by_label("Your question")).to_be_visible()
    press("Approve")
    expect(verdict).to_contain_text("Approved 6 to 1")
    expect(page.get_by_role("region", name="Result")).to_contain_text("(Scripted.)")
    page.get_by_label("Follow-up question").fill("What next?")
    press("Ask the follow-up")
    expect(page.get_by_role("region", name="Tally")).to_contain_text("Try it on a small scale first")

    page.goto(f"{server.url}/h/{slug}/runs/R-1/")
    verdict.get_by_text("Send back").click()
    page.get_by_label("What to do differently").fill("Use the refund's own key.")
    press("Start the linked run")
    expect(page.locator("#run-head")).to_contain_text("follows R-1")
    expect(verdict).to_be_visible()
    runs = server.owner.get(f"/hives/{slug}/runs")["items"]
    assert {step["status"] for run in runs for step in run["steps"]} == {"done"}
    assert "refund.idempotency_key" in server.owner.get(f"/hives/{slug}/runs/R-4")["diff"]


def test_a_model_is_edited_in_place(page, hive, visit, press, provider, server):
    name = hive.use_model(provider)
    visit("settings/")
    row = page.locator("#models [data-control]", has_text=name).first
    press("Edit", row)
    expect(row.get_by_label("Provider").first).to_be_focused()
    row.get_by_label("Variable that holds the key").fill("NO_SUCH_KEY")
    press("Test", row)
    expect(row).to_contain_text("NO_SUCH_KEY is not set")
    press("Cancel", row)
    expect(row.get_by_role("button", name="Edit")).to_be_focused()
    press("Edit", row)
    row.get_by_label("Context window").fill("32,000")
    with page.expect_navigation():
        press("Save model")
    saved = server.owner.get(f"/models/{name}")
    assert (saved["context_tokens"], saved["base_url"]) == (32_000, provider.endpoint("")["base_url"])
