from playwright.sync_api import expect


def test_a_person_exports_imports_and_restores_a_checkpoint(page, hive, visit, press, tmp_path):
    hive.agent("coder").write("The port is 6432.")
    visit("settings/archives/")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download the whole hive").click()
    whole, cut = tmp_path / started.value.suggested_filename, tmp_path / "cut.gz"
    started.value.save_as(whole)
    cut.write_bytes(whole.read_bytes()[:-40])

    page.set_viewport_size({"width": 360, "height": 640})
    importing = page.get_by_role("region", name="Import")
    importing.get_by_label("The new hive's slug").fill(f"{hive.slug}-copy")
    for file, answer in ((cut, "The archive is truncated"), (whole, "give new tokens to coder")):
        importing.get_by_label("An archive of").set_input_files(file)
        importing.get_by_role("button", name="Import", exact=True).evaluate("button => button.scrollIntoView(false)")
        press("Import")
        expect(importing.get_by_text(answer)).to_be_in_viewport()

    page.get_by_label("Name (optional)").fill("before refactor")
    press("Save checkpoint")
    checkpoint = page.get_by_role("group", name="before-refactor")
    checkpoint.get_by_text("Restore as a new hive").click()
    press("Restore")
    checkpoint.get_by_role("link", name="Open the hive").click()
    page.wait_for_url(f"**/h/{hive.slug}-restored/")
    page.get_by_role("link", name="Memory", exact=True).click()
    expect(page.get_by_text("The port is 6432.").first).to_be_visible()
