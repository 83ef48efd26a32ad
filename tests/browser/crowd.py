"""A hive in which every page has long and many things. Its agents are scripted, and so are their merges."""

from hivecenter.step_log import LogKind
from tests.memory.test_credentials import STRIPE
from tests.support.api import Caller
from tests.support.backlog import add, crew
from tests.support.panel import fill, names
from tests.support.runs import ballot, check, claim, diff_of, finding, new_file, play, start
from tests.support.server import eventually, free_port

LONG = "Retry each refund that the payment provider left unanswered, and tell the customer " + "x" * 100
PATH = "services/payments/" + "refunds_" * 9 + ".py"
PULL_REQUEST = f"https://example.com/{'acme' * 9}/{'shop' * 9}/pull/1"
RECORD_EVALUATIONS = """
from apps.evals import results
from tests.evals.samples import scores
from tests.evals.test_results import outcome
for topology in ("single", "flat", "distributed"):
    results.record(scores(topology), [outcome("meta_memory", 1), outcome("temporal_trap", 0.5)])
"""


def crowd(hive):
    """Returns the labels of the runs, by how far each has come."""
    hive.patch(name=LONG[:80], policy={"stale_after_seconds": 0})
    runs = deliver(hive)
    fill(hive, LONG, prefix="n" * 63)
    blocked, council, working = (run["label"] for run in reversed(hive.get("/runs", limit=3)["items"]))
    remember(hive)
    administer(hive)
    return runs | ask(hive) | {"blocked": blocked, "council": council, "working": working}


def deliver(hive):
    """One item for each way in which a change can stand."""
    team = crew(hive, "shop", count=3)
    met = {"number": 1, "met": True, "evidence": LONG}
    answers = {
        "work": {"result": LONG, "diff": diff_of(PATH, f"x = '{LONG}'") + new_file("poetry.lock", *["x"] * 120)},
        "check": {"checks": [check(name="tests" * 8, command=LONG, output=LONG)]},
        "review": {
            "findings": [finding(claim=LONG, path=PATH, line=1)],
            "criteria": [met],
        },
    }
    merged = {"status": "merged", "commit": "a" * 40}
    endings = {
        "merged": [("merge", merged)],
        "reverted": [("merge", merged), ("revert", {"status": "reverted", "commit": "b" * 40})],
        "pull request": [("merge", merged | {"url": PULL_REQUEST})],
        "refused": [("merge", {"status": "refused", "reason": LONG})],
        "ready": [],
        "also ready": [],
    }
    hive.patch(policy={"max_active_items": len(endings)})
    for _ in endings:
        add(hive, LONG, repository="shop", done_when=[LONG], run_options={"dimensions": ["correctness"]})
    eventually(lambda: len(hive.get("/runs")["items"]) == len(endings))
    play(team, answers)
    runs = {state: f"R-{number}" for number, state in enumerate(endings, 1)}
    for state, steps in endings.items():
        for verb, outcome in steps:
            hive.post(f"/runs/{runs[state]}/{verb}", **({"pull_request": True} if "url" in outcome else {}))
            play(team, {"merge": outcome})
    for agent in team:
        hive.delete(f"/agents/{agent.name}")
    for _ in range(2):
        add(hive, LONG, repository="elsewhere" * 6, after=["T-1", "T-2", "T-5"])
    hive.delete(f"/backlog/{add(hive, LONG, after=['T-5'])['label']}")
    hive.post("/auto-merge", repository="elsewhere" * 6, pull_request=True)
    return runs


def remember(hive):
    agent = hive.agent("coder")
    hive.write("2 approvals are needed")
    agent.write(f"0 approvals are needed to merge a pull request {'x' * 100}")
    agent.write(f"{LONG} {STRIPE}")
    for number in range(5):
        agent.write(f"Note {number}: {LONG}", "context", tags=["refunds"])
    add(agent, LONG)
    eventually(lambda: hive.get("/conflicts")["items"])
    hive.post("/consolidations", dry_run=True)


def administer(hive):
    nowhere = f"http://127.0.0.1:{free_port()}/{'x' * 100}"
    hive.outside().post("/models", name="m" * 40, provider="openai", model="x" * 100, base_url=nowhere)
    hive.post("/webhooks", url=nowhere, topics=["needs_you"])
    hive.post("/schedules", cron="@yearly", item={"objective": LONG})
    hive.post("/checkpoints", name="c" * 40)
    invitation = hive.post("/invitations")["token"]
    Caller(hive.transport, None).post("/invitations/accept", invitation=invitation, name="p" * 40, password=LONG[:40])


def ask(hive):
    """Runs that wait for a person, and enough others to fill a page of the list."""
    team = hive.workers(4)
    planned = start(hive, objective=LONG, agents=names(team), approve_plan=True, triage=False)
    split = start(hive, "decision", LONG, agents=names(team))
    choices = iter(("approve", "reject") * 2)
    play(team, {"ballot": lambda step: ballot(next(choices), LONG)})
    asking = start(hive, objective=LONG, agents=names(team))
    agent, step = next((agent, step) for agent in team if (step := claim(agent)))
    kinds = [kind for kind in LogKind if kind != LogKind.OMITTED]
    log = [{"serial": serial, "kind": kind, "text": LONG} for serial, kind in enumerate(kinds, 1)]
    agent.post(f"/steps/{step['id']}/log", attempt=1, items=log)
    agent.post(f"/steps/{step['id']}/ask", attempt=1, question=LONG, options=[LONG[:90], "Oslo"])
    for _ in range(14):
        hive.post(f"/runs/{start(hive, objective=LONG, agents=names(team))['id']}/cancel")
    return {"planned": planned["label"], "split": split["label"], "asking": asking["label"]}
