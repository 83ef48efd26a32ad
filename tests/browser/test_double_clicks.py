"""Every submit control of every page is double-clicked. The browser answers for the server, so nothing changes."""

from urllib.parse import urlsplit

from django.urls import resolve

from tests.support.panel import crawl, fill, offered

CONTROLS = "button[hx-post], form[hx-post] button:not([type=button], [hx-post])"
DESCRIBE = """(controls) => controls.map((control) => [
  control.closest("[hx-post]").getAttribute("hx-post"), control.textContent.trim(),
])"""
# Opens whatever hides the control, and lets its form go out as it is.
REVEAL = """(control) => {
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  for (let above = control; above; above = above.parentElement) if (above.matches("details")) above.open = true;
  control.closest("dialog")?.showModal();
  if (control.form) control.form.noValidate = true;
  for (const field of control.form?.elements ?? []) field.required = false;
  return control.checkVisibility();
}"""


def test_a_double_click_on_any_control_sends_one_request(page, server, hive):
    fill(hive)
    sent, tried, wrong = [], set(), []

    def answer(route):
        if route.request.method != "POST":
            return route.fallback()
        # A form that is cleared asks for its preview again, which is no second action.
        if route.request.headers.get("hx-trigger") != "import-preview":
            sent.append(urlsplit(route.request.url).path)
        return route.fulfill(status=204)

    def get(address):
        return page.request.get(server.url + address).text()

    pages = crawl(get, hive.slug) | {address: get(address) for address in ("/hives/", "/account/")}
    page.route(lambda url: "/static/" not in url, answer)
    page.route_web_socket("**/live/**", lambda socket: None)
    page.on("dialog", lambda dialog: dialog.accept())
    for address, html in pages.items():
        if {resolve(place).url_name for place in offered(html)} <= {route for route, _ in tried}:
            continue
        page.goto(server.url + address)
        controls = page.locator(CONTROLS)
        for index, (place, text) in enumerate(controls.evaluate_all(DESCRIBE)):
            control, kind = controls.nth(index), (resolve(place).url_name, text)
            if kind in tried or not control.evaluate(REVEAL):
                continue
            tried.add(kind)
            sent.clear()
            # The pause lets the first click be answered, as a quick server would.
            control.dblclick(delay=20)
            page.evaluate("fetch('/probe/', {method: 'POST'}).then(() => null)")
            if sent.count(place) != 1:
                wrong.append(f"{address}: {text} sent {sent.count(place)}")
    assert wrong == []
    assert {"convene", "send-back", "propose", "invite", "approve-permission"} <= {route for route, _ in tried}
