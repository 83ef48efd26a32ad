import os

from playwright.sync_api import expect

DROP = """(zone, text) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "CLAUDE.md"));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def test_dropped_notes_are_previewed_learned_and_then_seen_reaching_a_session(page, hive, visit, tmp_path):
    visit("memory/")
    zone = page.get_by_role("region", name="Learn from notes")
    zone.locator(".drop-zone").evaluate(DROP, "\ufeff# Staging <b>\r\n\r\nThe database is on port 6432.\r\n")
    expect(zone).to_contain_text("Would be added: Staging <b>")
    assert hive.contents() == []
    zone.get_by_label("Where they are from").fill("shop")
    zone.get_by_role("button", name="Learn", exact=True).click()
    expect(zone).to_contain_text("shop/CLAUDE.md 1 added")
    page.reload()
    zone.locator(".drop-zone").evaluate(DROP, "# Staging <b>\n\nThe database is on port 6432, behind a pool.")
    expect(zone).to_contain_text("shop/CLAUDE.md 1 updated")
    (edited := tmp_path / "edited.md").write_text("One wording.")
    zone.locator("input[type=file]").set_input_files(edited)
    zone.get_by_role("button", name="Preview").click()
    expect(zone).to_contain_text("Would be added: One wording.")
    edited.write_text("Another wording.")
    os.utime(edited, (0, 1e9))
    zone.get_by_role("button", name="Learn", exact=True).click()
    expect(zone).to_contain_text("edited.md has changed or moved since you chose it")
    box = zone.locator(".drop-zone").bounding_box()
    drag = {
        "x": box["x"] + 9,
        "y": box["y"] + 9,
        "data": {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1},
    }
    devtools = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, **drag})
    expect(zone).to_contain_text(f"{tmp_path.name} is a folder.")
    (wide := tmp_path / "wide.md").write_text("Text.", encoding="utf-16")
    zone.locator("input[type=file]").set_input_files(wide)
    zone.get_by_role("button", name="Learn", exact=True).click()
    expect(zone).to_contain_text("Save it as UTF-8")
    (huge := tmp_path / "huge.md").write_text("x " * 6_000_000)
    zone.locator("input[type=file]").set_input_files(huge)
    zone.get_by_role("button", name="Learn", exact=True).click()
    expect(zone).to_contain_text("too large to send")

    visit("agents/")
    session = {"session": "s", "program": "claude", "repository": "shop"}
    hive.agent("coder").post("/sessions/prompt", **session, prompt="Which port is the staging database on?")
    sessions = page.get_by_role("region", name="Connected sessions")
    expect(sessions).to_contain_text("coder shop claude")
    expect(sessions).to_contain_text("M-1 Staging <b> The database is on port 6432.")


def test_the_drop_zone_holds_its_words_on_a_phone(page, visit):
    page.set_viewport_size({"width": 390, "height": 900})
    visit("memory/")
    assert page.locator(".drop-zone").evaluate("(zone) => zone.scrollWidth - zone.clientWidth") == 0
