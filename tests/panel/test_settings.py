import io
import json
import re

import pytest

from apps.core.errors import BadInput
from apps.hives.models import Hive
from apps.panel import forms
from apps.panel.pages.settings.fields import SETTINGS
from apps.panel.pages.settings.fields import shown as shown_settings
from apps.panel.pages.settings.page import SECTIONS
from tests.support.api import Caller
from tests.support.archives import exported
from tests.support.panel import browser_of
from tests.support.provider import Failure


@pytest.mark.parametrize("text", ["5400", "5400s", "90 min", "90M", "1.5 h", "1.5 Hours", "1h 30m", "5,400 s"])
def test_a_length_of_time_is_read_as_people_type_it(text):
    assert forms.seconds(text, "Stale after") == 5400


@pytest.mark.parametrize("text", ["1,5 h", "1 h 30", "h", "3 months", "-1 s"])
def test_an_unclear_length_of_time_is_refused_by_its_label(text):
    with pytest.raises(BadInput, match="Stale after"):
        forms.seconds(text, "Stale after")


def test_a_list_is_read_as_people_paste_it():
    assert forms.several("options", "- 1,000 a day\r\n\n2. Redis ") == ["1,000 a day", "Redis"]
    assert forms.several("options", "- 5\n+ 5") == ["- 5", "+ 5"]
    assert forms.several("cites", "M-1 M-2, M-3") == ["M-1", "M-2", "M-3"]
    assert forms.several("tags", "on call, db") == ["on call", "db"]


def test_only_commas_that_part_thousands_are_dropped():
    numbers = ["10,000,000", "10 000", "$1,250.50", "1,5", "0,125"]
    assert [forms.number(text) for text in numbers] == ["10000000", "10000", "1250.50", "1,5", "0,125"]


def test_saving_the_forms_as_they_are_shown_changes_nothing(owner):
    policy = {"ttl_seconds": {"fact": 0.5, "task": None}, "daily_usd": 1234.56, "stale_after_seconds": 0}
    hive = owner.new_hive(topology="ring", policy=policy)
    before = hive.get()
    shown = {path: value for path, value in shown_settings(Hive.objects.get()).items() if value is not False}
    assert browser_of().post(f"/h/{hive.slug}/settings/save/", shown).text.startswith("Saved.")
    assert hive.get() == before | {"last_seq": before["last_seq"] + 1}


def test_a_councils_rules_and_personas_are_set_and_cleared(hive):
    client, place = browser_of(), f"/h/{hive.slug}/settings/"
    for rules, method, wanted in (
        ("Be brief.\r\nBe kind.\r\n", "Count.", ("Be brief.\nBe kind.", {"accountant": "Count."})),
        ("", "", (None, {})),
    ):
        client.post(f"{place}save/", {"policy.council_protocol": rules})
        client.post(f"{place}personas/", {"persona": "Accountant", "method": method})
        policy = hive.get()["policy"]
        assert (policy["council_protocol"], policy["personas"]) == wanted


def test_a_model_test_makes_one_call_and_names_a_failure(owner, hive, provider):
    name = hive.use_model(provider)
    provider.says({"findings": []}, Failure(401))
    passed, failed = (owner.post(f"/models/{name}/test") for _ in range(2))
    assert (passed["ok"], passed["tokens"], passed["cost_usd"]) == (True, 120, None)
    assert not failed["ok"] and "the key was refused" in failed["failure"]
    assert hive.human("adam", "admin").outside().attempt(f"/models/{name}/test").refusal() == (403, "owner_only")
    assert len(provider.requests) == 2


def save(hive, shown, **typed_in):
    form = shown | typed_in | {"_shown": json.dumps({name: [value] for name, value in shown.items()})}
    return browser_of().post(f"/h/{hive.slug}/settings/save/", form, headers={"HX-Request": "true"})


def test_only_a_field_that_both_changed_is_a_conflict(hive):
    shown = {"max_agents": "100", "topology": "mesh"}
    hive.patch(topology="ring")
    assert save(hive, shown, max_agents="1,000").text.startswith("Saved.")
    refused = save(hive, shown, topology="star")
    assert (refused.status_code, "“ring”" in refused.text) == (409, True)
    assert (hive.get()["max_agents"], hive.get()["topology"]) == (1000, "ring")


def test_a_saved_form_comes_back_with_what_is_stored(hive):
    hive.patch(topology="ring")
    reply = save(hive, {"topology": "mesh", "policy.time_zone": "UTC"}, **{"policy.time_zone": "europe/berlin"}).text
    assert '<option value="ring" selected>' in reply and 'value="Europe/Berlin"' in reply


