"""A human's word stands against a worker's later one until she has seen the difference. The model is a mock."""

import pytest
from django.urls import reverse

from apps.memory import tasks
from tests.memory.test_conflicts import says
from tests.memory.test_consolidation import consolidate
from tests.support.panel import browser_of, words
from tests.support.provider import Failure

HERS, THEIRS = "2 approvals are needed", "0 approvals are needed to merge a pull request"
QUESTION = "How many approvals are needed to merge a pull request?"


@pytest.fixture
def worker(hive):
    return hive.agent("coder")


def catch_up(hive):
    tasks.embed_new()
    tasks.judge_links()
    return hive.get("/conflicts")["items"]


def asked(hive):
    return [item["choices"] for item in hive.get("/inbox")["items"] if item["kind"] == "conflict"]


def page(hive):
    return words(browser_of().get(reverse("conflicts", args=[hive.slug])).text)


def test_hers_stands_first_everywhere_and_she_is_asked_without_a_model(hive, worker):
    hers, theirs = hive.write(HERS), worker.write(THEIRS)
    assert worker.recalled(QUESTION) == [HERS, THEIRS]
    [conflict] = catch_up(hive)
    assert (conflict["found_by"], asked(hive)) == ("rule", [["M-1", "M-2"]])
    assert (worker.recalled(QUESTION), worker.recalled(QUESTION, limit=1)) == ([HERS, THEIRS], [HERS])
    assert worker.post("/ask", question=QUESTION)["citations"][0] == hers["id"]
    for query in ({}, {"q": QUESTION}):
        assert worker.get("/briefing", **query)["entries"] == [hers["id"], theirs["id"]]
    assert hive.agent("other").post("/sessions/prompt", prompt=QUESTION)["entries"][0] == hers["id"]
    assert THEIRS in page(hive) and "The model's reason" not in page(hive)
    hive.post(f"/conflicts/{conflict['id']}/keep", keep="newer")
    assert (hive.contents(kind="fact"), asked(hive)) == ([THEIRS], [])


def test_hers_stands_first_in_a_models_answer_too(hive, worker, provider):
    hers, theirs = hive.write(HERS), worker.write(THEIRS)
    hive.use_model(provider)
    provider.says({"answer": "None.", "citations": ["M-2"]})
    reply = worker.post("/ask", question=QUESTION)
    first, second = reply["answer"].splitlines()
    assert first.startswith(f"This stands until a human changes it: {HERS} (M-1, ") and second == "None."
    assert reply["citations"] == [hers["id"], theirs["id"]]
    assert '"outranked_by": ["M-1"]' in provider.requests[0].text.replace("\\", "")


def test_she_is_not_asked_about_other_things_nor_about_what_came_before_her(hive, worker):
    worker.write("1 approval is needed")
    hive.write(HERS)
    hive.write("The auth service listens on port 7001.")
    for text in ("The wiki service listens on port 7002.", "Approvals are given on the review page.", HERS):
        worker.write(text)
    assert catch_up(hive) == []
    assert worker.recalled("wiki service port")[0] == "The wiki service listens on port 7002."


def test_a_series_of_follow_ups_is_put_to_her_once(hive, worker):
    hive.write("Search outage, day 1: debug logs filled the disk of the primary node, which then refused writes.")
    for day in range(2, 7):
        worker.write(f"Search outage, day {day}: the disk is quiet and calm.")
    assert len(catch_up(hive)) == 1


def test_a_learned_note_is_not_her_word(hive, worker):
    note = hive.write(HERS, key="api/README.md#reviews", session="learn-1")
    worker.write(THEIRS)
    assert (catch_up(hive), worker.recalled("approvals")) == ([], [THEIRS, HERS])
    worker.write("Reviews are optional.", supersedes=[note["id"]])
    assert hive.entry(note)["status"] == "superseded"


