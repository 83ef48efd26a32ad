"""Memory from a terminal."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from hivecenter import notes
from hivecenter.cli.client import HiveOption, JsonOption
from hivecenter.terminal import say, show, show_json, standard_input
from hivecenter_client.errors import HiveError, Refused, ServerAway
from hivecenter_client.rest import Client, connect

app = typer.Typer()

OUTCOMES = ("added", "updated", "retired", "skipped", "unchanged")
FAULTS_OF_A_FILE = (413, 422, 429)


@app.command()
def remember(
    content: Annotated[str, typer.Argument(help="The text to store, or - to read it from standard input.")],
    kind: Annotated[
        str, typer.Option(help="fact, decision, result, task, context, signal, metric, question or error.")
    ] = "fact",
    key: Annotated[str | None, typer.Option(help="Supersede the entry under this key.")] = None,
    supersedes: Annotated[list[str] | None, typer.Option(help="An entry that this one replaces, such as M-12.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="May be given several times.")] = None,
    to: Annotated[list[str] | None, typer.Option(help="Address it to an agent, or to `humans`.")] = None,
    thread: Annotated[str | None, typer.Option(help="The conversation or task that it belongs to.")] = None,
    confidence: Annotated[float | None, typer.Option(help="How sure you are, from 0 to 1.")] = None,
    ttl_seconds: Annotated[
        float | None, typer.Option("--ttl-seconds", "--ttl", help="Let it expire after this long.")
    ] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Pin it too. Needs a queen.")] = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an entry."""
    client = connect(hive)
    entry = client.post(
        "/entries",
        kind=kind,
        content=standard_input() if content == "-" else content,
        key=key,
        supersedes=supersedes,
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
        except HiveError as error:
            raise HiveError(f"{entry['label']} is stored but not pinned. {error}") from error
    if as_json:
        show_json(entry)
    else:
        show(f"{entry['label']}  {entry['kind']}, {'pinned' if entry['pinned'] else entry['status']}")


@app.command()
def recall(
    query: Annotated[str, typer.Argument(help="Words, or a question.")],
    limit: Annotated[int, typer.Option(help="The most entries to show.")] = 10,
    scope: Annotated[str | None, typer.Option(help="`federated` also searches other groups' facts.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only entries of this kind.")] = None,
    tag: Annotated[str | None, typer.Option(help="Only entries with this tag.")] = None,
    author: Annotated[str | None, typer.Option(help="Only entries by this agent.")] = None,
    since: Annotated[str | None, typer.Option(help="Such as 2026-03-05, `5 March` or yesterday.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day, written as for --since.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find entries by words and meaning, best first."""
    filters = {"kind": kind, "tag": tag, "author": author, "since": since, "until": until}
    found = connect(hive).get("/recall", q=query, limit=limit, scope=scope, **filters)
    if as_json:
        show_json(found)
        return
    if found["notice"]:
        say(found["notice"])
    if not found["items"]:
        say("Nothing matches.")
    for entry in found["items"]:
        marks = ", ".join(_marks(entry, found["items"]))
        lead = f"{entry['label']}  {entry['kind']} by {entry['author']}{f' ({marks})' if marks else ''}"
        show(f"{lead}: {' '.join(entry['content'].split())}")


@app.command()
def ask(
    question: Annotated[str, typer.Argument(help="In plain words.")],
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a question from memory, or say that memory does not know."""
    reply = connect(hive).post("/ask", question=question)
    if as_json:
        show_json(reply)
        return
    if reply["notice"]:
        say(reply["notice"])
    show(reply["answer"])


@app.command()
def briefing(
    query: Annotated[str | None, typer.Argument(help="What the agent is about to work on.")] = None,
    max_chars: Annotated[int | None, typer.Option(help="Its greatest length. By default, 9,000.")] = None,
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


@app.command()
def learn(
    paths: Annotated[list[Path], typer.Argument(help="Markdown files, or folders that hold them.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")] = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put notes into memory, an entry for each section. Again, it updates what changed and retires what went."""
    client = connect(hive)
    names = notes.Names(client.get("/learn/sources"), partial(_preview, client))
    # Files that are gone come last, since another file may take over their entries.
    files = sorted(notes.gather(paths, names), key=lambda file: not file.path.exists())
    for name in names.shallow:
        say(
            f"{name} is a shallow clone, so its notes may be older than git says. "
            "To date them, run `git fetch --unshallow` and learn again."
        )
    results: list[Any] = []
    failures = []
    for number, file in enumerate(files, 1):
        if file.source not in names.sources and not file.path.exists():
            continue
        if len(files) > 1 or file.size > 50_000:
            say(f"[{number}/{len(files)}] {file.source}")
        try:
            results.append(_send(client, file, names.missing(file), dry_run))
            names.sources.pop(results[-1]["moved_from"], None)
        except HiveError as error:
            # Only a fault of this one file lets the others go on.
            if isinstance(error, ServerAway) or (isinstance(error, Refused) and error.status not in FAULTS_OF_A_FILE):
                raise
            failures.append({"source": file.source, "error": str(error)})
            say(f"{file.source} was not learned. {error}")
        else:
            if not as_json:
                _show(results[-1])
    totals = Counter(section["outcome"] for result in results for section in result["sections"])
    if as_json:
        counts = {outcome: totals[outcome] for outcome in OUTCOMES}
        show_json({"dry_run": dry_run, "counts": counts, "files": results, "failed": failures})
    else:
        summary = ", ".join(f"{totals[each]} {each}" for each in OUTCOMES if totals[each]) or "no sections"
        lead = "Nothing was changed. It would learn" if dry_run else "Learned"
        show(f"{lead} from {len(results)} file{'s' * (len(results) != 1)}: {summary}.")
    if failures:
        raise typer.Exit(1)


def _marks(entry: dict[str, Any], listed: list[dict[str, Any]]) -> Iterator[str]:
    """Entries on one topic are dated, and the older one names the later."""
    labels = {each["id"]: each["label"] for each in listed}

    def named(ids: list[str]) -> str:
        return " ".join(labels[each] for each in ids if each in labels) or "entry"

    if entry["status"] != "active":
        yield entry["status"]
    if entry["newer"] or any(entry["id"] in other["newer"] for other in listed):
        yield f"{datetime.fromisoformat(entry['observed_at']).astimezone():%Y-%m-%d}"
    if entry["newer"]:
        yield f"see the later {named(entry['newer'])}"
    if entry["conflicts_with"]:
        yield "in conflict"
    if entry["restatements"]:
        yield f"said {entry['restatements'] + 1} times"


def _send(client: Client, file: notes.NoteFile, missing: list[str], dry_run: bool) -> Any:
    about = {"source": file.source, "missing": missing, "repository": file.repository and asdict(file.repository)}
    return client.post("/learn", **about, text=file.read(), **file.dates(), dry_run=dry_run)


def _preview(client: Client, source: str, text: str) -> Any:
    try:
        reply = client.post("/learn", source=source, text=text, dry_run=True)
        return reply["counts"] | {"recognised": reply["recognised"]}
    except Refused as refusal:
        if refusal.status not in FAULTS_OF_A_FILE:
            raise
        return {}


def _show(result: dict[str, Any]) -> None:
    if result["moved_from"]:
        show(f"{'moved':<16} {result['source']}: was {result['moved_from']}")
    for section in result["sections"]:
        if section["outcome"] != "unchanged":
            line = f"{section['outcome']:<8} {section['entry'] or '':<7} {result['source']}: {section['title']}"
            show(f"{line}  ({section['note']})" if section["note"] else line)
