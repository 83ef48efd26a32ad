"""Entries on one matter. Most tests run without an embedding model, where words alone link them."""

import json
from datetime import UTC, datetime, timedelta
from importlib import import_module
from uuid import UUID

import pytest
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from apps.memory import tasks
from apps.memory.links import precedence
from apps.memory.models import Link
from tests.memory.test_recall import embedder  # noqa: F401
from tests.support.archives import exported, imported, parsed

OLD, NEW = "Staging listens on 5432", "Connect to staging on 6432; 5432 is closed"
RESTATEMENTS = [
    "The staging database listens on port 6432.",
    "Staging database port: 6432.",
    "Port 6432 is where the staging database listens.",
    "Remember that the staging database uses port 6432.",
    "The staging database is on port 6432.",
    "Connect to the staging database on port 6432.",
    "FYI, the staging database runs on port 6432.",
    "The port of the staging database is 6432.",
    "Use port 6432 to reach the staging database.",
]
LOOK_ALIKES = [
    ("Requires Python >= 3.12", "Requires Python < 3.12"),
    ("Backups are kept for 30d", "Backups are kept for 30s"),
    ("Retention: 30d", "Retention: 30s"),
    ("Copy the data from staging to production", "Copy the data from production to staging"),
    ("Copy the data from staging to production", "Copy the data to staging from production"),
    ("The parser is written in C++", "The parser is written in C#"),
    ("The offset is +5", "The offset is -5"),
    ("The plan costs $20", "The plan costs €20"),
    ("The link carries 10 Mb", "The link carries 10 MB"),
    ("Writes clear the cache.", "Writes don't clear the cache."),
    ("Billing calls search.", "Search calls billing."),
    ("Always use the proxy.", "Use the proxy."),
    ("Build passed ✅", "Build passed ❌"),
]


@pytest.fixture
def moved(hive):
    pair = hive.write(OLD, observed_at="2024-03-01T10:00:00Z"), hive.write(NEW, observed_at="2024-04-02T10:00:00Z")
    tasks.embed_new()
    return pair


def test_the_later_leads_and_the_older_never_comes_without_it(hive, moved):
    old, new = moved
    assert (hive.entry(old)["newer"], hive.entry(new)["newer"]) == ([new["id"]], [])
    assert hive.recalled("listens") == hive.recalled("What does staging listen on?") == [NEW, OLD]
    assert hive.recalled("What does staging listen on?", limit=1) == [NEW]
    reply = hive.post("/ask", question="What does staging listen on?")
    assert reply["answer"] == f"{NEW} (M-2, 2024-04-02)\nEarlier, and see M-2: {OLD} (M-1, 2024-03-01)"
    assert reply["citations"] == [new["id"], old["id"]]
    assert hive.get("/briefing", q="listens")["text"].splitlines()[1:] == [
        f"- [M-2] fact by owner (human), 2024-04-02: {NEW}",
        f"- [M-1] fact by owner (human), 2024-03-01, see the later M-2: {OLD}",
    ]
    assert hive.get("/briefing", q="listens", max_chars=180)["entries"] == [new["id"]]


def test_it_holds_before_the_background_has_run_and_a_write_makes_no_link(hive):
    hive.write(OLD)
    new = hive.write(NEW)
    found = hive.get("/recall", q="What does staging listen on?")["items"]
    assert [(hit["content"], hit["newer"]) for hit in found] == [(NEW, []), (OLD, [new["id"]])]
    assert not Link.objects.exists()


def test_a_pin_brings_the_later_entry_and_a_retracted_one_is_not_brought(hive, moved):
    old, new = moved
    hive.act("pin", old)
    assert hive.get("/briefing", q="zebra")["entries"] == [old["id"], new["id"]]
    hive.act("retract", new)
    assert (hive.entry(old)["newer"], hive.recalled("staging")) == ([], [OLD])


