"""Every page, dialog and editor, full of long and many things, is measured at three widths. looks.js measures."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe
from django.urls import Resolver404, resolve, reverse

from apps.panel import urls
from hivecenter import demo
from tests.browser.crowd import RECORD_EVALUATIONS, crowd
from tests.support.clusters import ROOT
from tests.support.panel import DOWNLOADS

LOOKS = Path(__file__).with_name("looks.js").read_text()
AXE = Axe().axe_script
WINDOWS = {1440: 900, 768: 1024, 360: 640}
# Pages poll these, but only while a hosted model speaks or a secret is shown.
UNSEEN = {*DOWNLOADS, "live-words", "shown-secret"}


def views(http):
    """The routes that can be read, by name. An action answers a GET with 405."""
    *outside, inside = urls.urlpatterns
    found = {}
    for prefix, routes in (("/", outside), ("/h/{slug}/", inside.url_patterns)):
        for route in routes:
            address = prefix + re.sub("<.*?>", "{}", str(route.pattern))
            if http.get(address.format("a", "a", "a", slug="a")).status_code != 405:
                found[route.name] = address
    return found


def examples(hive, runs):
    """What completes the address of each page that takes a parameter, and the queries that change a page."""
    return {
        "run": [(label, "") for state, label in runs.items() if state != "also ready"],
        "run-file": [(runs["ready"], "?file=poetry.lock")],
        "item": [(label, "") for label in ("T-1", "T-2", "T-7")],
        "decision": [(label, "") for label in ("D-1", "D-2")],
        "consolidation": [("S-1", "")],
        "evaluation": [("E-2", "")],
        "memory": [("", "?entry=M-1"), ("", "?q=refund")],
        "report": [("", f"?merging={runs['merged']}+{runs['refused']}")],
        "timeline": [("", ""), ("", f"?run={runs['blocked']}")],
    }


class Inspector:
    """Collects the faults of the pages that it visits, and the routes that they asked for."""

    def __init__(self, page, slug):
        self.page, self.faults, self.asked = page, {}, set()
        self.diversions = [reverse("undo", args=[slug, "nothing"]), reverse("invite", args=[slug])]
        page.on("response", self.note_response)
        page.on("requestfailed", self.note_failure)

    def note(self, where, faults):
        for fault in faults:
            self.faults.setdefault(fault, f"{urlsplit(self.page.url).path} {where}")

    def note_response(self, response):
        if response.status >= 400:
            return self.note_failure(response.request)
        with suppress(Resolver404):
            self.asked.add(resolve(urlsplit(response.url).path).url_name)
        return None

    def note_failure(self, request):
        if request.resource_type in ("stylesheet", "script"):
            self.note("on loading", [f"{urlsplit(request.url).path}: does not load"])

    def inspect(self):
        page = self.page
        page.evaluate(LOOKS)
        page.evaluate("looks.open()")
        self.note("when open", page.evaluate("looks.unknownClasses()"))
        for width, height in WINDOWS.items():
            page.set_viewport_size({"width": width, "height": height})
            self.note(f"at {width} px", page.evaluate("looks.measure()"))
        self.note("on a phone", page.evaluate("addresses => looks.press(...addresses)", self.diversions))

    def audit(self):
        page = self.page
        if not page.evaluate("looks.thinOut()"):
            return
        page.evaluate(AXE)
        for theme, width in (("dark", 360), ("light", 1440)):
            page.emulate_media(color_scheme=theme)
            page.set_viewport_size({"width": width, "height": WINDOWS[width]})
            self.note(f"in {theme} at {width} px", page.evaluate("all => looks.inaccessible(all)", theme == "light"))

    def visit(self, address):
        """A part of a page is not looked at alone, but where a page asks for it."""
        response = self.page.goto(address)
        assert response.status < 500, address
        if self.page.evaluate("document.doctype !== null"):
            self.inspect()
            self.audit()


def addresses(hive, runs, routes):
    given = examples(hive, runs)
    for name, address in routes.items():
        for parameter, query in given.get(name, [("", "")] * ("{}" not in address and name not in UNSEEN)):
            yield address.format(parameter, slug=hive.slug) + query


def test_every_page_can_be_read_and_used_at_every_width(own_server, new_page):
    page, server = new_page(), own_server.start()
    page.goto(server.link)
    hive, empty_demo = server.owner.new_hive(), server.owner.new_hive(name=demo.HIVE_NAME)
    recorded = server.run("manage", "shell", "-c", RECORD_EVALUATIONS, PYTHONPATH=str(ROOT))
    assert recorded.returncode == 0, recorded.stderr
    runs, routes = crowd(hive), views(server.owner.transport.http)
    inspector = Inspector(page, hive.slug)
    for address in (*addresses(hive, runs, routes), f"/h/{empty_demo.slug}/"):
        inspector.visit(server.url + address)

    page.goto(server.url + reverse("settings-people", args=[hive.slug]))
    page.get_by_role("button", name="Sign-in link").click()
    sign_in = page.locator("#link pre").inner_text()
    page.context.clear_cookies()
    for address in (server.url, sign_in, f"{server.url}/join/{hive.post('/invitations')['token']}/"):
        inspector.visit(address)
    assert not inspector.faults, "\n".join(f"{fault}, on {where}" for fault, where in inspector.faults.items())
    assert set(routes) - inspector.asked - UNSEEN == set(), "Give each of these an example, or a control that opens it."


SPOIL = """() => {
  const add = (html, style = "") => {
    document.querySelector("#people").insertAdjacentHTML("beforeend", `<div>${html}</div>`);
    document.querySelector("#people").lastChild.style.cssText = style;
  };
  add('<input class="field grow" name="narrow">', "width: 63px");
  add('<button class="btn">Flat</button>', "height: 2px; overflow: auto");
  add('<button class="btn">Cut</button>', "width: 20px; overflow: hidden; white-space: nowrap; padding-left: 15px");
  add('<button class="btn">Under</button>');
  add("", "position: relative; height: 44px; margin-top: -44px");
  add("<button>Bare</button>");
  add('<p class="misspelt">In a narrow column</p>', "width: 20px");
  add("<p>Faint</p>", "color: #eee; background: #fff");
}"""


def test_each_kind_of_fault_is_caught(page, hive, visit):
    inspector = Inspector(page, hive.slug)
    page.route("**/results.js", lambda route: route.fulfill(status=404))
    page.route("**/runs.css", lambda route: route.abort())
    visit("settings/people/")
    page.evaluate(SPOIL)
    page.locator("#people").evaluate("panel => panel.style.marginTop = '100vh'")
    inspector.inspect()
    inspector.audit()
    found = "\n".join(inspector.faults)
    for fault in (
        '"narrow": too small',
        '"Flat": clipped',
        '"Cut": clipped',
        '"Under": covered',
        '"Bare": unstyled',
        'narrow column": squeezed',
        "Faint</p>: color-contrast",
        "misspelt: in no stylesheet",
        "results.js: does not load",
        "runs.css: does not load",
        '"Create invitation link": its result is out of view',
    ):
        assert fault in found, found
