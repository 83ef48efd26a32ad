"""Memory from a terminal."""

import sys
from typing import Annotated

import typer

from hivecenter.cli.client import HiveOption, JsonOption, connect
from hivecenter.errors import CommandFailed
from hivecenter.terminal import say, show, show_json

app = typer.Typer()


@app.command()
def remember(
    content: Annotated[str, typer.Argument(help="The text to store, or - to read it from standard input.")],
    kind: Annotated[
        str, typer.Option(help="fact, decision, result, task, context, signal, metric, question or error.")
    ] = "fact",
    key: Annotated[str | None, typer.Option(help="Supersede the entry under this key.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="May be given several times.")] = None,
    to: Annotated[list[str] | None, typer.Option(help="Address it to an agent, or to `humans`.")] = None,
    thread: str | None = None,
    confidence: float | None = None,
    ttl_seconds: Annotated[float | None, typer.Option("--ttl-seconds", "--ttl")] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Pin it too. Needs a queen.")] = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an entry."""
    client = connect(hive)
    entry = client.post(
        "/entries",
        kind=kind,
        content=_standard_input() if content == "-" else content,
        key=key,
        tags=tag,
        to=to,
        thread=thread,
        confidence=confidence,
        ttl_seconds=ttl_seconds,
    )
    for warning in entry["warnings"]:
        say(warning)
    if pin:
        try:
            entry = client.post(f"/entries/{entry['id']}/pin")
        except CommandFailed as error:
            raise CommandFailed(f"{entry['label']} is stored but not pinned. {error}") from error
    if as_json:
        show_json(entry)
    else:
        show(f"{entry['label']}  {entry['kind']}, {'pinned' if entry['pinned'] else entry['status']}")


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n").strip("\n")
    except UnicodeDecodeError as error:
        raise CommandFailed(f"Standard input is not UTF-8 (byte {error.start}). Save it as UTF-8.") from error


@app.command()
def recall(
    query: str,
    limit: int = 10,
    scope: Annotated[str | None, typer.Option(help="`federated` also searches other groups' facts.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find entries by words and meaning, best first."""
    found = connect(hive).get("/recall", q=query, limit=limit, scope=scope)
    if as_json:
        show_json(found)
        return
    if found["notice"]:
        say(found["notice"])
    if not found["items"]:
        say("Nothing matches.")
    for entry in found["items"]:
        mark = "" if entry["status"] == "active" else f" ({entry['status']})"
        show(f"{entry['label']}  {entry['kind']} by {entry['author']}{mark}: {' '.join(entry['content'].split())}")


@app.command()
def briefing(
    query: Annotated[str | None, typer.Argument(help="What the agent is about to work on.")] = None,
    max_chars: int | None = None,
    agent: Annotated[str | None, typer.Option(help="Show another agent's briefing. Needs a human or a queen.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print what an agent should know now."""
    reply = connect(hive).get("/briefing", q=query, max_chars=max_chars, agent=agent)
    show_json(reply) if as_json else show(reply["text"])


@app.command()
def spec(hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Print the hive's roster, policies, decay, pins and schedule as Markdown."""
    reply = connect(hive).get("/spec")
    show_json(reply) if as_json else show(reply["markdown"])
