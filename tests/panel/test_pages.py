import re

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from apps.hives import access
from apps.hives.models import Person
from apps.memory import tasks

MARKUP = '<img src=x onerror=alert(1)><b hx-post="/logout/">"\''
HTMX = {"HX-Request": "true"}


def browser_of(name="owner", **options):
    client = Client(**options)
    client.get(access.login_path(Person.objects.get(username=name)))
    return client


def pages(hive):
    paths = [
        "",
        "memory/",
        "memory/?entry=M-1",
        "memory/?q=img",
        "decisions/",
        "decisions/D-1/",
        "agents/",
        "settings/",
    ]
    return [f"/h/{hive.slug}/{path}" for path in paths]


def fill(hive, text="Text", prefix="w"):
    a, b = (hive.agent(f"{prefix}{n}", group=text) for n in (1, 2))
    entry = a.write(
        f"{text} ![x](http://127.0.0.1/x.png) [y](javascript:alert(1))",
        key=text,
        tags=[text],
        thread=text,
        data={text: text},
    )
    b.act("dispute", entry, reason=text)
    a.write(text, kind="question", to="humans")
    proposal = a.propose(text, options=[text, "items"], type=text, value=text, cites=[entry["id"]])
    b.vote(proposal, text, rationale=text)
    hive.vote(a.propose(text, sign_off=True, voters=[]), "approve")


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
    fill(hive, MARKUP)
    hive.write(MARKUP, kind="task")
    tasks.consolidate(hive.post("/consolidations")["id"])
    client = browser_of()
    for page in [*pages(hive), "/hives/", f"/h/{hive.slug}/memory/briefing/"]:
        response = client.get(page)
        assert "&lt;img" in response.text
        assert not re.search(r'<img|<b hx-|href="javascript', response.text)
        assert "default-src 'none'; script-src 'self'" in response["Content-Security-Policy"]


def test_an_observer_sees_no_control_and_is_refused_anyway(hive):
    fill(hive)
    hive.human("olga", "observer")
    client = browser_of("olga")
    for page in pages(hive)[:-1]:
        assert set(re.findall(r'hx-post="([^"]*)', client.get(page).text)) == {"/logout/"}
    refused = client.post(f"/h/{hive.slug}/memory/M-1/pin/", headers=HTMX)
    assert (refused.status_code, "rank queen" in refused.text) == (403, True)


@pytest.mark.parametrize("query", ["kind=rumour", "status=x", "cursor=x", "q=%00", "entry=%00", "tag=%00"])
def test_a_bad_filter_is_explained(hive, query):
    assert browser_of().get(f"/h/{hive.slug}/memory/?{query}").status_code in (200, 410, 422)


def test_a_pages_query_count_does_not_grow_with_the_hive(clock, hive):
    def counts():
        found = []
        for page in pages(hive):
            with CaptureQueriesContext(connection) as queries:
                client.get(page)
            found.append(len(queries))
        return found

    client = browser_of()
    fill(hive, "img")
    small = counts()
    for number in range(8):
        fill(hive, f"img {number}", f"team{number}-")
    assert all(now <= before for now, before in zip(counts(), small, strict=True))


def test_a_form_as_people_type_it_gives_a_clean_entry(hive):
    form = {"content": "One\r\ntwo\r\n", "kind": "Fact", "key": " ", "tags": "DB, ops,", "to": ""}
    browser_of().post(f"/h/{hive.slug}/memory/add/", form)
    entry = hive.get("/entries/M-1")
    assert (entry["content"], entry["key"], entry["tags"]) == ("One\ntwo", None, ["db", "ops"])
