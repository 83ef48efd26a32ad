from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.panel import crawl, fill
from tests.support.server import free_port

SERIOUS = """async (runOnly) => (await axe.run({ ...(runOnly && { runOnly }), resultTypes: ["violations"] })).violations
  .filter(({ impact }) => ["serious", "critical"].includes(impact))
  .map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)}`)"""
TOO_WIDE = """[...document.querySelectorAll("html, main")].some((box) => box.scrollWidth > box.clientWidth)"""
# Only these depend on colours or on what a narrow page hides and scrolls.
RULES_OF_LOOKS = ["color-contrast", "link-in-text-block", "link-name", "button-name", "scrollable-region-focusable"]


def faults(page):
    found = []
    page.evaluate(Axe().axe_script)
    for theme, width, rules in (("light", 1440, None), ("dark", 390, RULES_OF_LOOKS)):
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 900})
        wrong = page.evaluate(SERIOUS, rules) + ["too wide"] * page.evaluate(TOO_WIDE)
        found += [f"{page.url}, {theme}, {width} px: {fault}" for fault in wrong]
    return found


def test_every_page_suits_axe_and_a_phone_however_long_its_text(page, new_page, server, hive, visit):
    webhook = hive.post("/webhooks", url=f"http://127.0.0.1:{free_port()}/")
    fill(hive, "x" * 190, prefix="n" * 63)
    found = []
    for address in crawl(lambda to: page.request.get(server.url + to).text(), hive.slug):
        visit(address.removeprefix(f"/h/{hive.slug}/"))
        found += faults(page)
    hive.delete(f"/webhooks/{webhook['id']}")
    page.keyboard.press("Control+k")
    expect(page.get_by_role("option", name="Overview")).to_be_visible()
    found += faults(page)
    stranger, invitation = new_page(), f"/join/{hive.post('/invitations')['token']}/"
    for visitor, path in ((page, "/hives/"), (page, "/account/"), (stranger, "/"), (stranger, invitation)):
        visitor.goto(server.url + path)
        found += faults(visitor)
    assert found == []
