import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.hives.agents import access
from apps.memory import tasks
from tests.support.django_client import Client
from tests.support.panel import PATHS, browser_of, fill
from tests.support.runs import fresh, play, start
from tests.support.server import free_port

MARKUP = '<img src=x onerror=alert(1)><b hx-post="/logout/">"\''
POSTS = r'hx-post="([^"]*)'
HTMX = {"HX-Request": "true"}


def pages(hive):
    return [f"/h/{hive.slug}/{path}" for path in PATHS]


def test_a_sign_in_link_works_once_and_for_a_day(clock, hive):
    first, second = (access.login_path(access.owner()) for _ in range(2))
    assert Client().head(first).status_code == 405
    assert Client().get(first, follow=True).request["PATH_INFO"] == f"/h/{hive.slug}/"
    assert b"has been used" in Client().get(first).content
    clock(24 * 3600)
    assert Client().get(second).status_code == 401
    assert not access.owner().has_usable_password()


def test_pages_need_a_member_who_is_signed_in(owner, hive):
    fill(hive)
    owner.new_hive().human("stranger", "admin")
    nobody, stranger, member = Client(), browser_of("stranger"), browser_of()
    for page in pages(hive):
        assert [client.get(page).status_code for client in (nobody, stranger, member)] == [401, 404, 200]
    assert member.get(f"/api/v1/hives/{hive.slug}").status_code == 401
    member.post("/logout/")
    assert member.get(pages(hive)[0]).status_code == 401


def test_an_action_needs_a_post_with_the_csrf_token(hive):
    pin = f"/h/{hive.slug}/memory/{hive.write('x')['id']}/pin/"
    client = browser_of(enforce_csrf_checks=True)
    assert (client.get(pin).status_code, client.post(pin).status_code, hive.contents(pinned="true")) == (405, 403, [])
    token = re.search(r'X-CSRFToken": "(\w+)', client.get(f"/h/{hive.slug}/").text)[1]
    assert (client.post(pin, headers={"X-CSRFToken": token}).status_code, hive.contents(pinned="true")) == (204, ["x"])


def test_agents_text_stays_text_on_every_page(owner):
    hive = owner.new_hive(name=MARKUP, policy={"consolidate_min": 1, "stale_after_seconds": 0})
    hive.post("/webhooks", url=f"http://127.0.0.1:{free_port()}/")
    fill(hive, MARKUP)
    hive.write(MARKUP, kind="task")
    tasks.consolidate(hive.post("/consolidations")["id"])
    client = browser_of()
    step = hive.get("/runs/R-1")["steps"][0]["id"]
    parts = ["memory/briefing/", "palette/?q=img", "agents/w1/editor/", f"steps/{step}/"]
    invitation = f"/join/{hive.post('/invitations')['token']}/"
    for page in [*pages(hive), "/hives/", invitation, *(f"/h/{hive.slug}/{part}" for part in parts)]:
        response = client.get(page)
        assert "&lt;img" in response.text, page
        assert not re.search(r'<img|<b hx-|href="javascript', response.text), page
        assert "default-src 'none'; script-src 'self'" in response["Content-Security-Policy"]


def test_an_observer_sees_no_control_and_is_refused_anyway(hive):
    fill(hive)
    hive.human("olga", "observer")
    client = browser_of("olga")
    base, owners = f"/h/{hive.slug}/", browser_of()
    hive.post("/webhooks", url=f"http://127.0.0.1:{free_port()}/private")
    hive.outside().post("/models", name="m", provider="openai", model="m", base_url=f"http://127.0.0.1:{free_port()}")
    offered, before = set(), hive.get()["last_seq"]
    for page in [*pages(hive), f"{base}palette/", f"{base}agents/w1/editor/"]:
        seen = client.get(page).text
        assert set(re.findall(POSTS, seen)) <= {"/logout/"} and "/private" not in seen, page
        offered.update(re.findall(POSTS, owners.get(page).text))
    # Working out a threshold changes nothing, and a form that is sent blank may be refused for that first.
    for place in offered - {"/logout/", f"{base}decisions/threshold/"}:
        assert client.post(place, headers=HTMX).status_code in (403, 422), place
    assert hive.get()["last_seq"] == before
    refused = client.post(f"{base}memory/M-1/pin/", headers=HTMX)
    assert (refused.status_code, "rank queen" in refused.text) == (403, True)


def test_a_bad_filter_is_explained(hive):
    client = browser_of()
    explained = {
        "memory/?kind=rumour": (422, "Kind: "),
        "memory/?status=x": (422, "Status: "),
        "memory/?cursor=x": (410, "cursor"),
        "timeline/?cursor=x": (410, "cursor"),
        "runs/?status=x": (422, "Status: "),
        **{f"{page}/?q=%00": (422, "NUL") for page in ("memory", "palette", "runs", "decisions")},
        **{f"timeline/?{name}=%00": (422, "NUL") for name in ("agent", "run", "type", "about")},
        "memory/?entry=%00": (200, "There is no entry"),
    }
    for path, (status, cause) in explained.items():
        page = client.get(f"/h/{hive.slug}/{path}")
        assert (page.status_code, cause in page.text) == (status, True), path


def test_a_pages_query_count_does_not_grow_with_the_hive(clock, owner, hive):
    def counts():
        found = {}
        for page in [*pages(hive), "/hives/", "/account/", f"/h/{hive.slug}/palette/?q=img"]:
            with CaptureQueriesContext(connection) as queries:
                client.get(page)
            found[page] = len(queries)
        return found

    client = browser_of()
    hive.post("/webhooks", url=f"http://127.0.0.1:{free_port()}/")
    fill(hive, "img")
    small = counts()
    hive.post("/webhooks", url=f"http://127.0.0.1:{free_port()}/second")
    fill(hive, "img again", "more")
    hive.human("ada", "worker")
    owner.post("/me/tokens", label="second")
    owner.new_hive()
    assert {page: (small[page], count) for page, count in counts().items() if count > small[page]} == {}


def test_a_form_as_people_type_it_gives_a_clean_entry(hive):
    form = {"content": "One\r\ntwo\r\n", "kind": "Fact", "key": " ", "tags": "DB, ops,", "to": ""}
    browser_of().post(f"/h/{hive.slug}/memory/add/", form)
    entry = hive.get("/entries/M-1")
    assert (entry["content"], entry["key"], entry["tags"]) == ("One\ntwo", None, ["db", "ops"])


def test_the_resume_button_never_approves_a_plan(hive):
    team, run = hive.workers(4), start(hive, approve_plan=True)
    play(team)
    for verb, status in (("resume", "waiting"), ("approve-as-planned", "running")):
        browser_of().post(f"/h/{hive.slug}/runs/R-1/{verb}/")
        assert fresh(hive, run)["status"] == status
