"""The server's half of the safeguards that every action has."""

import json

import pytest
from django.http import QueryDict

from apps.core.errors import BadInput, Conflict
from apps.panel import forms
from apps.panel.display import text
from apps.runs.schemas import Resumption
from tests.support.panel import HTMX, browser_of
from tests.support.runs import fresh, start


@pytest.fixture
def post(hive):
    client = browser_of()
    return lambda path, form=None, **headers: client.post(f"/h/{hive.slug}/{path}", form, headers=HTMX | headers)


def test_an_action_on_what_changed_since_it_was_shown_is_refused_with_the_change(hive, post):
    author, other = hive.workers(2)
    entry = author.write("The port is 5432.")
    seen = hive.get()["last_seq"]
    other.act("confirm", entry)
    other.write("Something else.")
    assert post(f"memory/{entry['id']}/pin/", hivecenter_seen=str(seen)).status_code == 204

    other.act("dispute", entry, reason="It moved.")
    refused = post(f"memory/{entry['id']}/retract/", hivecenter_seen=str(seen))
    assert (refused.status_code, hive.entry(entry)["status"]) == (409, "disputed")
    assert refused.text.endswith("w2 disputed M-1: “It moved.”")
    assert post(f"memory/{entry['id']}/retract/", hivecenter_seen=refused["Hivecenter-Seq"]).status_code == 204


def test_a_run_can_be_stopped_whatever_has_happened_to_it(hive, post):
    hive.workers(2)
    run = start(hive, "decision")
    hive.agent("queen", rank="queen").post("/runs/R-1/pause")
    assert post(f"runs/{run['id']}/resume/", hivecenter_seen="0").status_code == 409
    post(f"runs/{run['id']}/cancel/", hivecenter_seen="0")
    assert fresh(hive, run)["status"] == "cancelled"


def test_a_form_that_arrives_twice_is_carried_out_once(hive, post):
    hive.workers(2)
    assert post("decisions/open/", {"question": ""}, idempotency_key="k").status_code == 422
    first, second = (post("decisions/open/", {"question": "Ship?"}, idempotency_key="k") for _ in range(2))
    assert first["HX-Redirect"] == second["HX-Redirect"]
    assert len(hive.get("/proposals")["items"]) == 1
    token, repeat = (post("agents/add/", {"name": "a"}, idempotency_key="other") for _ in range(2))
    assert "HIVECENTER_TOKEN" in token.text and "was not done again" in repeat.text


def form(shown, **posted):
    fields = QueryDict(mutable=True)
    fields[forms.SHOWN] = json.dumps(shown)
    for name, values in posted.items():
        fields.setlist(name, values)
    return fields


def test_only_the_changed_fields_are_saved_and_only_a_shared_one_conflicts():
    shown = {"name": ["Old"], "note": ["a\nb"], "kinds": ["task", "fact"], "on": ["on"]}
    current = {"name": "Old", "note": "Theirs", "kinds": ["fact", "task"], "on": True}
    mine = {"name": [" New "], "note": ["a\r\nb"], "kinds": ["fact"]}
    assert forms.changed(form(shown, **mine), current) == {"name": "New", "kinds": ["fact"], "on": False}
    assert "note" not in forms.changed(form(shown, note=["Theirs"]), current)
    with pytest.raises(Conflict, match=r"^note: someone changed this to “Theirs” meanwhile"):
        forms.changed(form(shown, note=["Mine"]), current)
    assert forms.changed(form({"note": None}, note=["Mine"]), current) == {"note": "Mine"}


@pytest.mark.parametrize(
    ("field", "written", "meant"),
    [
        ("tokens", "1,000", 1000),
        ("tokens", "1\u202f000\u202f000", 1_000_000),
        ("tokens", "1.5M", 1_500_000),
        ("tokens", "200k", 200_000),
        ("usd", "$10", 10),
        ("usd", "1,250.50 USD", 1250.5),
    ],
)
def test_a_number_is_read_as_people_type_it(field, written, meant):
    assert getattr(forms.read(Resumption, {"budget": {field: written}}).budget, field) == meant


@pytest.mark.parametrize("budget", [{"tokens": "500.000"}, {"usd": "1.000", "tokens": "2k"}, {"usd": "$1.000"}])
def test_a_point_that_may_part_thousands_is_refused(budget):
    with pytest.raises(BadInput, match="may mean"):
        forms.read(Resumption, {"budget": budget})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("localhost:11434/v1", "http://localhost:11434/v1"),
        ("192.168.1.5/hook", "http://192.168.1.5/hook"),
        ("gpu.example.com:8000", "http://gpu.example.com:8000"),
        ("example.com:443/v1", "https://example.com:443/v1"),
        (" hooks.example.com/a:1 ", "https://hooks.example.com/a:1"),
        ("http://example.com", "http://example.com"),
    ],
)
def test_an_address_gets_the_scheme_that_was_meant(written, meant):
    assert forms.address(written) == meant


def test_a_fault_is_worded_for_people_under_the_name_of_its_field(hive, post):
    hive.workers(2)
    start(hive, "decision")
    assert post("runs/R-1/resume/", {"tokens": "1,5", "usd": "0"}).text.splitlines() == [
        "Tokens: write a whole number, such as 20 or 1,000.",
        "USD: must be more than 0.",
    ]
    no_kinds = post("agents/w1/change/", {forms.SHOWN: json.dumps({"kinds": None})})
    assert no_kinds.text.startswith("Kinds: tick at least one.")


@pytest.mark.parametrize(
    "code",
    ["apps/__init__.py", "*/5 * * * *", "2*3*4", "src/*.py or lib/*.js", r"C:\*\_x", "a_b_c", "* * *", "**/*.py"],
)
def test_markdown_eats_no_character_of_code(code):
    assert code in text.markdown(f"Use {code} now")


def test_markdown_still_emphasises_words():
    assert "<em>very</em> <strong>risky</strong>" in text.markdown("It is *very* **risky**.")


def test_a_folded_text_is_marked_and_whole():
    assert "Show all" not in text.folded("Short.\n", 10)
    long = text.folded("<b>" + "x" * 1997, 10)
    assert "&lt;b&gt;xxxxxxx… " in long and "Show all 2,000 characters" in long and "x" * 1997 in long
