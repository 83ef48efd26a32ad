"""A step's log on the server: stored once, bounded, masked, erased, archived, and for humans only."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import transaction

from apps.hives.models import Hive
from apps.runs.models import LogEntry
from hivecenter.step_log import HEAD_SIZE, LATE_SECONDS, TAIL_SIZE
from tests.memory.test_credentials import STRIPE
from tests.support.archives import exported, imported, with_new_token
from tests.support.panel import browser_of
from tests.support.runs import FAIL, claim, report, start, transcript


@pytest.fixture
def step(hive):
    worker, *others = hive.workers(4)
    start(hive)
    step = claim(worker)
    step.by, step.others = worker, others
    return step


def send(step, *texts, first=1, attempt=1, by=None):
    items = [{"serial": serial, "kind": "output", "text": text} for serial, text in enumerate(texts, first)]
    return (by or step.by).attempt(f"/steps/{step['id']}/log", attempt=attempt, items=items)


def texts(hive, step):
    return [entry["text"] for entry in hive.everything(f"/steps/{step['id']}/log")]


def test_a_batch_is_stored_once_and_every_attempt_is_kept(hive, step, clock):
    for _ in range(2):
        send(step, "one", "two")
    send(step, "two", "three", first=2)
    report(step.by, step, FAIL)
    send(step, "its last words", first=6)
    send(step, "again", attempt=2, by=next(filter(claim, step.others)))
    gap = "2 entries are left out here, as the log is too long."
    assert texts(hive, step) == ["one", "two", "three", gap, "its last words", "again"]
    page = hive.get(f"/steps/{step['id']}/log", cursor=3, limit=1)
    assert ([entry["kind"] for entry in page["items"]], page["next"]) == (["omitted"], "5")
    assert send(step, "early", attempt=3).refusal() == (403, "not_your_step")
    clock(LATE_SECONDS + 1)
    assert send(step, "late", first=7).refusal() == (409, "stale_attempt")


def test_a_long_log_keeps_its_start_and_its_end(hive, step):
    for first in range(1, 201, 50):
        send(step, *(f"{serial} ".ljust(7900, ".") for serial in range(first, first + 50)), first=first)
    shown = texts(hive, step)
    (gap,) = [text for text in shown if "left out" in text]
    kept = [int(text.split()[0]) for text in shown if text != gap]
    assert kept == [*range(1, HEAD_SIZE // 8000 + 1), *range(201 - TAIL_SIZE // 8000, 201)]
    assert (gap.split()[0], shown.index(gap)) == (str(200 - len(kept)), HEAD_SIZE // 8000)
    page = browser_of().get(f"/h/{hive.slug}/steps/{step['id']}/log/", {"before": kept[-1]}).text
    assert gap in page and ">199 " in page and ">200 " not in page


def test_it_is_written_while_the_hive_is_locked_and_reaches_no_agent(hive, step):
    queen, last = hive.agent("boss", rank="admin"), hive.get()["last_seq"]
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        Hive.objects.select_for_update().get(slug=hive.slug)
        assert pool.submit(send, step, "the canary sings").result(30).status == 204
    assert hive.get()["last_seq"] == last
    for agent in (queen, step.by):
        assert agent.send("GET", f"/steps/{step['id']}/log").refusal() == (403, "humans_only")
        seen = [agent.get(f"/steps/{step['id']}"), agent.get("/runs/R-1"), transcript(agent, {"id": "R-1"})]
        assert "canary" not in json.dumps([seen, agent.events(), agent.recalled("sings")])
    assert texts(hive.human("ann", "observer"), step) == ["the canary sings"]


def test_its_text_is_masked_stays_text_and_can_be_erased(hive, step):
    send(step, f"{STRIPE[:12]}\x1b[31m{STRIPE[12:]}\x1b[0m", "<script>\x1b]0;x\x07\u202e", "Mrs Quill owes us")
    hive.post("/erase", text="Mrs Quill")
    assert texts(hive, step) == ["[withheld: Stripe Access Key]", "<script>]0;x", "[erased] owes us"]
    assert "&lt;script&gt;" in browser_of().get(f"/h/{hive.slug}/steps/{step['id']}/log/").text


def test_it_goes_with_its_hive_and_grows_on_in_a_copy(hive, step):
    send(step, "before")
    copy = imported(hive, exported(hive))
    assert hive.outside().send("DELETE", f"/hives/{hive.slug}?confirm={hive.slug}").status == 200
    assert LogEntry.objects.count() == 1
    copy.post("/resume")
    again = claim(twin := with_new_token(copy, step.by.name))
    send(again, "after", attempt=again["attempt"], by=twin)
    assert texts(copy, again) == ["before", "after"]


def stream(step, *entries):
    """Each entry is sent in a batch of its own, as a kind and a text."""
    for serial, (kind, text) in enumerate(entries, LogEntry.objects.count() + 1):
        step.by.attempt(f"/steps/{step['id']}/log", attempt=1, items=[{"serial": serial, "kind": kind, "text": text}])


def test_a_text_that_was_streamed_into_several_entries_is_erased(hive, step):
    said = ["Write to Mrs", "Quill,\n  12 Lark ", "Ro", "Other output", "w\nYork today. Mrs Quill paid"]
    printed = ["Mrs Quill,", "Another command's line", "12 Lark Row\nYork", "Mrs Quill,", "13 Lark Row"]
    cut = "Mrs Quill,\n  12 L\n[… 9 characters left out …]\n2 Lark Row\nYork."
    kinds = ["message"] * 3 + ["output", "message"] + ["output"] * 6
    stream(step, *zip(kinds, [*said, *printed, cut], strict=True))
    plan = hive.post("/erase", text=(address := "Mrs Quill,\n  12 Lark Row\nYork"), dry_run=True)
    assert hive.post("/erase", text=address, preview=plan["preview"])["places"] == {"runs.LogEntry": 7}
    assert texts(hive, step) == [
        *("Write to [erased]", "[erased] ", "[erased]", "Other output", "[erased] today. Mrs Quill paid"),
        *("[erased]", "Another command's line", "[erased]", "Mrs Quill,", "13 Lark Row"),
        "[erased]\n[… 9 characters left out …]\n[erased].",
    ]


def test_an_entrys_words_in_pieces_are_alike_until_they_are_erased_everywhere(hive, step):
    hive.post("/entries", kind="fact", content="The vault is\nbehind the clock")
    stream(step, ("thought", "The vault is"), ("thought", "behind the clock"))
    assert len(hive.send("DELETE", "/entries/M-1?dry_run=true")["alike"]) == 2
    hive.send("DELETE", "/entries/M-1?everywhere=true")
    assert texts(hive, step) == ["[erased]", "[erased]"]


@pytest.mark.parametrize(("kind", "between"), [("output", []), ("message", [("command", "ls")])])
def test_no_part_stays_of_a_credential_that_arrives_in_pieces(hive, step, kind, between):
    long = "word " * 1000
    stream(step, (kind, long + STRIPE[:6]), *between, (kind, STRIPE[6:14]), (kind, f"{STRIPE[14:]} {long}"))
    kept = [text for text in texts(hive, step) if text != "ls"]
    assert kept == [f"{long}[withheld: Stripe Access Key]", "…", f"… {long}"]
