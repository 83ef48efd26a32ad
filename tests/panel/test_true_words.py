"""Pages whose words must agree with what happened."""

import re

import pytest

from tests.support.panel import HTMX, browser_of, follow, offered, words
from tests.support.runs import claim, fresh, plan, play, start


@pytest.fixture
def client(hive):
    return browser_of()


@pytest.fixture
def read(hive, client):
    return lambda path="": client.get(f"/h/{hive.slug}/{path}").text


def test_all_of_a_question_a_value_and_the_options_can_be_read_before_acting(hive, read):
    agent, question = hive.agent("a"), "Why? " * 119 + "Last."
    options = [f"Move the billing service to the new cluster in {month}" for month in ("May", "June", "July")]
    agent.write(question, kind="question", to="humans")
    proposal = agent.propose(question, options=options, value="v" * 5000 + "END")
    agent.vote(proposal, options[0])
    inbox = read()
    assert inbox.count(f'<span class="stored">{question}</span>') == 2
    for page in (inbox, read("decisions/D-1/")):
        assert "v" * 5000 + "END" in page
        assert [each.strip() for each in re.findall(r'(?s)class="btn choice"[^>]*>([^<]*)</button>', page)] == options


def test_the_inbox_pages(hive, read):
    asker = hive.agent("a", quota=30)
    for number in range(22):
        asker.write(f"May I do thing {number}?", kind="question", to="humans")
    assert re.findall(r'class="stored">May I do thing (\d+)', read(follow(read(), "2 more"))) == ["20", "21"]


def test_a_chain_of_three_counts_three(hive, read):
    team = hive.workers(2)
    start(hive, review="critic", triage=False)
    chain = plan("One", "Two", "Three")
    for number, subtask in enumerate(chain["subtasks"]):
        subtask["after"] = [number] if number else []
    play(team, {"plan": chain}, until="work:2")
    for path in ("", "runs/", "runs/R-1/"):
        assert "Workers: 1 of 3" in read(path), path


def test_the_days_cap_is_raised_on_the_run_page_and_the_inbox_stays_current(hive, client, read):
    [agent] = hive.workers(1)
    hive.patch(policy={"daily_usd": 1})
    runs = [start(hive, "decision") for _ in range(2)]
    for _ in runs:
        step = claim(agent)
        if step:
            agent.post(f"/steps/{step['id']}/heartbeat", attempt=1, usage={"cost_usd": 0.6})
    paused = next(run for run in runs if fresh(hive, run)["spent_budget"])
    place = f"/h/{hive.slug}/inbox/{paused['id']}/daily-budget/"
    assert place in offered(page := read(f"runs/{paused['id']}/")) and "USD a day" in page
    assert "policy.daily_usd" not in words(page).partition("Plan and progress")[0]
    hive.patch(policy={"daily_usd": 2})
    assert "has room again now" in words(read()) and "spent today" not in words(read()).partition("Activity")[0]
    hive.patch(policy={"daily_usd": 1})
    assert client.post(place, {"daily_usd": "$1,000"}, headers=HTMX).status_code == 204
    assert (fresh(hive, paused)["status"], hive.get()["policy"]["daily_usd"]) == ("running", 1000)


def test_a_council_stopped_after_the_vote_says_so_and_a_note_never_delivered(hive, read):
    team = hive.workers(2)
    run = start(hive, "council", rounds=0)
    play(team)
    hive.vote({"id": fresh(hive, run)["awaited"]}, "approve")
    hive.post("/runs/R-1/notes", text="Too late.")
    hive.post("/runs/R-1/cancel")
    page = words(read("runs/R-1/"))
    assert "Approved 5 to 0" in page and "with no verdict" not in page
    assert "Not delivered" in page and "Queued" not in page


def test_a_late_ballot_is_told_that_it_does_not_count(hive, client):
    team = hive.workers(5)
    proposal = hive.propose()
    for agent in team:
        agent.vote(proposal, "approve")
    answer = client.post(f"/h/{hive.slug}/decisions/D-1/vote/", {"choice": "reject"}, headers=HTMX)
    assert answer.text.startswith("D-1 had closed before your ballot arrived: Approved") and "not count" in answer.text


def test_a_hive_goes_by_its_name_with_the_slug_where_names_repeat(owner, hive, read):
    hive.patch(name="Payments")
    owner.new_hive(slug="copy", name="Payments")
    owner.new_hive(slug="web", name="Shop front")
    assert f"<title>Overview · Payments ({hive.slug}) · Hivecenter" in read()
    assert {"Payments (copy)", "Shop front"} <= set(re.findall(r"<span>([^<]+)</span>", read()))
    assert "Switch to Shop front" in read("palette/?q=web")


