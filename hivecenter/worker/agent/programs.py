"""The coding agents that are known by name, and what makes each ask before it acts."""

import json
import os
import secrets
import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hivecenter.errors import CommandFailed


@dataclass(frozen=True)
class Setup:
    """How a program is started for one step."""

    mode: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    # The program's own additions to `session/new`.
    session: Mapping[str, Any] = field(default_factory=dict)


def _claude(acts: bool) -> Setup:
    # It does not ask about what its settings allow, so a step that only reads must not have these tools at all.
    withheld = [
        "EnterWorktree",
        "EnterPlanMode",
        *([] if acts else ["Bash", "Monitor", "Edit", "Write", "NotebookEdit"]),
    ]
    return Setup("default", session={"claudeCode": {"options": {"disallowedTools": withheld}}})


def _codex(acts: bool) -> Setup:
    return Setup("workspace-write" if acts else "read-only")


def _opencode(acts: bool) -> Setup:
    """A repository's settings can outrank the global rules, but not those of a mode whose name they do not know."""
    change, mode = "ask" if acts else "deny", f"hivecenter-{secrets.token_hex(4)}"
    # A sub-agent would not be bound by them.
    rules = {"edit": change, "bash": change, "webfetch": "ask", "external_directory": "ask", "task": "deny"}
    try:
        settings = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError as error:
        raise CommandFailed(f"OPENCODE_CONFIG_CONTENT must be plain JSON: {error}") from error
    settings.setdefault("agent", {})[mode] = {"mode": "primary", "permission": rules}
    # It listens on a port, which without a password is open to every local user.
    variables = {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe()}
    return Setup(mode, variables)


@dataclass(frozen=True)
class Program:
    """Something that speaks the Agent Client Protocol on its standard streams."""

    name: str
    command: tuple[str, ...]
    package: str | None = None
    # Takes whether the step may change files and run commands.
    setup: Callable[[bool], Setup] = lambda acts: Setup()


KNOWN = {
    program.name: program
    for program in (
        Program("claude", ("claude-agent-acp",), "@agentclientprotocol/claude-agent-acp", _claude),
        Program("codex", ("codex-acp",), "@agentclientprotocol/codex-acp", _codex),
        Program("opencode", ("opencode", "acp"), "opencode-ai", _opencode),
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
