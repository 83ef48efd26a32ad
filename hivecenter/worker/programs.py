"""The coding agents that are known by name, and what makes each ask before it acts."""

import json
import os
import secrets
import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hivecenter.errors import CommandFailed
from hivecenter.worker.git import LOCATORS

# With the user's token, an agent could answer its own permission requests.
WITHHELD = ("HIVECENTER_TOKEN", *LOCATORS)


def _opencode_settings(writes: bool) -> dict[str, str]:
    change = "ask" if writes else "deny"
    return {
        # This variable outranks a repository's own settings. A sub-agent's requests would never reach us.
        "OPENCODE_PERMISSION": json.dumps({"edit": change, "bash": change, "webfetch": "ask", "task": "deny"}),
        # It listens on a port, which is otherwise open to every local user.
        "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(),
    }


@dataclass(frozen=True)
class Program:
    """Something that speaks the Agent Client Protocol on its standard streams."""

    name: str
    command: tuple[str, ...]
    package: str | None = None
    reading_mode: str | None = None
    writing_mode: str | None = None
    settings: Callable[[bool], Mapping[str, str]] = lambda writes: {}
    # It reports a provider's refusal as an ordinary message, which only the lack of usage gives away.
    hides_errors: bool = False

    def mode(self, writes: bool) -> str | None:
        return self.writing_mode if writes else self.reading_mode

    def environment(self, folder: Path, writes: bool) -> dict[str, str]:
        """The user's own, so that their login works."""
        inherited = {name: value for name, value in os.environ.items() if name not in WITHHELD}
        return {**inherited, **self.settings(writes), "PWD": str(folder)}


KNOWN = {
    program.name: program
    for program in (
        Program("claude", ("claude-agent-acp",), "@agentclientprotocol/claude-agent-acp", "default", "default"),
        Program(
            "codex", ("codex-acp",), "@agentclientprotocol/codex-acp", "read-only", "workspace-write", hides_errors=True
        ),
        Program("opencode", ("opencode", "acp"), "opencode-ai", settings=_opencode_settings),
    )
}


def choose(agent: str | None, command: str | None) -> Program:
    """With both, the command starts that agent."""
    if agent is None and command is None:
        raise CommandFailed(f"Name a coding agent with --agent ({', '.join(KNOWN)}), or give its --command.")
    program = Program("worker", ()) if agent is None else KNOWN.get(agent.strip().lower())
    if program is None:
        raise CommandFailed(f"--agent {agent} is unknown. Choose one of {', '.join(KNOWN)}, or give its --command.")
    try:
        executable, *arguments = program.command if command is None else shlex.split(command)
    except ValueError as error:
        raise CommandFailed(f"--command {command!r} is not a command line. Check its quotes.") from error
    if (found := shutil.which(Path(executable).expanduser())) is None:
        remedy = f"Install it with `npm install -g {program.package}`." if command is None else "Check --command."
        raise CommandFailed(f"{executable} was not found. {remedy}")
    # It starts in a worktree, where a relative path would mean something else.
    return replace(program, command=(str(Path(found).absolute()), *map(_anchored, arguments)))


def _anchored(argument: str) -> str:
    path = Path(argument)
    return str(path.absolute()) if path.suffix and os.path.isfile(path) else argument  # noqa: PTH113