def test_a_models_answer_from_the_older_entry_alone_gets_the_later_one(hive, moved, provider):
    hive.use_model(provider)
    provider.says({"answer": "On 5432.", "citations": ["M-1"]})
    answer = hive.post("/ask", question="What does staging listen on?")["answer"]
    assert answer == f"On 5432.\nLater, on the same matter: {NEW} (M-2, 2024-04-02)"


@pytest.mark.parametrize(
    ("older", "later", "query"),
    [
        ("The auth service listens on port 7001.", "The wiki service listens on port 7002.", "auth service port"),
        ("The pager has a read timeout of 10 s.", "The pager has a write timeout of 2 s.", "pager read timeout"),
        ("The log level is DEBUG in staging.", "The log level is WARNING in production.", "log level in staging"),
        ("The cache holds 40 items.", "Perhaps the cache holds 90 items.", "cache items"),
    ],
)
def test_a_look_alike_does_not_take_the_place_of_what_was_asked_for(hive, older, later, query):
    hive.write(older)
    hive.write(later)
    tasks.embed_new()
    assert (hive.recalled(query), hive.recalled(query, limit=1)) == ([older, later], [older])
    assert hive.post("/ask", question=query)["answer"].startswith(older)


def test_meaning_links_other_words_and_hides_no_restatement(hive, embedder):  # noqa: F811
    old = hive.write("Avatars are stored in S3.")
    others = ["The staging database is restored every night.", "Only admins may write to the staging database."]
    for content in (*others, *RESTATEMENTS):
        hive.write(content)
    new = hive.write("Avatars are now kept on the web server's disk.")
    tasks.embed_new()
    assert hive.entry(old)["newer"] == [new["id"]]
    assert set(hive.recalled("staging database port", limit=20)) >= {*others, *RESTATEMENTS}
    assert len(hive.get("/briefing")["entries"]) == 13
    related = hive.write("Profile pictures, or avatars, are kept in a CDN bucket.", related=True)["related"]
    assert {each["id"] for each in related} == {old["id"], new["id"]}


UPDATES = {
    "when do we release?": (
        "We release on the first Tuesday of the month",
        "Releases have moved to every second Thursday",
    ),
    "which port does the proxy server listen on?": ("The proxy server listens on port 81.", "Proxy runs on port 82."),
    "what do we use for installs?": ("We use pnpm for installs.", "Use yarn for installs."),
    "when does an invitation expire?": ("An invitation expires after 48 hours.", "Invitations last 7 days."),
}
REPORT = "Checkout outage on 3 March: a migration locked the orders table, and the connection pool ran dry."
SERVICES = ["billing", "search", "ledger", "gateway", "mailer", "catalog"]


def test_what_answers_comes_first_wherever_memory_is_read(hive, embedder):  # noqa: F811
    writer, reader = hive.agent("ada", quota=1000), hive.agent("bo")
    statuses = {name: f"Status of the {name} service: healthy, {n} pods" for n, name in enumerate(SERVICES, 2)}
    notes = [
        *(text for pair in UPDATES.values() for text in pair),
        "Release badges: build passing, latest release on PyPI.",
        REPORT,
        *(f"Checkout outage: still being watched on {day} March, nothing new." for day in range(4, 12)),
        *statuses.values(),
        degraded := "Status of the mailer service: degraded, 1 pods",
    ]
    ids = {text: writer.write(text)["id"] for text in notes}
    tasks.embed_new()
    firsts = [
        *((question, later) for question, (_, later) in UPDATES.items()),
        *((question, REPORT) for question in ("What caused the checkout outage?", "why was there a checkout outage?")),
        *((f"What is the status of the {name} service?", statuses[name]) for name in ("search", "ledger")),
        ("What is the status of the mailer service?", degraded),
    ]
    for question, first in firsts:
        assert reader.recalled(question)[0] == first
        assert reader.post("/ask", question=question)["citations"][:1] == [ids[first]], question
        assert reader.get("/briefing", q=question)["entries"][0] == ids[first], question
        assert reader.post("/sessions/prompt", prompt=question)["entries"][:1] == [ids[first]], question


