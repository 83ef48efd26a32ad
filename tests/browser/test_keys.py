import re

from playwright.sync_api import expect

RECORD_NOTIFICATIONS = """
window.notified = [];
window.Notification = class {
  static permission = "default";
  static requestPermission = async () => (Notification.permission = "granted");
  constructor(title, { body }) { notified.push(body); }
};
document.hasFocus = () => false;
"""


def test_keys_move_open_search_and_help_but_never_while_typing(page, hive, visit):
    for content in ("Older.", "Newer."):
        hive.write(content)
    visit("memory/")
    page.keyboard.press("/")
    page.keyboard.type("jk?/")
    expect(page.get_by_label("Search memory")).to_have_value("jk?/")
    for key in ("Escape", "?"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="Shortcuts")).to_be_visible()
    for key in ("Escape", "j", "j", "k", "j"):
        page.keyboard.press(key)
    hive.write("Newest.")
    expect(page.get_by_text("Newest.")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"entry=M-1$"))


def test_the_palette_runs_a_command_opens_a_label_and_falls_back_to_search(page, hive, visit):
    def command(text):
        page.keyboard.press("Control+k")
        page.keyboard.type(f"{text}\n")

    hive.propose("Which database?")
    visit()
    command("pause")
    expect(page.get_by_text("This hive is paused")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    for text, place in (("d-1", r"decisions/[\w-]+/$"), ("add entry", r"memory/$")):
        command(text)
        page.wait_for_url(re.compile(place))
    expect(page.get_by_role("dialog", name="Add entry")).to_be_visible()
    page.keyboard.press("Escape")
    for text, field in (
        ("add an agent", "#add-agent [name=name]"),
        ("usd", '[name="policy.daily_usd"]'),
        ("rename", "#hive [name=name]"),
    ):
        command(text)
        page.locator(field).wait_for()
        expect(page.locator("#connection")).to_have_attribute("data-state", "live")
        expect(page.locator(field)).to_be_focused()
    command("port 5432")
    expect(page).to_have_url(re.compile(r"memory/\?q=port\+5432$"))


def test_what_needs_the_person_is_counted_in_the_tab_notified_and_shown_from_other_hives(
    page, server, hive, visit, press
):
    page.add_init_script(RECORD_NOTIFICATIONS)
    visit("memory/")
    press("Notify me")
    hive.propose()
    expect(page).to_have_title(re.compile(r"^\(1\) Memory"))
    assert page.evaluate("notified") == ["1 thing needs you"]
    page.goto(f"{server.url}/hives/")
    (listed := page.locator(f"#hive-{hive.slug}")).scroll_into_view_if_needed()
    expect(listed.get_by_title("1 need you")).to_be_visible()