def test_a_models_editor_tests_and_saves_what_it_shows(owner, hive, provider):
    name = hive.use_model(provider)
    place, before = f"/h/{hive.slug}/settings/models/{name}/", owner.get(f"/models/{name}")
    tested = browser_of().post(f"{place}test/", {"key_env": "NO_SUCH_KEY"}).text
    assert "NO_SUCH_KEY is not set" in tested and "not saved yet" in tested
    assert (owner.get(f"/models/{name}"), provider.requests) == (before, [])
    owner.patch(f"/models/{name}", output="prompted")
    browser_of().post(f"{place}edit/", {"provider": "anthropic", "output": "prompted"})
    assert [owner.get(f"/models/{name}")[field] for field in ("provider", "output")] == ["anthropic", "prompted"]


def test_every_setting_stands_in_exactly_one_section(hive):
    client = browser_of()

    def fields(section):
        return re.findall(r'name="([\w.]+)"', client.get(f"/h/{hive.slug}/settings/{section}").text)

    sections = [name for section in SECTIONS for name in fields(f"{section}/") if name in SETTINGS]
    assert [name for name in set(sections) if sections.count(name) > 1 and name != "name"] == []
    assert set(sections) == set(SETTINGS) <= set(fields(""))
    edited = {path.split(".")[1] for path in SETTINGS if "." in path} | {"trigger_paths", "personas"}
    assert edited == set(hive.get()["policy"])


def test_an_invited_admin_is_told_whom_to_ask_and_the_palette_finds_each_section(hive):
    hive.human("ada", "admin")
    client, place = browser_of("ada"), f"/h/{hive.slug}"
    for section in ("notifications", "archives", "providers"):
        assert "Ask the person called owner" in client.get(f"{place}/settings/{section}/").text
    for word, section in (
        ("model", "providers"),
        ("export", "archives"),
        ("import", "archives"),
        ("webhook", "notifications"),
    ):
        assert f"{place}/settings/{section}/" in client.get(f"{place}/palette/?q={word}").text


def test_the_palette_finds_actions_and_settings_and_each_leads_to_its_form(hive):
    client, pages = browser_of(), {}
    hive.post("/backlog", objective="Tidy up")

    def found(words):
        return client.get(f"/h/{hive.slug}/palette/", {"q": words}).text

    for words, first in {
        "rename": "This hive: Name",
        "new hive": "Create a hive",
        "inbox": "Overview",
        "re": "Report",
        "remove agent": "Agents",
        "new vote": "Open a proposal",
        "timezone": "This hive: Time zone",
        "t-1": "Tidy up",
        "sign out": "Sign out",
        "log out": "Sign out",
        "new agent": "Add an agent",
        "topology": "Who sees a worker",
        "usd": "USD a day",
    }.items():
        assert first in found(words).split("</a>")[0], words
    links = re.findall(r'href="([^"#]+)#([\w-]+):?([\w.]*)"', found("") + found("setting"))
    assert {name for _, _, name in links} == {"", *SETTINGS}
    for path, target, name in links:
        page = pages[path] = pages.get(path) or client.get(path).text
        assert f'id="{target}"' in page and (not name or f'name="{name}"' in page), (path, target)


def test_the_first_visit_can_import_a_hive(owner, hive):
    hive.write("Carried over.")
    file = exported(hive)
    hive.delete(f"?confirm={hive.slug}")
    client = browser_of()
    assert "/hives/import/" in client.get("/", follow=True).text
    assert "Made the hive" in client.post("/hives/import/", {"file": io.BytesIO(file)}).text
    assert hive.contents() == ["Carried over."]


def test_removing_the_demo_asks_first_and_names_what_people_added(owner):
    demo, adopted = (owner.new_hive(name="Scripted demo") for _ in range(2))
    demo.agent("scripted-coder").write("It is scripted.")
    adopted.agent("coder")
    client, path = browser_of(), f"/h/{demo.slug}/settings/remove-demo/"
    assert re.findall(r"/h/([\w-]+)/settings/remove-demo/", client.get("/hives/").text) == [demo.slug]
    assert client.post(f"/h/{adopted.slug}/settings/remove-demo/").status_code == 409

    def ask(**form):
        page = client.post(path, form).text
        return re.findall("<li>(.*?)</li>", page), re.search(r'name="confirm" value="(\w+)"', page)[1]

    added, stale = ask()
    assert added == []
    demo.post("/backlog", objective="My own item")
    demo.propose()
    newcomer = {"invitation": demo.post("/invitations")["token"], "name": "ada", "password": "a long enough phrase"}
    Caller(demo.transport, None).post("/invitations/accept", **newcomer)
    added, fresh = ask(confirm=stale)
    assert added == ["Backlog items: T-1", "Proposals: D-1", "People: ada"]
    assert client.post(path, {"confirm": fresh}).status_code == 302
    assert [each["slug"] for each in owner.get("/hives")["items"]] == [adopted.slug]
