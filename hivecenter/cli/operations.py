"""Commands for running a server in production."""

import os
from pathlib import Path
from typing import Annotated

import typer

from hivecenter.errors import CommandFailed
from hivecenter.home import Home
from hivecenter.terminal import say

app = typer.Typer()

SHARED = ("DATABASE_URL", "REDIS_URL", "HIVECENTER_SECRET_KEY")


@app.command()
def serve(
    role: Annotated[str, typer.Argument(help="web, upkeep, models or beat.")],
    host: Annotated[str, typer.Option(help="The address that `web` listens on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    proxy_headers: Annotated[
        bool, typer.Option("--proxy-headers", help="Trust X-Forwarded-For and X-Forwarded-Proto. Only behind a proxy.")
    ] = False,
) -> None:
    """Run one process of a server, under your own supervisor."""
    from hivecenter.local.roles import Role, command
    from hivecenter.local.stack import environment

    if role.lower() not in list(Role):
        raise CommandFailed(f"There is no role {role!r}. Choose one of {', '.join(Role)}.")
    if missing := [name for name in SHARED if not os.environ.get(name)]:
        raise CommandFailed(f"Set {' and '.join(missing)}, the same for every process. Or use `hivecenter up`.")
    arguments, env = command(Role(role.lower()), host, port, proxy_headers=proxy_headers), environment(Home.locate())
    os.chdir("/")  # daphne and Celery import from their working directory.
    os.execve(arguments[0], arguments, env)


@app.command()
def backup(file: Path) -> None:
    """Write the whole database to a file. The server may be running."""
    from hivecenter.local.backups import back_up

    back_up(Home.locate(), file, say)
    say(f"Wrote {file}. It holds every hive and the hashes of all tokens, so keep it private.")


@app.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Load a backup into a new home folder or an empty database, and migrate it."""
    from hivecenter.local.backups import restore as load

    load(Home.locate(), file, say)
    say("Restored. Tokens and passwords work as they did.")
