"""Connect coding agents. Each command imports what it needs, because programs start `mcp` for every session."""

import os
from dataclasses import asdict
from typing import Annotated

import typer

from hivecenter import hooks
from hivecenter.cli.client import HiveOption, JsonOption
from hivecenter.connect.connection import Connection, Program, Tools, this_project
from hivecenter.terminal import show, show_json
from hivecenter_client import rest, settings
from hivecenter_client.errors import HiveError

app = typer.Typer()

TOOLS_HELP = "`ruflo` offers ruflo's hive-mind tools instead of ours, and `upstream` four more of upstream's."


@app.command()
def connect(
    program: Annotated[Program, typer.Argument(case_sensitive=False, help="The coding agent.")],
    name: Annotated[str | None, typer.Option(help="The new agent's name. By default the program's.")] = None,
    rank: Annotated[str | None, typer.Option(help="observer, worker or queen. A worker has a seat in votes.")] = None,
    role: Annotated[str | None, typer.Option(help="Such as coder or reviewer.")] = None,
    tools: Annotated[Tools | None, typer.Option(case_sensitive=False, help=TOOLS_HELP)] = None,
    gate: Annotated[bool | None, typer.Option(help="Deny unreviewed commits and pushes on trigger paths.")] = None,
    capture: Annotated[
        bool | None, typer.Option(help="After real work, ask the agent to save what it learned.")
    ] = None,
    ask_in_panel: Annotated[bool | None, typer.Option(help="Send its permission requests to the inbox.")] = None,
    ask_seconds: Annotated[
        int | None,
        typer.Option(min=1, max=3600, help="How long one waits there before the terminal asks. 120 at first."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Restore the settings, and remove the agent.")] = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a coding agent in this project the hive's tools and memory."""
    from hivecenter.connect import enrolment, programs

    project = enrolment.project_of(program)
    earlier = Connection.find(program, project)
    if undo and earlier is None:
        show_json({"changed": []}) if as_json else show(f"{program} is not connected in {project}.")
        return
    if undo and earlier:
        outcome = enrolment.unlink(earlier)
        lines = [f"Disconnected {program} in {project}.", *(f"  restored {file}" for file in outcome.changed)]
    else:
        wishes = enrolment.Wishes(name, rank, role, tools, gate, capture, ask_in_panel, ask_seconds)
        outcome = enrolment.link(_client(hive, earlier), program, project, wishes)
        connection = outcome.connection
        lines = [
            f"In {project}, {program} acts as the agent {connection.agent} of the hive {connection.hive}.",
            *([f"  wrote {file}" for file in outcome.changed] or ["  The settings were already in place."]),
            f"  The token is in {connection.file}, outside the project.",
            f"{programs.NEXT_STEPS[program]} `hivecenter doctor` checks the connection.",
        ]
    if as_json:
        facts = {field: getattr(outcome.connection, field) for field in ("program", "project", "url", "hive", "agent")}
        show_json(facts | {"changed": outcome.changed, "notes": outcome.notes})
    else:
        show("\n".join([*lines, *outcome.notes]))


@app.command()
def doctor(hive: HiveOption = None, as_json: JsonOption = False) -> None:
    """Prove the round trip for each program connected in this project or, with none, for your own token."""
    from hivecenter.connect.doctor import of_client, of_connection
    from hivecenter.connect.enrolment import project_of

    project = this_project()
    connections = [found for program in Program if (found := Connection.find(program, project_of(program)))]
    checks = [(each.program, check) for each in connections for check in of_connection(each)]
    checks = checks or [("", check) for check in of_client(rest.connect(hive))]
    if as_json:
        show_json({"items": [{"program": program or None} | asdict(check) for program, check in checks]})
    else:
        for program, check in checks:
            show(f"{'ok' if check.ok else 'FAIL':<5} {f'{program} {check.name}'.strip():<20} {check.detail}")
        if not connections:
            show(f"No program is connected in {project}. `hivecenter connect` does that.")
    if not all(check.ok for _, check in checks):
        raise typer.Exit(1)


@app.command()
def mcp(
    tools: Annotated[Tools, typer.Option(case_sensitive=False, help=TOOLS_HELP)] = Tools.DEFAULT,
    hive: HiveOption = None,
) -> None:
    """Serve the hive's MCP tools on standard input and output."""
    import asyncio

    from hivecenter.connect import enrolment
    from hivecenter.connect.bridge import Bridge

    client, here = rest.Client.from_environment(), settings.connection_here()
    usual = here.hive if here and here.url == client.url else None
    if not (client.slug or settings.variable("TOKEN")):
        client = enrolment.for_bridge(client.in_hive(hive or usual), tools)
    asyncio.run(Bridge(client, client.slug or hive or usual, tools).run())


@app.command()
def hook(name: Annotated[str, typer.Argument(help=", ".join(hooks.MODULES))], hive: HiveOption = None) -> None:
    """What a connected program runs: `start` and `prompt` add memory, `stop` asks to save, `gate` checks git."""
    if name not in hooks.MODULES:
        raise HiveError(f"There is no hook {name!r}. Choose one of: {', '.join(hooks.MODULES)}.")
    if hive:
        os.environ["HIVECENTER_HIVE"] = hive
    hooks.run(name)


def _client(hive: str | None, earlier: Connection | None) -> rest.Client:
    """An admin who connects again need not name the hive again."""
    client = rest.Client.from_environment()
    if not (hive or client.slug) and earlier and earlier.url == client.url:
        slugs = [each["slug"] for each in client.get("/hives", limit=500)["items"]]
        hive = earlier.hive if earlier.hive in slugs else None
    return client.in_hive(hive)
