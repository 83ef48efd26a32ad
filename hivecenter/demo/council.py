"""The demo's council: what each scripted seat says."""

from typing import Any

QUESTION = "Move idempotency keys from Redis to PostgreSQL?"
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


def output(name: str, step: dict[str, Any]) -> dict[str, Any]:
    stance, argument = POSITIONS[name]
    if step["kind"] == "position":
        return {"stance": stance, "argument": argument}
    if step["kind"] == "rebuttal":
        to, quote, reply = REPLIES.get(name, (None, None, None))
        return {"stance": stance, "replies": [{"to": f"scripted-{to}", "quote": quote, "reply": reply}] if to else []}
    choice, rationale = BALLOTS[name]
    return {"choice": choice, "rationale": rationale, "dissent": "hold" if name == ADVOCATE else None}
