"""Erasing from a terminal."""

import re
import sys
from typing import Annotated, Any

import typer

from hivecenter.cli.client import HiveOption, JsonOption, connect
from hivecenter.errors import CommandFailed
from hivecenter.terminal import say, show, show_json, standard_input

app = typer.Typer()

LABEL_OR_ID = re.compile(r"M-\d+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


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
    if secret and entry is None:
        raise CommandFailed("--secret needs the entry that holds it, such as M-12.")
    path, client = None if entry is None else _path_of(entry), connect(hive)
    if not yes and not sys.stdin.isatty():
        raise CommandFailed("Erasing cannot be undone. Add --yes to go ahead.")
    if path is None:
        # Not an argument, which would stay in the shell's history.
        text = typer.prompt("Text to erase", hide_input=True, err=True) if sys.stdin.isatty() else standard_input()
    if not yes:
        what = f"the secret in {entry}" if secret else entry or "it"
        typer.confirm(f"Erase {what} from the hive {client.slug} for good?", abort=True, err=True)
    if path is None:
        report = client.post("/erase", text=text)
    else:
        report = client.post(f"{path}/erase-secret") if secret else client.delete(path)
    show_json(report) if as_json else _show(report)


@app.command("erase-secret")
def erase_secret(
    entry: Annotated[str, typer.Argument(metavar="ENTRY", help="Such as M-12.")],
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase the credential that an entry holds, wherever it stands. This cannot be undone."""
    erase(entry, secret=True, yes=not sys.stdin.isatty(), hive=hive, as_json=as_json)
    say("Replace the credential where it was issued, too.")


def _path_of(entry: str) -> str:
    """Anything else may be the secret itself, which an address would carry into the logs of proxies."""
    if not LABEL_OR_ID.fullmatch(entry.strip()):
        raise CommandFailed(
            "That is no entry's label, such as M-12. To erase a text, run `hivecenter erase` alone and paste it when "
            "asked. If it is a secret, remove this command from your shell's history too."
        )
    return f"/entries/{entry.strip()}"


def _show(report: dict[str, Any]) -> None:
    for warning in report["warnings"]:
        say(warning)
    if not (count := sum(report["places"].values())):
        show("Nothing was erased.")
        return
    show(f"Erased from {count} place{'s' * (count != 1)}. Entries: {', '.join(report['entries']) or 'none'}.")
    show("Copies may remain here:")
    for place in report["beyond_reach"]:
        show(f"  {place}")