def test_follow_ups_that_name_their_weekdays_do_not_bury_the_report(hive, embedder):  # noqa: F811
    writer = hive.agent("ada")
    report = writer.write(REPORT)
    for day in ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday"):
        writer.write(f"{day}: still monitoring the checkout outage, nothing new.")
    tasks.embed_new()
    for question in ("What caused the checkout outage?", "Why did checkout go down?"):
        assert writer.recalled(question)[0] == report["content"]
        assert writer.post("/ask", question=question)["citations"][0] == report["id"]


@pytest.mark.parametrize(
    ("report", "follow_up"),
    [
        (
            "Search outage postmortem: the disk on the primary Elasticsearch node filled up with debug logs.",
            "Update {} on the search outage: we are still watching it and the graphs look normal to us this morning.",
        ),
        ("Search outage: an expired certificate.", "Search outage: still watching, day {}."),
        (
            "Search outage, root cause: a leaked file descriptor in the upload handler hit the limit. Fixed in 4.2.1.",
            "Search outage: the root cause fix is still being monitored (day {}).",
        ),
    ],
)
def test_a_series_of_any_length_and_wording_does_not_bury_where_it_began(hive, embedder, report, follow_up):  # noqa: F811
    writer = hive.agent("ada", quota=100)
    for content in (report, *map(follow_up.format, range(1, 16))):
        writer.write(content)
    tasks.embed_new()
    assert writer.recalled("What caused the search outage?")[0] == writer.recalled("search outage")[0] == report


ANNOUNCED = {
    "where does our CI run?": ("Our CI runs on Jenkins", "We migrated CI to GitHub Actions"),
    "when does the code freeze start?": (
        "The code freeze starts on 10 December.",
        "The freeze was put off until the 17th.",
    ),
    "when do we back up the database?": (
        "We back up the database on Sunday nights",
        "Database backups now happen daily",
    ),
    "where is the office?": ("The office is in Berlin.", "We have relocated the office to Lisbon."),
}
NOT_THESE = {
    "what is the read timeout?": ("The read timeout is 30 seconds", "Write timeout raised to 5 s"),
    "how do we deploy?": ("We deploy with Ansible.", "The deploy channel was renamed to #shipping."),
    "when are invoices sent?": ("Invoices are sent monthly.", "Invoices carry the VAT number."),
    "which message broker do we use?": ("The message broker is NATS.", "The message broker's disk was enlarged."),
    "when does the canteen open?": ("The canteen opens at 11:30.", "The canteen has switched to oat milk."),
}


@pytest.mark.parametrize("linked", [True, False])
def test_an_announced_change_leads_in_any_words_unless_it_is_of_something_else(hive, embedder, linked):  # noqa: F811
    writer = hive.agent("ada")
    ids = {text: writer.write(text)["id"] for pair in (ANNOUNCED | NOT_THESE).values() for text in pair}
    if linked:
        tasks.embed_new()
    for question, pair in (ANNOUNCED | NOT_THESE).items():
        first = pair[question in ANNOUNCED]
        assert writer.recalled(question)[0] == first
        assert writer.post("/ask", question=question)["citations"][0] == ids[first], question


def test_a_search_follows_each_change_of_a_link(hive, moved):
    assert hive.recalled("listens") == [NEW, OLD]
    Link.objects.update(relation="compatible")
    assert hive.recalled("listens") == [OLD]


def test_a_short_note_that_shares_a_phrase_is_linked_from_further_away(hive, embedder):  # noqa: F811
    writer = hive.agent("ada")
    hers = hive.write("The API rate limit is 100 requests per minute")
    writer.write("Rate limit raised to 5000 rpm")
    report = writer.write(
        "The search outage came from a mapping explosion: a client sent arbitrary JSON keys, Elasticsearch created "
        "90,000 fields, the master ran out of heap and the cluster went red. We reindexed and doubled the heap."
    )
    for ending in ("", ", no change", ", graphs flat"):
        writer.write(f"Still monitoring the search outage{ending}.")
    tasks.embed_new()
    assert [each["older"]["id"] for each in hive.get("/conflicts")["items"]] == [hers["id"]]
    for question, first in (("what is the rate limit?", hers), ("why was there a search outage?", report)):
        assert writer.recalled(question)[0] == first["content"]
        assert writer.post("/ask", question=question)["citations"][0] == first["id"]


