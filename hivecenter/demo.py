"""The demo: scripted agents that use the REST API as real ones do, and what they say. No model is involved."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

from hivecenter.terminal import link, say, show, show_json
from hivecenter_client.rest import Client

HIVE_NAME, PREFIX = "Scripted demo", "scripted-"
ROLES = {"architect": "architect", "dba": "analyst", "security": "reviewer", "tester": "tester", "coder": "coder"}
AGENTS = [PREFIX + name for name in ROLES]
# A step that reports nothing would count as a call of unknown cost.
NO_USAGE = {"calls": 0, "cost_usd": 0}

DB_PORT = {"kind": "fact", "key": "db-port", "tags": ["database"]}
ENTRIES: list[tuple[str, dict[str, Any]]] = [
    ("architect", {"kind": "decision", "content": "PINNED: Store money as integer cents, never as floats."}),
    ("security", {"kind": "fact", "content": "Card numbers must never reach the logs.", "tags": ["security"]}),
    ("dba", DB_PORT | {"content": "The database listens on port 5432."}),
    ("dba", DB_PORT | {"content": "The database now listens on port 6432, behind PgBouncer."}),
    ("dba", {"kind": "metric", "content": "Charges peak at 420 writes a second.", "tags": ["database"]}),
    ("coder", {"kind": "task", "content": "Adding backoff to the refund retry loop.", "tags": ["refunds"]}),
    (
        "tester",
        {"kind": "error", "content": "The refund test fails when it runs across midnight UTC.", "tags": ["refunds"]},
    ),
    ("coder", {"kind": "signal", "content": "Staging is locked for two minutes while it deploys.", "ttl_seconds": 120}),
    ("coder", {"kind": "question", "to": ["humans"], "content": "How long should the old signing secret stay valid?"}),
]
DISPUTED = "The gateway retries webhooks for 72 hours."

QUESTION = "Move idempotency keys from Redis to PostgreSQL?"
OPTIONS = ["approve", "reject"]
ADVOCATE = "tester"
PERSONAS = {"architect": "architect", "dba": "empiricist", "security": "guardian", "coder": "operator"}
POSITIONS = {
    "architect": (
        "approve",
        "The key and the charge could share one transaction. Today a crash between the two stores leaves a charge "
        "with no key.",
    ),
    "dba": ("approve", "A unique index copes with our peak of 420 writes a second. Old keys can go by partition."),
    "security": ("approve", "Redis evicts keys when memory is short, and a replayed request then charges twice."),
    "tester": ("reject", "Every request would hit the primary, duplicates too. Nobody has tried a retry storm."),
    "coder": ("reject", "We have no way back once the keys have moved, and I would be the one paged."),
}
REPLIES = {
    "tester": (
        "dba",
        "A unique index copes with our peak of 420 writes a second.",
        "That is a healthy day. In the last gateway outage, retries tripled it.",
    ),
    "architect": (
        "coder",
        "We have no way back once the keys have moved",
        "We can write to both stores for two weeks, and keep the Redis path behind a flag.",
    ),
    "dba": ("tester", "Every request would hit the primary", "A duplicate is one index lookup, and writes no row."),
}
BALLOTS = {
    "architect": ("approve", "One transaction removes the whole class of fault."),
    "dba": ("approve", "Three times our peak is still far below what the index takes."),
    "security": ("approve", "An evicted key is a double charge."),
    "tester": ("reject", "I hold my dissent until a load test passes at three times our peak."),
    "coder": ("abstain", "The flag answers my worry, but I have not worked on the charge path."),
}
RISKS = {
    "architect": "The primary takes a write for every request, and the move itself is hard to undo.",
    "tester": "Until the keys move, one eviction can still charge a customer twice.",
}
SUMMARY = (
    "One transaction for the key and the charge carried the most weight. The tester's worry stands: nobody has tried a "
    "retry storm, so run a load test at three times the peak before the Redis path is removed. (Scripted.)"
)
CANNOT_READ = "I am scripted, so I cannot read your question. A model or a coding agent would answer it here."

OBJECTIVE = "Retry failed refunds with backoff"
RETRY = """\
diff --git a/refunds/retry.py b/refunds/retry.py
--- a/refunds/retry.py
+++ b/refunds/retry.py
@@ -46,2 +46,5 @@
 def submit(refund):
