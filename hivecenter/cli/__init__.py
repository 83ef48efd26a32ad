"""The `hivecenter` command. Client commands speak REST, and nothing here imports Django."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

from hivecenter import hooks
from hivecenter_client.errors import HiveError

if TYPE_CHECKING:
    from typer import Typer

# The headings of `--help`, each with its commands in order. A command that is missing here is listed under “Commands”.
SECTIONS = {
    "Every day": "init work backlog report inbox run watch log diff merge revert status",
    "Memory": "remember recall ask learn briefing pin unpin correct retract keep",
    "Decisions and reviews": "council decide question follow-up vote put-to-vote gate recheck transcript",
    "What the inbox asks for": "approve refuse answer send-back waive resume cancel dismiss",
    "Set-up": "hive agent model connect doctor schedule spec demo",
    "The server": "up down service login-link token backup restore serve shards manage",
    "A hive's data": "export import checkpoint erase erase-secret eval",
    "What connected programs run": "mcp hook",
}
# The modules of this package that hold commands. They are imported in this order until the command is found.
MODULES = (
    "server",
    "memory",
    "erase",
    "connect",
    "runs",
    "log",
    "councils",
    "gate",
    "work",
    "init",
    "merge",
    "backlog",
    "schedules",
    "reports",
    "inbox",
    "hives",
    "archives",
    "evals",
)


def main() -> None:
    if sys.platform == "win32":
        sys.exit("hivecenter: Windows is not supported. Install it inside WSL 2, where it works as on Linux.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An ASCII locale cannot print all that agents write.
    atexit.register(gc.freeze)  # The process is ending, so its last garbage collections would only delay the caller.
    try:
        match sys.argv[1:]:
            case ["hook", name] if name in hooks.MODULES:
                hooks.run(name)  # A coding agent waits for these, so they do without the argument parser.
            case words:
                application(words[0] if words else None)(prog_name="hivecenter")
    except (HiveError, OSError) as error:
        sys.exit(f"hivecenter: {error}")


def application(asked: str | None = None) -> "Typer":
    """Holds only the command that is asked for, if there is one, because Typer builds a parser for each that it has."""
    import typer
    from typer.core import TyperGroup

    headings = {name: heading for heading, names in SECTIONS.items() for name in names.split()}

    class Sectioned(TyperGroup):
        def format_help(self, ctx: Any, formatter: Any) -> None:
            self.commands = {name: self.commands[name] for name in (*headings, *self.commands) if name in self.commands}
            for name, command in self.commands.items():
                vars(command)["rich_help_panel"] = headings.get(name)
            super().format_help(ctx, formatter)

    app = typer.Typer(
        cls=Sectioned,
        help="A command center for teams of AI agents. To start, run `hivecenter init` in a repository.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", is_eager=True, callback=_version, help="Print the version.")
        ] = False,
    ) -> None:
        pass

    modules = []
    for name in MODULES:
        modules.append(module := import_module(f"{__name__}.{name}").app)
        commands = [each for each in module.registered_commands if (each.name or each.callback.__name__) == asked]
        groups = [each for each in module.registered_groups if asked and each.name == asked]
        if commands or groups:
            app.registered_commands, app.registered_groups = commands, groups
            return app
    for module in modules:
        app.add_typer(module)
    return app


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hivecenter {version('hivecenter')}")
        raise SystemExit
