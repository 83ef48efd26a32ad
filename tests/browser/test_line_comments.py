from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.runs import DIFF, claim, diff_of, finding, play, start


def test_comments_on_lines_outlast_updates_and_reach_the_next_writer(page, hive, visit, press):
    team, diff = hive.workers(4), DIFF + diff_of("tax.py", 'return rate("vat")  # Why')
    start(hive)
    findings = {"findings": [finding(path="app.py", line=1)]}
    play(team, {"work": {"result": "Done.", "diff": diff}, "review:correctness": findings})
    visit("runs/R-1/")
    for file, line, comment in (
        ("#file-1", "1", ""),
        ("#file-2", "1", "Cache it."),
        ("#file-1", "1 (removed)", "Keep."),
    ):
        press(f"Comment on line {line}", page.locator(file))
        page.keyboard.type(comment)
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert Axe().run(page, "#files").response["violations"] == []
    hive.post("/pause")
    expect(page.get_by_role("button", name="Open a pull request")).to_be_hidden()
    hive.post("/resume")
    expect(page.get_by_role("button", name="Open a pull request")).to_be_visible()
    expect(page.get_by_role("button", name="Send the comments back")).to_be_visible()
    page.locator("#send-back summary").click()
    page.get_by_label("What to do differently").press("Control+End")
    page.keyboard.type("\nBe brief.")
    assert page.get_by_label("Comments on lines").input_value().endswith("Keep.\nBe brief.")
    press("Start the linked run")
    expect(page.locator("#run-head")).to_contain_text("follows R-1")
    step = next(filter(None, map(claim, team)))
    assert step["key"] == "fix:1" and "tax.py:1: Cache it.\napp.py:1 (removed): Keep.\nBe brief." in step["prompt"]