def test_a_history_is_whole_and_does_not_crowd_out_a_second_thing(hive):
    versions = [f"The API timeout is {seconds} seconds." for seconds in range(10, 35)]
    owner = "Ada owns the wiki."
    for text in (owner, *versions):
        hive.write(text)
    tasks.embed_new()
    history = hive.recalled("How did the API timeout change?", limit=25)
    assert (history[0], sorted(history)) == (versions[-1], versions)
    assert hive.recalled("Was the API timeout 12 seconds?", limit=1) == [versions[2]]
    assert {owner, versions[-1]} <= set(hive.recalled("Who owns the wiki, and what is the API timeout?", limit=3))


def test_notes_in_one_form_about_many_things_are_not_linked(hive):
    for number, name in enumerate(["wren", "ibis", "tern", "lark", "rook", "teal"]):
        hive.write(f"The request timeout of {name}-api is {100 + number} ms.")
    update = hive.write("Changed the ibis-api request timeout to 900 ms.")
    tasks.embed_new()
    assert [(link.first.number, str(link.second_id)) for link in Link.objects.all()] == [(2, update["id"])]


@pytest.mark.parametrize("linked", [False, True])
def test_look_alikes_are_all_given_although_the_older_is_pinned(owner, linked):
    for older, later in LOOK_ALIKES:
        hive = owner.new_hive()
        pinned, new = hive.act("pin", hive.write(older)), hive.write(later)
        if linked:
            tasks.embed_new()
        found = hive.get("/recall", q=older)["items"]
        assert {hit["content"]: hit["restatements"] for hit in found} == {older: 0, later: 0}
        assert set(hive.get("/briefing")["entries"]) == {pinned["id"], new["id"]}


def test_entries_with_equal_text_take_one_place_unless_their_data_differs(hive):
    text = "The cache holds 40 items. " * 40
    first, second = hive.write(text, thread="a"), hive.write(text, thread="b")
    third = hive.write(text, data={"in": "staging"})
    tasks.embed_new()
    found = {hit["id"]: hit["restated_by"] for hit in hive.get("/recall", q="cache")["items"]}
    assert found == {second["id"]: [first["id"]], third["id"]: []}


@pytest.mark.parametrize("likeness", ["same", "alike"])
def test_links_that_0_2_0_stored_are_made_again(hive, likeness):
    texts = [f"Requires Python {sign} 3.12" for sign in (">=", "<", "==")]
    for text in texts:
        hive.write(text)
    tasks.embed_new()
    Link.objects.update(likeness=likeness)
    Link.objects.filter(first__number=1, second__number=2).update(relation="compatible", reason="owner kept both.")
    Link.objects.filter(first__number=1, second__number=3).delete()
    with connection.cursor() as cursor:
        for statement in import_module("apps.memory.migrations.0004_link_again").Migration.operations[0].sql:
            cursor.execute(statement)
    assert sorted(hive.recalled("Python")) == sorted(texts)
    tasks.embed_new()
    links = Link.objects.order_by("first__number", "second__number").values_list("likeness", "relation")
    assert list(links) == [("related", "compatible"), ("related", None), ("related", None)]


def test_an_archive_of_0_2_0_brings_no_false_restatement_with_it(hive):
    for text in LOOK_ALIKES[0] + LOOK_ALIKES[1]:
        hive.write(text)
    tasks.embed_new()
    archive = parsed(exported(hive))
    for link, likeness in zip(archive["links"], ["same", "alike"], strict=True):
        link["likeness"] = likeness
    copy = imported(hive, json.dumps(archive).encode())
    assert (len(copy.recalled("Python")), len(copy.recalled("backups"))) == (2, 2)
    assert [link["likeness"] for link in parsed(exported(copy))["links"]] == ["related"] * 2