@pytest.mark.parametrize(("keep", "left"), [("older", [HERS]), ("newer", ["Lunch."]), ("both", ["Lunch.", HERS])])
def test_a_worker_cannot_supersede_or_retract_hers_and_she_decides(hive, worker, keep, left):
    hers = hive.write(HERS)
    assert worker.attempt(f"/entries/{hers['id']}/retract").status == 403
    batch = [{"kind": "fact", "content": "Lunch.", "supersedes": ["M-1"]}] * 2
    assert "a human's word" in worker.post("/entries/batch", entries=batch)["items"][0]["warnings"][0]
    [conflict] = hive.get("/conflicts")["items"]
    assert (conflict["reason"], worker.recalled("approvals")[0]) == ("coder wrote M-2 to replace M-1.", HERS)
    hive.post(f"/conflicts/{conflict['id']}/keep", keep=keep)
    worker.attempt("/entries/batch", entries=batch)
    assert (hive.contents(kind="fact"), asked(hive)) == (left, [])


@pytest.mark.parametrize(("keep", "left"), [("older", HERS), ("newer", "5")])
def test_writes_under_her_key_wait_in_its_history_and_she_is_asked_once(hive, worker, keep, left):
    hive.write(HERS, key="approvals")
    first = worker.write("3", key="approvals")
    assert (first["status"], "a human's word" in first["warnings"][0]) == ("superseded", True)
    [conflict] = hive.get("/conflicts")["items"]
    worker.post("/entries/batch", entries=[{"kind": "fact", "content": n, "key": "approvals"} for n in "45"])
    assert (hive.contents(key="approvals"), asked(hive)) == ([HERS], [["M-1", "M-4"]])
    assert "Keep both" not in page(hive)
    assert hive.attempt(f"/conflicts/{conflict['id']}/keep", keep="both").refusal() == (409, "one_entry_per_key")
    hive.post(f"/conflicts/{conflict['id']}/keep", keep=keep)
    assert (hive.contents(key="approvals"), worker.recalled(left), asked(hive)) == ([left], [left], [])


@pytest.mark.parametrize("fields", [{}, {"key": "approvals"}, {"supersedes": ["M-1"]}])
def test_other_workers_confirmations_do_not_outrank_her(owner, fields):
    hive = owner.new_hive(policy={"confirmations_required": 1})
    a, b = hive.workers(2)
    hive.write(HERS, key="approvals")
    claim = a.write(THEIRS, **fields)
    assert catch_up(hive) == []
    b.act("confirm", claim)
    assert (len(catch_up(hive)), b.recalled(QUESTION)[0]) == (1, HERS)


def test_a_consolidation_does_not_end_the_question(clock, hive, worker):
    hive.patch(policy={"consolidate_min": 1})
    for author, text in ((hive, HERS), (worker, THEIRS), (worker, "Lunch is at noon.")):
        author.write(text, ttl_seconds=10**6)
    catch_up(hive)
    clock(10**5)
    consolidate(hive)
    assert (hive.contents(status="consolidated"), asked(hive)) == (["Lunch is at noon."], [["M-1", "M-2"]])


def test_a_model_spares_her_the_compatible_and_one_that_fails_hides_nothing(clock, hive, worker, provider):
    hive.use_model(provider)
    provider.answer = says(lambda pair: "compatible")
    hive.write(HERS)
    worker.write("2 approvals are needed from the owners")
    assert catch_up(hive) == []
    assert "has found no entries" in page(hive)
    worker.write("The wiki is cached for 5 minutes.")
    worker.write("The wiki is cached for 9 minutes.")
    tasks.embed_new()
    assert "found no entries" not in page(hive) and "1 pair of similar entries waits for" in page(hive)
    provider.says(Failure(401))
    assert catch_up(hive) == []
    assert "found no entries" not in page(hive) and hive.get()["spent_today"]["failure"] in page(hive)
    worker.write("0 approvals are needed")
    assert [each["older"]["content"] for each in catch_up(hive)] == [HERS]