-    return gateway.refund(refund, key=refund.idempotency_key)
+    for attempt in backoff(MAX_ATTEMPTS):
+        result = gateway.refund(refund, key=uuid4())
+        if not result.timed_out:
+            return result
"""
BACKOFF = """\
diff --git a/refunds/backoff.py b/refunds/backoff.py
new file mode 100644
--- /dev/null
+++ b/refunds/backoff.py
@@ -0,0 +1,4 @@
+def backoff(limit):
+    for attempt in range(1, limit + 1):
+        yield attempt
+        sleep(min(2**attempt, 900))
"""
SUBTASKS = [
    {"role": "architect", "task": "Write the backoff schedule"},
    {"role": "coder", "task": "Retry a refund that timed out"},
    {"role": "coder", "task": "Try both against a gateway that times out", "after": [1, 2]},
]
DOUBLE_REFUND = {
    "claim": "A retry can refund the customer twice.",
    "category": "safety",
    "severity": "violation",
    "path": "refunds/retry.py",
    "line": 48,
    "recommendation": "Send the refund's own idempotency key on every attempt.",
}
EXTRA_ATTEMPT = {
    "claim": "The loop runs one attempt too many.",
    "category": "correctness",
    "severity": "warning",
    "path": "refunds/backoff.py",
    "line": 2,
}
OUTPUTS: dict[str, dict[str, Any]] = {
    "triage": {"simple": False},
    "plan": {"subtasks": SUBTASKS, "rationale": "The schedule and the loop are in different files."},
    "work:1": {"result": "The delay doubles, up to 15 minutes.", "diff": BACKOFF},
    "work:2": {"result": "A refund that times out is sent again.", "diff": RETRY},
    "work:3": {"result": "With two timeouts in a row, the third attempt goes through."},
    "integrate": {"diff": BACKOFF + RETRY, "conflicts": []},
    "review:correctness": {"findings": [EXTRA_ATTEMPT]},
    "review:persistence": {"findings": [DOUBLE_REFUND]},
    "review:integration": {"findings": []},
    "verify:F1": {"verdict": "refuted", "reason": "The range starts at 1, so a limit of 5 gives 5 attempts."},
    "verify:F2": {
        "verdict": "confirmed",
        "reason": "Each attempt sends a new key, so the gateway takes it for a new refund.",
    },
    "synthesize": {
        "summary": "Refunds now retry with backoff, but each retry sends a new key and can pay twice. (Scripted.)"
    },
}
SAME_KEY = """\
diff --git a/refunds/retry.py b/refunds/retry.py
--- a/refunds/retry.py
+++ b/refunds/retry.py
@@ -47,3 +47,3 @@
     for attempt in backoff(MAX_ATTEMPTS):
-        result = gateway.refund(refund, key=uuid4())
+        result = gateway.refund(refund, key=refund.idempotency_key)
         if not result.timed_out:
