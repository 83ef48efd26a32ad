"""The agents are scripted, and the key is made up."""

import re
import subprocess

import pytest
from django.db import connection

from apps.erasing.copies import Copies, without
from apps.memory import tasks
from hivecenter.local.packages import programs
from tests.memory.test_consolidation import consolidate
from tests.memory.test_credentials import KEYS, RANDOM, STRIPE
from tests.support.receiver import Receiver
from tests.support.runs import ballot, diff_of, finding, play, start

NOTE = f'We decided that "billing"\nuses the key {STRIPE} in Zürich.'


def dump():
    database = connection.settings_dict
    where = [f"--host={database['HOST']}", f"--username={database['USER']}", database["NAME"]]
    return subprocess.check_output([programs(print) / "pg_dump", *where], text=True).lower()


def tables_holding(text):
    return {part.split()[0] for part in dump().split("\ncopy public.")[1:] if text.lower() in part}


def spread(hive, receiver):
    """The policy allows secrets, so that nothing is masked on the way."""
    hive.patch(policy={"secrets": "allow", "consolidate_min": 1, "stale_after_seconds": 0})
    hive.post("/webhooks", url=receiver.url)
    team = a, b, c, _ = hive.workers(4, quota=100)
    body = {"kind": "fact", "key": "billing", "content": NOTE, "data": {STRIPE: [STRIPE]}, "tags": [STRIPE]}
    first = a.send("POST", "/entries", body, {"Idempotency-Key": "k"})
    b.recalled("billing")
    b.act("dispute", first, reason=f"{STRIPE} is no longer valid.")
    latest = hive.act("correct", first, content=f"PINNED: {NOTE}")
    b.write(NOTE, kind="context", key=STRIPE, thread=STRIPE, session=STRIPE)
    for dry_run in (True, False):
        consolidate(hive, dry_run=dry_run)
    hive.act("answer", c.write(f"Is {STRIPE} ours?", kind="question", to="humans"), content=f"{STRIPE} is.")
    hive.post(f"/permissions/{a.post('/permissions', action=f'curl -u {STRIPE}')['id']}/approve", reason=STRIPE)
    proposal = hive.propose(
        f"Rotate {STRIPE}?", options=[f"rotate {STRIPE}", "leave"], value={"key": STRIPE}, strategy="quorum"
    )
    for voter in team:
        voter.try_vote(proposal, f"rotate {STRIPE}", rationale=f"{STRIPE} leaked.")
    run = start(hive, objective=f"Use {STRIPE} for billing")
    hive.post(f"/runs/{run['id']}/notes", text=f"Mind {STRIPE}.")
    answers = {
        "work": {"result": f"It uses {STRIPE}.", "diff": diff_of("app.py", f"KEY = '{STRIPE}'")},
        "review": {"findings": [finding("safety", f"{STRIPE} is in the code.", severity="violation")]},
        "ballot": ballot("approve", f"{STRIPE} is fine."),
    }
    play(team, answers)
    tasks.embed_new()
    return latest, run


@pytest.mark.parametrize("how", ["text", "entry"])
def test_a_secret_that_has_spread_is_nowhere_in_a_dump_once_it_is_erased(hive, how):
    with Receiver() as receiver:
        latest, run = spread(hive, receiver)
    assert tables_holding(RANDOM[:8]) >= {
        *("memory_entry", "memory_consolidation", "hives_event"),
        *("hives_receipt", "decisions_proposal", "decisions_vote", "runs_run", "runs_step", "runs_note"),
        *("permissions_permissionrequest", "webhooks_delivery"),
    }
    report = hive.post("/erase", text=STRIPE) if how == "text" else hive.delete(f"/entries/{latest['id']}")
    assert re.findall(f".{{0,80}}{RANDOM[:8].lower()}.{{0,40}}", dump()) == []
    assert "Checkpoints, exports and backups" in report["beyond_reach"][0]
    [record] = hive.events("memory.erased")
    assert (record["actor"], record["data"]["places"]) == ("owner", sum(report["places"].values()))
    assert hive.get(f"/runs/{run['id']}")["objective"] == "Use [erased] for billing"
    assert hive.everything("/proposals")[-1]["winner"] == "rotate [erased]"


@pytest.mark.parametrize("content", ["Ada's home address is 12 Harbour Lane, Porto. " * 9, "Harbour"])
def test_an_erased_entry_is_gone_with_its_excerpts_and_its_readers_hear(hive, owner, content):
    author, reader = hive.workers(2)
    body = {"kind": "context", "content": content, "data": {"pin": 987654321}}
    entry = author.send("POST", "/entries", body, {"Idempotency-Key": "k"})
    reader.entry(entry)
    tasks.embed_new()
    assert hive.delete(f"/entries/{entry['label']}")["entries"][0] == "M-1"
    assert tables_holding("harbour") == tables_holding("987654321") == set()
    assert (hive.send("GET", f"/entries/{entry['id']}").status, hive.contents(kind="context", status="all")) == (
        404,
        [],
    )
    assert reader.contents()[0].startswith("owner retracted M-1. Do not rely on it:")
    assert author.send("POST", "/entries", body, {"Idempotency-Key": "k"})["content"] == "[erased]"


def test_only_the_credential_can_be_erased_and_only_in_this_hive(hive, owner):
    other, private_key = owner.new_hive(), KEYS[-1]
    entry, elsewhere = (each.write(f"Deploys sign with {private_key} on Fridays.") for each in (hive, other))
    hive.write("A patch:\n" + "".join(f"+{line}\n" for line in private_key.splitlines()), kind="task")
    assert hive.act("erase-secret", entry)["entries"] == ["M-1", "M-2"]
    assert (hive.recalled("deploys"), hive.entry(entry)["secret"]) == (["Deploys sign with [erased] on Fridays."], None)
    assert RANDOM[:64] not in str(hive.entry({"id": "M-2"})) and private_key in other.entry(elsewhere)["content"]
    assert hive.attempt(f"/entries/{entry['id']}/erase-secret").refusal() == (409, "no_secret")


@pytest.mark.parametrize("text", ["abc", "retracted", "2026-01-31", "123e4567-e89b-12d3-a456-426614174000"])
def test_what_the_server_needs_is_not_erased(hive, text):
    assert hive.attempt("/erase", text=text).refusal() == (422, "too_common")


def test_a_text_that_is_nowhere_is_reported_so(hive):
    hive.write("100% of _rows_ passed.")
    report = hive.post("/erase", text="1%f _r_w")
    assert (report["places"], "found nowhere" in report["warnings"][0]) == ({}, True)


def test_a_copy_that_was_cut_short_goes_and_a_text_that_only_starts_alike_stays():
    copies = Copies(["The staging password is swordfish"])
    text = "M-1: The staging password is swo… The staging password rotates."
    assert without(text, copies.spans(text)) == "M-1: [erased]… The staging password rotates."
