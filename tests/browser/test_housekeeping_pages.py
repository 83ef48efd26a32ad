"""Settings in sections, and keeping a server tidy."""

import re

from playwright.sync_api import expect

from tests.support.server import eventually


def test_saving_a_name_changes_nothing_else_and_the_page_takes_it_up(page, hive, visit, press):
    visit()
    page.get_by_role("link", name="Settings", exact=True).first.click()
    form = page.get_by_role("region", name="This hive")
    form.get_by_label("Name").fill("Payments")
    hive.patch(topology="hierarchical")
    press("Save", form)
    expect(page.get_by_role("navigation", name="Main").locator("summary")).to_contain_text("Payments")
    assert (hive.get()["name"], hive.get()["topology"]) == ("Payments", "hierarchical")


def test_a_section_has_its_own_address_and_keeps_what_was_typed(page, hive, visit, press):
    visit("settings/runs/")
    tabs, form = page.get_by_role("navigation", name="Sections of Settings"), page.get_by_role("region", name="Runs")
    form.get_by_label("violation blocks").uncheck()
    form.get_by_label("Backlog items").fill("5")
    tabs.get_by_role("link", name="People").click()
    page.wait_for_url("**/settings/people/")
    tabs.get_by_role("link", name="Runs").click()
    expect(form.get_by_label("Backlog items")).to_have_value("5")
    press("Save", form)
    expect(form).to_contain_text("Saved.")
    policy = hive.get()["policy"]
    assert (policy["violations_block"], policy["max_active_items"]) == (False, 5)

    hive.patch(policy={"trigger_paths": {"db/**": ["data", "security"]}})
    page.once("dialog", lambda dialog: dialog.accept())
    press("Remove", page.get_by_role("region", name="Trigger paths"))
    press("Undo")
    expect(page.get_by_role("region", name="Trigger paths")).to_contain_text("data, security")


def test_a_hive_is_archived_found_again_unarchived_and_deleted(page, server, hive, visit, press):
    visit("settings/general/")
    press("Archive")
    expect(page.get_by_role("button", name="Unarchive").first).to_be_visible()
    expect(page.get_by_role("button", name="Save")).to_have_count(0)
    page.goto(f"{server.url}/hives/")
    expect(page.locator(f"#hive-{hive.slug}")).to_have_count(0)
    page.get_by_text("Archived hives").click()
    expect(page.locator("#archived")).to_contain_text(hive.slug)

    visit("settings/general/")
    section = page.get_by_role("region", name="Archive or delete")
    # The socket's word that the hive has changed comes first, and must not keep the page from where the answer leads.
    held = []
    page.route("**/unarchive/", lambda route: held.append((route, route.fetch())))
    press("Unarchive", section)
    expect(page.locator(".switcher")).to_have_attribute("data-powers", "admin")
    eventually(lambda: page.evaluate("1") and held)
    held[0][0].fulfill(response=held[0][1])
    page.wait_for_url(f"**/h/{hive.slug}/")
    visit("settings/general/")
    section.get_by_label("To confirm").fill("yes")
    press("Delete for good")
    expect(section).to_contain_text("Nothing was deleted")
    section.get_by_label("To confirm").fill(hive.slug)
    press("Delete for good")
    page.wait_for_url("**/hives/")
    assert hive.send("GET", "").status == 404


def test_a_failed_import_does_not_stand_above_an_older_success(page, server, hive, press, tmp_path):
    file = tmp_path / "hive.gz"
    file.write_bytes(
        server.owner.transport.http.get(
            f"{hive.prefix}/export", headers={"Authorization": f"Bearer {hive.token}"}
        ).content
    )
    page.goto(f"{server.url}/hives/")
    page.get_by_text("Import a hive from a file").click()
    page.get_by_label("An archive of").set_input_files(file)
    page.get_by_label("Import it as").fill(f"{hive.slug}-copy")
    press("Import")
    expect(page.get_by_text("Made the hive")).to_be_visible()
    press("Import")
    expect(page.get_by_text("exists already")).to_be_visible()
    expect(page.get_by_text("Made the hive")).to_be_hidden()


def test_a_copy_is_told_from_its_original_by_its_slug(page, server, hive, visit):
    hive.patch(name=f"Twin of {hive.slug}")
    copy = server.owner.new_hive(name=f"Twin of {hive.slug}")
    visit()
    expect(page).to_have_title(re.compile(re.escape(f"Twin of {hive.slug} ({hive.slug})")))
    page.locator(".switcher summary").click()
    expect(page.locator(".switcher")).to_contain_text(f"Twin of {hive.slug} ({copy.slug})")


def test_an_open_page_of_a_deleted_hive_says_so(page, hive, visit):
    visit()
    hive.delete(f"?confirm={hive.slug}")
    expect(page.get_by_text("You are no longer in this hive")).to_be_visible()
