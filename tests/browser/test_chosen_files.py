import os

from playwright.sync_api import expect


def test_convene_names_a_folder_and_a_changed_file_and_keeps_the_others(page, hive, visit, press, tmp_path):
    hive.workers(4)
    kept, edited = tmp_path / "kept.txt", tmp_path / "edited.txt"
    kept.write_text("This stays."), edited.write_text("Caf\u00e9.", encoding="latin-1")
    visit("runs/?new")
    dialog = page.get_by_role("dialog", name="Convene")
    page.get_by_label("Flow").select_option("council")
    page.get_by_label("Objective").fill("Move the keys?")
    box, devtools = dialog.bounding_box(), page.context.new_cdp_session(page)
    folder = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": box["x"] + 30, "y": box["y"] + 30, "data": folder})
    expect(dialog).to_contain_text(f"{tmp_path.name} is a folder.")

    dialog.locator("input[type=file]").set_input_files([kept, edited])
    press("Start run")
    expect(dialog).to_contain_text("edited.txt is not UTF-8")
    edited.write_text("Caf\u00e9.", encoding="utf-8")
    os.utime(edited, (0, 1e9))
    press("Start run")
    expect(dialog).to_contain_text("edited.txt has changed or moved since you chose it")
    expect(dialog.locator("#chosen-files li")).to_have_text(["kept.txt ×"])
    dialog.locator("input[type=file]").set_input_files(edited)
    press("Start run")
    expect(page.get_by_role("heading", name="Move the keys?")).to_be_visible()
    expect(page.locator("main")).to_contain_text("kept.txt")
    expect(page.locator("main")).to_contain_text("edited.txt")
