"""Commands for the machine that runs the server."""

import os
import shlex
import subprocess
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hivecenter.cli.client import HiveOption, JsonOption
from hivecenter.cli.work import AgentOption, CommandOption, NoSandboxOption, SeatsOption
from hivecenter.home import Home
from hivecenter.terminal import say, show
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import Client, connect
from hivecenter_client.settings import SavedProject

app = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
WebProcesses = Annotated[int | None, typer.Option(min=1, max=16, help="By default one for every two cores, up to 4.")]

SHARED = ("DATABASE_URL", "REDIS_URL", "HIVECENTER_SECRET_KEY")


class Manager(StrEnum):
    SYSTEMD = "systemd"
    LAUNCHD = "launchd"


@app.command()
def up(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Also play the scripted demo.")] = False,
    web_processes: WebProcesses = None,
) -> None:
    """Start everything and print a sign-in link. Ctrl-C stops it."""
    from hivecenter.demo import play
    from hivecenter.local.server import default_web_processes, serve

    home = Home.locate()

    def ready(url: str, link: str) -> None:
        show(f"\nHivecenter is ready at {url}\nSign in (the link works once): {link}\n")
        if demo:
            try:
                play(Client(url, home.token_file.read_text()))
            except HiveError as error:
                say(f"The demo stopped: {error}")

    serve(home, host, port, say, ready, web_processes or default_web_processes())


@app.command()
def down() -> None:
    """Stop the server that `up` or `init` started, from any terminal."""
    from hivecenter.local.server import shut_down

    home = Home.locate()
    show("Hivecenter has stopped." if shut_down(home, say) else f"No server is running from {home.path}.")


@app.command()
def service(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    web_processes: WebProcesses = None,
    manager: Annotated[
        Manager | None, typer.Option("--for", case_sensitive=False, help="By default this system's.")
    ] = None,
    worker: Annotated[
        bool, typer.Option("--worker", help="For this repository's worker, on this branch, instead of the server.")
    ] = False,
    agent: AgentOption = None,
    command: CommandOption = None,
    seats: SeatsOption = None,
    no_sandbox: NoSandboxOption = False,
    hive: HiveOption = None,
) -> None:
    """Print a systemd unit or a launchd job that keeps the server running, or with --worker a worker."""
    from hivecenter.local import units

    home = Home.locate()
    if worker:
        name, folder, base, hive = _worker_here(agent, command, hive)
        flags = _flags(base=base, hive=hive, agent=agent, command=command and _anchored(agent, command), seats=seats)
        unit = units.Service.of_worker(home, name, folder, flags + ["--no-sandbox"] * no_sandbox)
    elif agent or command or seats or no_sandbox:
        raise HiveError("--agent, --command, --seats and --no-sandbox are a worker's. Give --worker too.")
    else:
        unit = units.Service.of_server(home, _flags(host=host, port=port, web_processes=web_processes))
    if manager == Manager.LAUNCHD or (manager is None and sys.platform == "darwin"):
        home.create()  # launchd makes no folder for the job's log.
        show(units.launchd_job(unit))
    else:
        show(units.systemd_unit(unit))


def _worker_here(agent: str | None, command: str | None, hive: str | None) -> tuple[str, Path, str, str]:
    """The unit's name, and the worker's folder, base and hive. A restart must not follow the user to another branch."""
    from hivecenter.onboarding import repository_here, slug_for
    from hivecenter.worker.agent import programs

    repository, project = repository_here(), SavedProject.around()
    # This refuses now what would otherwise fail on Saturday.
    programs.choose(*((project.agent, project.command) if project and not (agent or command) else (agent, command)))
    hive = hive or (project.hive if project else connect(None).slug)
    name = "-".join(dict.fromkeys(filter(None, map(slug_for, (hive, repository.name())))))
    return name, repository.root, repository.base, hive


def _anchored(agent: str | None, command: str) -> str:
    from hivecenter import credentials
    from hivecenter.worker.agent import programs

    if credentials.find(command):
        raise HiveError("--command holds a secret, and anyone may read a unit. Give it to `hivecenter init` instead.")
    return shlex.join(programs.choose(agent, command).command)


def _flags(**values: object) -> list[str]:
    return [word for name, value in values.items() if value for word in (f"--{name.replace('_', '-')}", str(value))]


@app.command()
def token() -> None:
    """Print a new personal token of the owner."""
    show(_as_owner("token"))


@app.command()
def login_link() -> None:
    """Print a one-time sign-in link for the owner."""
    show(Home.locate().url() + _as_owner("link"))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False)
def manage(context: typer.Context) -> None:
    """Run any manage.py command against the server's database."""
    run_manage(*context.args)


@app.command()
def demo(
    hive: Annotated[
        str | None, typer.Option(help="The slug of the new hive. By default `demo`, then `demo-2`.")
    ] = None,
    pace: Annotated[float, typer.Option(min=0, help="Seconds between the agents' actions.")] = 0.3,
    as_json: JsonOption = False,
) -> None:
    """Play scripted agents in a new hive, and leave a council for you to decide."""
    from hivecenter.demo import play

    play(Client.from_environment(), hive, pace, as_json)


@app.command()
def serve(
    role: Annotated[str, typer.Argument(help="web, upkeep, models or beat.")],
    host: Annotated[str, typer.Option(help="The address that `web` listens on.")] = "127.0.0.1",
    port: Port = 8000,
    proxy_headers: Annotated[
        bool, typer.Option("--proxy-headers", help="Trust X-Forwarded-For and X-Forwarded-Proto. Only behind a proxy.")
    ] = False,
) -> None:
    """Run one process of a server, under your own supervisor."""
    from hivecenter.local.server import Role, allow_many_open_files, command
    from hivecenter.local.services import environment

    if role.lower() not in list(Role):
        raise HiveError(f"There is no role {role!r}. Choose one of {', '.join(Role)}.")
    if missing := [name for name in SHARED if not os.environ.get(name)]:
        raise HiveError(f"Set {' and '.join(missing)}, the same for every process. Or use `hivecenter up`.")
    arguments, env = command(Role(role.lower()), host, port, proxy_headers=proxy_headers), environment(Home.locate())
    os.chdir("/")  # daphne and Celery import from their working directory.
    allow_many_open_files()
    os.execve(arguments[0], arguments, env)


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="The file to write.")]) -> None:
    """Write the whole database to a file. The server may be running."""
    from hivecenter.local.backups import back_up

    back_up(Home.locate(), file, say)
    say(f"Wrote {file}. It holds every hive and the hashes of all tokens, so keep it private.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A file that `backup` wrote.")],
) -> None:
    """Load a backup into a new home folder or an empty database, and migrate it."""
    from hivecenter.local.backups import restore as load

    load(Home.locate(), file, say)
    say("Restored. Tokens and passwords work as they did.")


def run_manage(*arguments: str) -> None:
    from hivecenter.local.services import PYTHON, reach_services

    with reach_services(Home.locate(), say) as env:
        status = subprocess.run([*PYTHON, "django", *arguments], env=env, check=False).returncode
    raise typer.Exit(status)


def _as_owner(action: str) -> str:
    from hivecenter.local.services import django, reach_services

    with reach_services(Home.locate(), say) as env:
        return django(env, "owner", action)
