"""The `hivecenter` command. Client commands speak REST, and nothing here imports Django."""

import sys

import typer

from hivecenter.cli import archives, demo, evals, gate, memory, runs, server, work
from hivecenter.errors import CommandFailed

app = typer.Typer(
    help="A command center for teams of AI agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (server.app, demo.app, memory.app, runs.app, gate.app, work.app, archives.app, evals.app):
    app.add_typer(commands)


def main() -> None:
    try:
        app(prog_name="hivecenter")
    except (CommandFailed, PermissionError, NotADirectoryError, FileExistsError) as error:
        sys.exit(f"hivecenter: {error}")