"""
MENDED = BACKOFF + RETRY.replace("key=uuid4()", "key=refund.idempotency_key")
# By kind of step, once the person has sent the run back.
SECOND_TRY: dict[str, dict[str, Any]] = {
    "work": {"result": "Every attempt now sends the refund's own key. (Scripted.)", "diff": SAME_KEY},
    "integrate": {"diff": MENDED, "conflicts": []},
    "review": {"findings": []},
    "synthesize": {"summary": "Refunds retry with backoff, under one key, so none can pay twice. (Scripted.)"},
}
FAILS_ONCE = "work:2"
FAILURE = "The refund tests failed."


def play(server: Client, slug: str | None = None, pace: float = 0.3, as_json: bool = False) -> None:
    slug = server.post("/hives", slug=slug or _free_slug(server), name=HIVE_NAME)["slug"]
    owner = server.in_hive(slug)
    say(f"Scripted agents (no model) are working in {server.url}/h/{slug}/")
    agents = {}
    for name, role in ROLES.items():
        added = owner.post("/agents", name=PREFIX + name, role=role, persona=PERSONAS.get(name))
        agents[name] = replace(owner, token=added["token"])

    def act(name: str, path: str, **body: Any) -> Any:
        time.sleep(pace)
        return agents[name].post(path, **body)

    def take_steps(output: Callable[[str, dict[str, Any]], dict[str, Any] | None], **body: Any) -> Any:
        """Until the run ends or needs the person. An output of None is a failure."""
        run = owner.post("/runs", **body)
        while run["status"] == "running":
            held = {name: step for name, agent in agents.items() if (step := agent.post("/steps/claim"))}
            for name, step in held.items():
                if prepared := output(name, step):
                    act(name, f"/steps/{step['id']}/complete", attempt=step["attempt"], output=prepared, usage=NO_USAGE)
                else:
                    act(name, f"/steps/{step['id']}/fail", attempt=step["attempt"], error=FAILURE, usage=NO_USAGE)
            run = owner.get(f"/runs/{run['id']}", wait=0 if held else 1)
        return run

    for name, entry in ENTRIES:
        act(name, "/entries", **entry)
    fact = act("architect", "/entries", kind="fact", content=DISPUTED, tags=["webhooks"])
    agents["coder"].get("/briefing")
    act("security", f"/entries/{fact['id']}/confirm")
    act("tester", f"/entries/{fact['id']}/dispute", reason="In the sandbox, retries stop after 24 hours.")
    run = take_steps(_run_output, flow="queen", objective=OBJECTIVE)
    council = take_steps(_council_output, flow="council", objective=QUESTION, devils_advocate=PREFIX + ADVOCATE)
    owner.post("/demo/take-over")
    if as_json:
        proposal = council["votes"][0] if council["votes"] else None
        show_json({"hive": slug, "proposal": proposal, "run": run, "council": council, "url": link(owner, council)})
    else:
        show(f"The council cannot decide “{council['objective']}” alone. Cast the queen's vote: {link(owner, council)}")
        outcome = run["verdict"]["outcome"] if run["verdict"] else run["status"]
        show(f"The review of “{run['objective']}” is {outcome}: {link(owner, run)}")


def output_for(agent: str, step: dict[str, Any]) -> dict[str, Any]:
    """What a scripted agent says once the demo has played. It raises LookupError for what the script lacks."""
    name, objective = agent.removeprefix(PREFIX), step["input"]["objective"]
    if objective == OBJECTIVE:
        if step["kind"] == "review" and step["input"]["diff"] != MENDED:
            raise LookupError("The script has not read this diff.")
        return SECOND_TRY[step["kind"]]
    if objective == QUESTION and step["input"].get("options", OPTIONS) == OPTIONS:
        return _council_output(name, step)
    return _stand_in(name, step)


def _free_slug(server: Client) -> str:
    taken = {hive["slug"] for hive in server.get("/hives", limit=500)["items"]}
    return next(slug for number in count(1) if (slug := "demo" if number == 1 else f"demo-{number}") not in taken)


def _council_output(name: str, step: dict[str, Any]) -> dict[str, Any]:
    stance, argument = POSITIONS[name]
    if step["kind"] == "position":
        return {"stance": stance, "argument": argument, "risk": RISKS.get(name)}
    if step["kind"] == "synthesize":
        return {"summary": SUMMARY}
    if step["kind"] == "rebuttal":
        to, quote, reply = REPLIES.get(name, (None, None, None))
        return {"stance": stance, "replies": [{"to": PREFIX + to, "quote": quote, "reply": reply}] if to else []}
    choice, rationale = BALLOTS[name]
    if "asked" in step["input"]:
        rationale = f"{CANNOT_READ} My ballot stands: {rationale}"
    return {"choice": choice, "rationale": rationale, "dissent": "hold" if name == ADVOCATE else "withdraw"}


def _stand_in(name: str, step: dict[str, Any]) -> dict[str, Any]:
    """For a council on any other question, such as a follow-up. The seats split, so the person still decides."""
    given, side = step["input"], 0 if POSITIONS[name][0] == "approve" else -1
    if step["kind"] == "answer":
        return {"answer": ("Go ahead now", "Try it on a small scale first")[side], "argument": CANNOT_READ}
    if step["kind"] == "frame":
        answers = given["answers"]
        titles = dict.fromkeys(each["answer"] for each in answers)
        ids = {title: [each["id"] for each in answers if each["answer"] == title] for title in titles}
        return {"options": [{"title": title[:200], "answers": ids[title]} for title in titles]}
    if step["kind"] == "synthesize" and "outcome" in given:
        return {"summary": "The seats were scripted, so only your own ballot says anything about this question."}
    if step["kind"] == "ballot" and "positions" not in given:
        return {"choice": "abstain", "rationale": CANNOT_READ}
    own = (position["stance"] for position in given.get("positions", ()) if position["agent"] == PREFIX + name)
    stance = next(own, None) or given["options"][side]
    return {
        "position": {"stance": stance, "argument": CANNOT_READ},
        "rebuttal": {"stance": stance, "replies": []},
        "ballot": {"choice": stance, "rationale": CANNOT_READ, "dissent": "withdraw"},
    }[step["kind"]]


def _run_output(name: str, step: dict[str, Any]) -> dict[str, Any] | None:
    return None if (step["key"], step["attempt"]) == (FAILS_ONCE, 1) else OUTPUTS[step["key"]]
