"""Erasing from a terminal."""

import sys
from typing import Annotated
from urllib.parse import quote

import typer

from hivecenter.cli.client import HiveOption, JsonOption, connect
from hivecenter.errors import CommandFailed
from hivecenter.terminal import say, show, show_json

app = typer.Typer()


@app.command()
def erase(
    entry: Annotated[
        str | None, typer.Argument(help="Such as M-12. Without one, the text to erase is read from standard input.")
    ] = None,
    secret: Annotated[bool, typer.Option("--secret", help="Only the entry's credentials. The rest stays.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase an entry or a string from a hive, with every copy. It cannot be undone."""
    client = connect(hive)
    if not yes and not sys.stdin.isatty():
        raise CommandFailed("Erasing cannot be undone. Add --yes to go ahead.")
    if entry is None:
        # Not an argument, which would stay in the shell's history.
        text = typer.prompt("Text to erase", hide_input=True) if sys.stdin.isatty() else sys.stdin.read()
    if not yes:
        typer.confirm(f"Erase {entry or 'it'} for good?", abort=True)
    if entry is None:
        report = client.post("/erase", text=text)
    elif secret:
        report = client.post(f"/entries/{quote(entry, safe='')}/erase-secret")
    else:
        report = client.delete(f"/entries/{quote(entry, safe='')}")
    if as_json:
        show_json(report)
        return
    for warning in report["warnings"]:
        say(warning)
    show(f"Erased from {sum(report['places'].values())} places. Entries: {', '.join(report['entries']) or 'none'}.")
    show("Copies may remain here:")
    for place in report["beyond_reach"]:
        show(f"  {place}")
