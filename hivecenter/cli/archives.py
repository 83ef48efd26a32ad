"""Export, import and checkpoints."""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Annotated, Any
from urllib.parse import quote

import typer

from hivecenter.cli.client import HiveOption, JsonOption, every_page, path_to
from hivecenter.limits import MAX_ARCHIVE_BYTES
from hivecenter.terminal import say, show, show_json
from hivecenter_client.errors import HiveError, failure
from hivecenter_client.rest import Client, connect, read_json

app = typer.Typer()
checkpoints = typer.Typer()
app.add_typer(checkpoints, name="checkpoint")

SourceHive = Annotated[str | None, typer.Option("--hive", help="The hive's slug. Not needed if there is only one.")]
NewTokens = Annotated[bool, typer.Option("--new-tokens", help="Also give each agent a new token, and print it.")]


@app.command()
def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write, or - for standard output.")],
    wanted: Annotated[str, typer.Option("--format", help="hivecenter, ruflo or store.")] = "hivecenter",
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a whole hive to a file, without its tokens or logins."""
    client = connect(hive)
    if str(output) == "-":
        _download(client, "/export", sys.stdout.buffer, format=wanted)
        return
    target = output.resolve()
    if target.exists() and not target.is_file():
        raise HiveError(f"{output} is not a plain file. Name one, or use - for standard output.")
    try:
        # An earlier export under that name stays until this one is whole.
        with TemporaryDirectory(dir=target.parent, prefix=".hivecenter-") as folder:
            draft = Path(folder, target.name)
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                _download(client, "/export", file, format=wanted)
                file.flush()
                os.fsync(file.fileno())
            size = draft.replace(target).stat().st_size
    except OSError as error:
        raise HiveError(f"Cannot write {output}: {error.strerror}.") from error
    show_json({"path": str(target), "bytes": size}) if as_json else show(f"Wrote {output} ({size:,} bytes).")


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="Our archive, ruflo's or a hive-mind.json; - for standard input.")],
    hive: Annotated[
        str | None, typer.Option("--hive", envvar="HIVECENTER_HIVE", help="The new hive's slug. By default the file's.")
    ] = None,
    keep_people: Annotated[
        bool, typer.Option("--keep-people", help="Let this server's people in, where the file names them.")
    ] = False,
    new_tokens: NewTokens = False,
    as_json: JsonOption = False,
) -> None:
    """Make a new, paused hive from a file: all of it, or nothing."""
    client = Client.from_environment()
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
            if os.fstat(source.fileno()).st_size > MAX_ARCHIVE_BYTES:
                raise HiveError(f"{file} is too large: an archive may hold {MAX_ARCHIVE_BYTES >> 20} MiB unpacked.")
            # A pipe has no length, which the client would take for 0.
            content = source if source.seekable() else source.read(MAX_ARCHIVE_BYTES + 1)
            imported = _post(client, "/imports", content, slug=hive or "", keep_people=keep_people)
    except OSError as error:
        raise HiveError(f"Cannot read {file}: {error.strerror}.") from error
    _report(client, imported, new_tokens, as_json)


@checkpoints.callback(invoke_without_command=True)
def checkpoint(
    context: typer.Context,
    name: Annotated[str | None, typer.Option(help="Ends its id, to tell it from others.")] = None,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep an archive of the hive in the server's home folder."""
    if context.invoked_subcommand:
        # So that `checkpoint --hive SLUG list` means that hive, whatever the environment says.
        context.obj = hive
        context.default_map = {context.invoked_subcommand: {"as_json": as_json}}
        return
    saved = _post(connect(hive), "/checkpoints", json.dumps({"name": name}).encode())
    show_json(saved) if as_json else show(_line(saved))


@checkpoints.command("list")
def list_checkpoints(context: typer.Context, hive: SourceHive = None, as_json: JsonOption = False) -> None:
    """Show the hive's checkpoints, newest first."""
    items = every_page(connect(hive or context.obj), "/checkpoints")
    if as_json:
        show_json({"items": items, "next": None})
    elif items:
        show("\n".join(map(_line, items)))
    else:
        say("There is no checkpoint yet. `hivecenter checkpoint` saves one.")


@checkpoints.command()
def restore(
    context: typer.Context,
    checkpoint_id: Annotated[str, typer.Argument(metavar="ID", help="The id of a checkpoint of this hive.")],
    slug: Annotated[str, typer.Option("--as", help="The new hive's slug.")],
    hive: SourceHive = None,
    new_tokens: NewTokens = False,
    as_json: JsonOption = False,
) -> None:
    """Make a new, paused hive from a checkpoint."""
    client, path = connect(hive or context.obj), f"{path_to('checkpoints', checkpoint_id)}/restore"
    _report(client, _post(client, path, json.dumps({"slug": slug}).encode()), new_tokens, as_json)


def _post(client: Client, path: str, body: bytes | IO[bytes], **query: Any) -> Any:
    """It has no timeout, because a large archive takes long."""
    with client.request(
        "POST", client.address(path, **query), body, {"Content-Type": "application/json"}, None
    ) as reply:
        return read_json(reply)


def _download(client: Client, path: str, file: IO[bytes], **query: str) -> None:
    with client.request("GET", client.address(path, **query), timeout=None) as reply:
        if reply.status >= 300 or not reply.content_type.startswith("application/"):
            raise failure(client.url, reply.status, reply.content_type, reply.read())
        file.writelines(reply.blocks())


def _report(client: Client, imported: dict[str, Any], new_tokens: bool, as_json: bool) -> None:
    slug, hive = imported["slug"], client.in_hive(imported["slug"])
    if new_tokens:
        tokens = {name: hive.post(f"/agents/{quote(name)}/token")["token"] for name in imported["without_token"]}
        imported |= {"tokens": tokens, "without_token": []}
    if as_json:
        show_json(imported)
        return
    counts = ", ".join(f"{part} {count:,}" for part, count in imported["counts"].items())
    show(f"Made the hive {slug}, paused: {counts or 'empty'}.")
    for name, token in imported.get("tokens", {}).items():
        show(f"{name}  {token}")
    for warning in imported["warnings"]:
        say(warning)
    if names := imported["without_token"]:
        say(f"An archive holds no tokens. Give new ones to {', '.join(names)} at {client.url}/h/{slug}/agents/")
    say(f"Continue it with: hivecenter resume --hive {slug}")


def _line(saved: dict[str, Any]) -> str:
    return f"{saved['id']}  {saved['bytes']:,} bytes"
