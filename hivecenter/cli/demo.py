"""Scripted agents that use the REST API as real ones do. No model is involved."""

import time
from dataclasses import replace
from itertools import count
from typing import Annotated, Any

import typer

from hivecenter.cli.client import Client, JsonOption
from hivecenter.cli.demo_run import play_run
from hivecenter.cli.output import say, show, show_json

app = typer.Typer()

ROLES = {"architect": "architect", "dba": "analyst", "security": "reviewer", "tester": "tester", "coder": "coder"}
ENTRIES: list[tuple[str, dict[str, Any]]] = [
    ("architect", {"kind": "decision", "content": "PINNED: Store money as integer cents, never as floats."}),
    ("security", {"kind": "fact", "content": "Card numbers must never reach the logs.", "tags": ["security"]}),
    ("dba", {"kind": "fact", "key": "db-port", "content": "The database listens on port 5432.", "tags": ["database"]}),
    (
        "dba",
        {
            "kind": "fact",
            "key": "db-port",
            "content": "The database now listens on port 6432, behind PgBouncer.",
            "tags": ["database"],
        },
    ),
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
BALLOTS = {
    "architect": ("approve", "The key and the charge could share one transaction, so a crash cannot separate them."),
    "dba": ("approve", "A unique index copes with our peak of 420 writes a second."),
    "security": ("approve", "Redis evicts keys when memory is short, and a replayed request then charges twice."),
    "tester": ("reject", "Nobody has load-tested this under a retry storm."),
    "coder": ("abstain", "I have not worked on the charge path."),
}


@app.command()
def demo(
    hive: Annotated[
        str | None, typer.Option(help="The slug of the new hive. By default `demo`, then `demo-2`.")
    ] = None,
    pace: Annotated[float, typer.Option(min=0, help="Seconds between the agents' actions.")] = 0.3,
    as_json: JsonOption = False,
) -> None:
    """Play scripted agents in a new hive, and leave a vote for you to decide."""
    play(Client.from_environment(), hive, pace, as_json)


def play(server: Client, slug: str | None = None, pace: float = 0.3, as_json: bool = False) -> None:
    slug = server.post("/hives", slug=slug or _free_slug(server), name="Scripted demo")["slug"]
    owner = server.in_hive(slug)
    say(f"Scripted agents (no model) are working in {server.url}/h/{slug}/")
    agents = {
        name: replace(owner, token=owner.post("/agents", name=f"scripted-{name}", role=role)["token"])
        for name, role in ROLES.items()
    }

    def act(name: str, path: str, **body: Any) -> Any:
        time.sleep(pace)
        return agents[name].post(path, **body)

    for name, entry in ENTRIES:
        act(name, "/entries", **entry)
    fact = act("architect", "/entries", kind="fact", content=DISPUTED, tags=["webhooks"])
    agents["coder"].get("/briefing")
    act("security", f"/entries/{fact['id']}/confirm")
    act("tester", f"/entries/{fact['id']}/dispute", reason="In the sandbox, retries stop after 24 hours.")
    run = play_run(owner, list(agents.values()), pace)
    proposal = act("architect", "/proposals", question=QUESTION)
    for name, (choice, rationale) in BALLOTS.items():
        proposal = act(name, f"/proposals/{proposal['id']}/votes", choice=choice, rationale=rationale)
    link = f"{server.url}/h/{slug}/decisions/{proposal['id']}/"
    if as_json:
        show_json({"hive": slug, "proposal": proposal, "run": run, "url": link})
    else:
        show(
            f"The review of “{run['objective']}” is {(run['verdict'] or {}).get('outcome', run['status'])}: "
            f"{server.url}/h/{slug}/runs/{run['id']}/"
        )
        show(f"The workers cannot decide “{QUESTION}” alone. Cast the queen's vote: {link}")


def _free_slug(server: Client) -> str:
    taken = {hive["slug"] for hive in server.get("/hives", limit=500)["items"]}
    return next(slug for number in count(1) if (slug := "demo" if number == 1 else f"demo-{number}") not in taken)