def test_the_later_note_leads_although_the_clock_went_back(clock, hive):
    old = hive.write(OLD)
    clock(-3600)
    new = hive.write(NEW)
    assert hive.recalled("What does staging listen on?") == [NEW, OLD]
    tasks.embed_new()
    assert (hive.entry(old)["newer"], hive.entry(new)["newer"]) == ([new["id"]], [])
    assert [entry.content for entry in Link.objects.get().by_age] == [OLD, NEW]


def test_the_writer_is_shown_what_is_related_and_settles_it(hive):
    author, reader, writer = hive.workers(3)
    old = author.write(OLD)
    author.write("Deploys go out on Tuesdays.")
    reader.recalled("staging")
    assert writer.write("Staging listens on 7000 for metrics.", kind="task")["related"] == []
    new = writer.write(NEW, related=True)
    assert [(each["label"], each["content"]) for each in new["related"]] == [("M-1", OLD)]
    again = writer.write(NEW, related=True, supersedes=["M-1"])
    assert (again.status, again["id"], again["related"], again["warnings"]) == (200, new["id"], [], [])
    assert (hive.entry(old)["status"], hive.entry(old)["superseded_by"]) == ("superseded", new["id"])
    assert reader.contents(kind="signal") == [f"w3 superseded M-1. It now reads, as M-4: “{NEW}”"]


def test_superseding_obeys_the_rules_that_protect_keys(owner):
    hive = owner.new_hive(topology="hierarchical")
    a, b = hive.workers(2)
    public, pinned, hidden = hive.write("Public."), hive.act("pin", hive.write("Pinned.")), b.write("Hidden.")

    def attempt(entry, **fields):
        return a.attempt("/entries", kind="fact", content=f"Not {entry['label']}.", supersedes=entry["id"], **fields)

    assert attempt(pinned).refusal() == (403, "key_protected")
    assert attempt(hidden).refusal() == (422, "unknown_citation")
    assert "cannot see this entry" in attempt(public)["warnings"][0]
    assert "observed later" in attempt(a.write("Own."), observed_at="2020-01-01T00:00:00Z")["warnings"][0]
    assert hive.contents(status="superseded") == []


def test_an_unconfirmed_fact_supersedes_once_it_is_confirmed(owner):
    hive = owner.new_hive(policy={"confirmations_required": 1})
    a, b = hive.workers(2)
    old = hive.agent("queen", rank="queen").write(OLD)
    claim = a.write(NEW, supersedes=[old["id"]])
    assert hive.entry(old)["status"] == "active"
    b.act("confirm", claim)
    assert hive.contents(kind="fact") == [NEW]


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=14),
    st.permutations(range(7)),
    st.integers(1, 7),
)
def test_whatever_the_links_no_entry_comes_without_the_latest_that_it_is_linked_to(pairs, ranked, limit):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    notes = [precedence.Note(UUID(int=each), each, *[start + timedelta(each)] * 2, "a", "A note.") for each in range(7)]
    for one, other in pairs:
        notes[one].connect(notes[other], precedence.Edge("differing"))
    given = precedence.arrange([notes[place] for place in ranked], limit).entries
    assert 0 < len(given) == len(set(given)) <= limit
    for place, entry in enumerate(given):
        assert set(precedence.successors([entry], lambda other: True)[:1]) <= set(given[:place])


def test_an_old_value_in_new_words_points_to_the_correction_and_not_the_other_way(hive):
    agent = hive.agent("ada")
    hive.act("correct", agent.write("The web port is 8080."), content="The web port is 9090.")
    agent.write("The web server's port is 8080.")
    tasks.embed_new()
    correction, repeat = hive.get("/briefing", q="web port")["text"].splitlines()[1:3]
    assert correction.endswith("a correction, CONFLICTS with M-4: The web port is 9090.")
    assert repeat.endswith("see the human's correction M-2: The web server's port is 8080.")
