"""`hivecenter work`: a local coding agent does the hive's steps."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hivecenter.cli.client import HiveOption
from hivecenter.terminal import say, show
from hivecenter_client.rest import connect
from hivecenter_client.settings import SavedProject

if TYPE_CHECKING:
    from hivecenter.worker.steps import News

app = typer.Typer()

AgentOption = Annotated[
    str | None, typer.Option("--agent", help="claude, codex or opencode. By default the one that `init` chose here.")
]
CommandOption = Annotated[
    str | None, typer.Option("--command", help="Starts a program that speaks the Agent Client Protocol.")
]
SeatsOption = Annotated[int | None, typer.Option("--seats", min=1, max=100, help="Agents to work as; 4 by default.")]
CheckOption = Annotated[
    list[str] | None,
    typer.Option("--check", help="A command that a change must pass, such as 'pytest -q'. Repeatable."),
]
SetupOption = Annotated[
    list[str] | None, typer.Option("--setup", help="A command for each new worktree, such as 'npm ci'. Repeatable.")
]
CheckTimeoutOption = Annotated[
    float | None, typer.Option("--check-timeout", min=0.1, help="Seconds for each of those commands; 900 by default.")
]
NoSandboxOption = Annotated[
    bool, typer.Option("--no-sandbox", help="Run agents' code unconfined, as in a container of your own.")
]


@app.command()
def work(
    agent: AgentOption = None,
    command: CommandOption = None,
    seats: SeatsOption = None,
    name: Annotated[str | None, typer.Option(help="Seats are called NAME-1, NAME-2 and so on.")] = None,
    repo: Annotated[
        list[Path] | None,
        typer.Option(exists=True, file_okay=False, help="A git repository to serve; by default this one. Repeatable."),
    ] = None,
    base: Annotated[
        str, typer.Option(help="The branch or commit that runs start from; by default the branch that is checked out.")
    ] = "HEAD",
    check: CheckOption = None,
    setup: SetupOption = None,
    check_timeout: CheckTimeoutOption = None,
    allow: Annotated[
        list[str] | None, typer.Option(help="With --no-sandbox, commands that writers may run unasked. Repeatable.")
    ] = None,
    no_sandbox: NoSandboxOption = False,
    permission_timeout: Annotated[
        float, typer.Option(min=1, help="Seconds until an unanswered request is refused.")
    ] = 1800,
    hive: HiveOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each line of the log as JSON.")] = False,
) -> None:
    """Claim steps and have a local coding agent do them, each in a git worktree of its own."""
    # These take a second or two to load, which no other command should pay for.
    from hivecenter.worker.agent import programs
    from hivecenter.worker.checkout.repository import Repository
    from hivecenter.worker.checks.config import Flags
    from hivecenter.worker.sandbox import canaries

    if project := SavedProject.around(repo[0] if repo else Path()):
        hive = hive or (project.hive if repo else None)
        if agent is None and command is None:
            agent, command = project.agent, project.command
    program, flags = programs.choose(agent, command), Flags(check or (), setup or (), check_timeout, not no_sandbox)
    first, *more = (Repository.at(folder, base) for folder in repo or [Path()])
    client = connect(hive)
    client.get("")
    if flags.sandboxed:
        canaries.proven()

    import asyncio

    from hivecenter.worker.crew import Crew

    report = _as_json if as_json else _as_line
    patterns = [pattern.strip() for pattern in allow or ()]
    crew = Crew(client, program, first, name or program.name, seats, patterns, permission_timeout, report, more, flags)
    asyncio.run(crew.work())


def _as_line(news: "News") -> None:
    words = (time.strftime("%H:%M:%S"), news.seat, news.run, news.step, news.event + ":" * bool(news.text), news.text)
    say(" ".join(filter(None, words)))


def _as_json(news: "News") -> None:
    show(json.dumps(asdict(news)))
