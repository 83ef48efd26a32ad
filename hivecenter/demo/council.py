"""The demo's council: what each scripted seat says."""

from typing import Any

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


def output(name: str, step: dict[str, Any]) -> dict[str, Any]:
    stance, argument = POSITIONS[name]
    if step["kind"] == "position":
        return {"stance": stance, "argument": argument, "risk": RISKS.get(name)}
    if step["kind"] == "synthesize":
        return {"summary": SUMMARY}
    if step["kind"] == "rebuttal":
        to, quote, reply = REPLIES.get(name, (None, None, None))
        return {"stance": stance, "replies": [{"to": f"scripted-{to}", "quote": quote, "reply": reply}] if to else []}
    choice, rationale = BALLOTS[name]
    if "asked" in step["input"]:
        rationale = f"{CANNOT_READ} My ballot stands: {rationale}"
    return {"choice": choice, "rationale": rationale, "dissent": "hold" if name == ADVOCATE else "withdraw"}


def stand_in(name: str, step: dict[str, Any]) -> dict[str, Any]:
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
    own = (position["stance"] for position in given.get("positions", ()) if position["agent"] == f"scripted-{name}")
    stance = next(own, None) or given["options"][side]
    return {
        "position": {"stance": stance, "argument": CANNOT_READ},
        "rebuttal": {"stance": stance, "replies": []},
        "ballot": {"choice": stance, "rationale": CANNOT_READ, "dissent": "withdraw"},
    }[step["kind"]]
