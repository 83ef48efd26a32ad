"""Archives as tests make, send and compare them. The agents here are scripted."""

import gzip
import json
import re
from itertools import count
from types import SimpleNamespace
from urllib.parse import urlencode

from django.apps import apps

from apps.memory import tasks
from hivecenter.demo import OBJECTIVE, OUTPUTS
from tests.support.api import Caller

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NOON = "2026-03-01T12:00:00Z"
_copies = count(1)


def fetch(hive, path):
    reply = hive.transport.send("GET", hive.prefix + path, None, {"Authorization": f"Bearer {hive.token}"})
    body = reply.content
    assert reply.status_code == 200, body
    return body


def exported(hive, format="hivecenter"):
    return fetch(hive, f"/export?format={format}")


def parsed(file):
    return json.loads(gzip.decompress(file) if file.startswith(b"\x1f\x8b") else file)


def attempt_import(caller, file, headers=None, **query):
    body = file if isinstance(file, bytes) else json.dumps(file).encode()
    query = {"slug": f"copy-{next(_copies)}"} | query
    return caller.outside().send("POST", f"/imports?{urlencode(query)}", body, headers)


def imported(owner, file, **query):
    """The owner in the new hive, with the import's reply as `report`."""
    report = attempt_import(owner, file, **query)
    assert report.status == 201, report
    hive = Caller(owner.transport, owner.token, report["slug"])
    hive.report = report
    return hive


def with_new_token(hive, name):
    return Caller(hive.transport, hive.post(f"/agents/{name}/token")["token"], hive.slug, name)


def row_counts():
    return {model._meta.label: model.objects.count() for model in apps.get_models()}


def smallest():
    """Version 1 with only the columns that it requires. Every later version must still read this."""
    entry = {"id": "7d0c2c1e-0000-4000-8000-000000000001", "number": 1, "kind": "fact", "audience": ["all"]}
    times = {"observed_at": NOON, "created_at": NOON, "renewed_at": NOON}
    return {
        "format": "hivecenter",
        "version": 1,
        "hive": {"slug": "small", "name": "Small"},
        "agents": [{"id": 7, "name": "ops"}],
        "entries": [entry | times | {"content": "The Zürich port is 6432.", "author": 7, "author_name": "ops"}],
    }


def do_steps(agents, rounds=20):
    for _ in range(rounds):
        held = [(agent, step) for agent in agents if (step := agent.post("/steps/claim"))]
        for agent, step in held:
            agent.post(f"/steps/{step['id']}/complete", attempt=step["attempt"], output=OUTPUTS[step["key"]])
        if not held:
            return