def test_the_timeline_filters_by_label_by_pins_and_by_a_removed_agent(hive, read):
    gone = hive.agent("gone")
    first, second = gone.write("First."), gone.write("Second.")
    for verb, entry in (("pin", first), ("unpin", first), ("confirm", second)):
        hive.act(verb, entry)
    hive.delete("/agents/gone")

    def types(query):
        return re.findall(r"<code>([\w.]+) #", read(f"timeline/{query}"))

    assert types("?run=m-2") == ["entry.confirmed", "entry.written"]
    pins = re.search(r'value="([^"]+)">Pins<', read("timeline/"))[1]
    assert types(f"?type={pins}") == ["entry.unpinned", "entry.pinned"]
    assert re.search(r'(?s)label="Removed">\s*<option>gone<', read("timeline/"))
    assert types("?agent=gone") == ["entry.written"] * 2
    assert [event["type"] for event in hive.everything("/timeline", about="Gone")] == ["agent.removed", "agent.joined"]


def test_runs_and_decisions_are_found_by_words_and_status(hive, read):
    hive.workers(2)
    for objective in ("Rotate the signing keys", "Rotate the logs"):
        start(hive, "decision", objective)
        hive.propose(f"{objective}?")
    hive.post("/runs/R-2/cancel")
    assert re.findall(r"Decision (R-\d)", words(read("runs/?q=keys+rotate"))) == ["R-1"]
    assert re.findall(r"Decision (R-\d)", words(read("runs/?q=rotate&status=cancelled"))) == ["R-2"]
    found = words(read("decisions/?q=logs"))
    assert "Rotate the logs?" in found and "signing" not in found


def test_adding_what_memory_holds_already_says_what_became_of_it(hive, client):
    def add():
        return client.post(
            f"/h/{hive.slug}/memory/add/", {"kind": "fact", "content": "The port is 5432."}, headers=HTMX
        )

    assert add()["HX-Redirect"].endswith("entry=M-1")
    assert "M-1 says that already" in add()["Hivecenter-Notice"]
    hive.post("/entries/M-1/retract")
    refused = add()
    assert refused.text.startswith("Nothing was added. owner retracted this as M-1.")
    assert "memory/?entry=M-1" in refused["Hivecenter-Parts"]


def test_an_erasure_and_a_change_of_settings_each_have_their_line(hive, client, read):
    hive.write("The door code is swordfish-4711.")
    hive.write("Nothing to hide.")
    path, form = f"/h/{hive.slug}/memory/erase/", {"text": "swordfish-4711"}
    preview = re.search(r'name="preview" value="(\w+)"', client.post(path, form, headers=HTMX).text)[1]
    client.post(path, form | {"preview": preview}, headers=HTMX)
    assert "erased a text" in read("memory/?entry=M-1") and "erased a text" not in read("memory/?entry=M-2")
    hive.patch(topology="ring", policy={"daily_usd": 5, "ttl_seconds": {"fact": None}, "personas": {"a_b": "Doubt."}})
    line = words(read("timeline/"))
    for part in (
        "Who sees a worker's entries: ring",
        "USD a day: 5",
        "Lifetime, fact: for good",
        "Personas, “a_b”: set",
    ):
        assert part in line


def test_a_token_or_link_is_offered_only_while_it_works(hive, client):
    def offer(path, **form):
        page = client.post(f"/h/{hive.slug}/{path}", form, headers=HTMX).text
        return re.search(r'hx-get="(/shown/[^"]+)"', page)[1]

    first, invitation = offer("agents/add/", name="ada"), offer("settings/invitations/", rank="worker")
    assert client.get(first).status_code == client.get(invitation).status_code == 204
    second = offer("agents/ada/token/")
    assert "no longer works" in client.get(first).text and client.get(second).status_code == 204
    client.post(f"/h/{hive.slug}/agents/ada/remove/", headers=HTMX)
    assert "no longer works" in client.get(second).text


def test_a_model_that_an_archived_hive_chose_leads_to_that_hive(owner, hive, client):
    owner.post("/models", name="kept", provider="openai", model="m")
    hive.patch(policy={"model": "kept"})
    client.post(f"/h/{hive.slug}/settings/archive/", headers=HTMX)
    refused = client.post(f"/h/{hive.slug}/settings/models/kept/remove/", headers=HTMX)
    assert f"unarchive {hive.slug}" in refused.text
    assert f"/h/{hive.slug}/settings/general/" in refused["Hivecenter-Parts"]