def busy_hive(owner):
    """Something in every table: private and shared memory, votes, and runs: blocked, waiting, under way."""
    hive = owner.new_hive(topology="hierarchical-mesh", policy={"stale_after_seconds": 0, "max_pinned": 7})
    a, b = hive.agent("a", group="red", quota=30), hive.agent("b", group="red", role="coder")
    c, d = hive.agent("c"), hive.agent("d")
    hive.agent("gone").write("I was here.", confidence=1)
    hive.delete("/agents/gone")

    c.write("Only c knows the port is 5432.", key="port")
    private = c.write("Only c knows the port is 6432.", key="port", data={"n": [1, 2.5, 10**30, None], "é": "☃"})
    shared = a.write("The red group deploys on Fridays.", tags=["deploys"], thread="release")
    b.act("confirm", shared)
    b.write("PINNED: Never force-push.", "decision", cites=[shared["id"]])
    hive.act("retract", d.write("The cache is safe to drop.", confidence=1), reason="It is not.")
    question = d.write("Which region?", "question", to=["humans"])
    hive.act("answer", question, content="Zürich.")
    for number in range(5):
        c.write(f"Note {number} on refunds.", "context", tags=["refunds"])
    for dry_run in (True, False):
        tasks.consolidate(hive.post("/consolidations", dry_run=dry_run)["id"])
    b.get("/briefing")

    decided = hive.propose("Ship it?", value={"tag": "v1"}, strategy="quorum", cites=[shared["id"]])
    for voter, choice in ((a, "approve"), (b, "reject"), (c, "approve"), (d, "approve")):
        voter.vote(decided, choice, rationale=f"{voter.name} says so.")
    sealed = hive.propose("Roll back?", sealed=True, supersedes=decided["id"])
    a.vote(sealed, "approve")

    hive.post(f"/permissions/{a.post('/permissions', action='Delete the cache')['id']}/approve", reason="Go on.")
    b.post("/permissions", action="Push to main")
    hive.post("/backlog", objective="Retry refunds")
    hive.post("/backlog", objective="Document the retries", after=["T-1"])
    hive.post("/schedules", cron="@yearly", item={"objective": "Renew the certificate"})
    hive.post("/runs", flow="queen", objective=OBJECTIVE, attachments=[{"name": "spec.md", "text": "Back off."}])
    do_steps([a, b, c, d])
    hive.post("/runs", flow="decision", objective="Hire a second queen?")
    for voter, choice in ((a, "approve"), (b, "reject"), (c, "approve"), (d, "reject")):
        ballot = voter.post("/steps/claim")
        voter.post(f"/steps/{ballot['id']}/complete", attempt=1, output={"choice": choice, "rationale": "A hunch."})
    hive.post("/runs", flow="queen", objective="Pick a region")
    asking = a.post("/steps/claim")
    a.post(f"/steps/{asking['id']}/log", attempt=1, items=[{"serial": 1, "kind": "command", "text": "ls regions"}])
    a.post(f"/steps/{asking['id']}/ask", attempt=1, question="Which one?", options=["Zürich", "Oslo"])
    unfinished = hive.post("/runs", flow="queen", objective=OBJECTIVE, agents=["a", "b", "c", "d"])
    hive.post(f"/runs/{unfinished['id']}/notes", text="Mind the idempotency key.")
    do_steps([a, b, c, d], rounds=3)
    return SimpleNamespace(hive=hive, agents=[a, b, c, d], private=private)


def view(caller, last_seq):
    """All that the caller can read, with each id replaced by its order of appearance."""
    runs = [caller.get(f"/runs/{run['id']}") for run in caller.everything("/runs")]
    seen = {
        "entries": caller.everything("/entries", status="all"),
        "found": caller.recalled("port deploys refunds"),
        "consolidations": [caller.get(f"/consolidations/S-{number}") for number in (1, 2)],
        "proposals": caller.everything("/proposals"),
        "runs": [run | {"held": None, "queued": None} for run in runs],  # A copy starts paused.
        "permissions": caller.everything("/permissions"),
        "agents": caller.everything("/agents"),
        "events": [event for event in caller.events() if event["seq"] <= last_seq],
    }
    order = {}
    text = UUID.sub(lambda found: f"id-{order.setdefault(found[0], len(order))}", json.dumps(seen))
    text = text.replace(f"Hivecenter-Run: {caller.slug}/", "Hivecenter-Run: ")
    # A note's id is a serial number.
    return json.loads(re.sub(r'"(id|note)": "\d+"', r'"\1": "serial"', text))


ODD = [None, True, -1, 0, 1, 2**31, 2**63, 1.5, 1e300, [], [[]], ["x"], [1], {}, {"x": 1}]
ODD += ["", "x", "\0", "9999-12-31T23:59:59Z"]


def mutate(archive, chance):
    """Replace or remove one value, in a part that is picked first so that small parts get their turn."""
    holder, key = archive, chance.choice([part for part, rows in archive.items() if rows])
    while isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.95:
        holder = holder[key]
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if chance.random() < 0.15:
        return key, holder.pop(key)
    holder[key] = chance.choice(ODD)
    return key, holder[key]
