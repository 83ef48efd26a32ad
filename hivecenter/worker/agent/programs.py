"""The coding agents that are known by name, and what makes each ask before it acts."""

import json
import os
import secrets
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hivecenter.worker.agent import accounts, tools
from hivecenter.worker.agent.accounts import Account
from hivecenter_client.errors import HiveError

# They only look, or keep notes in the session.
OPENCODE_HARMLESS = ("read", "glob", "grep", "list", "lsp", "skill", "todoread", "todowrite", "invalid")


@dataclass(frozen=True)
class Situation:
    # Whether the step may change files and run commands.
    acts: bool
    sandboxed: bool
    # The user's checkout, and the folder in it where the agent starts.
    projects: Sequence[Path] = ()


@dataclass(frozen=True)
class Setup:
    """How a program is started for one step."""

    mode: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    # The program's own additions to `session/new`.
    session: Mapping[str, Any] = field(default_factory=dict)


def _claude(situation: Situation) -> Setup:
    # It does not ask about what its settings allow, so a step that only reads must not have these tools at all.
    acting = [] if situation.acts else ["Bash", "Monitor", "Edit", "Write", "NotebookEdit"]
    # The checkout's local settings hold the hooks and the "don't ask again" rules of the user's own sessions.
    options: dict[str, Any] = {"settingSources": ["user", "project"]}
    options["disallowedTools"] = ["EnterWorktree", "EnterPlanMode", *acting]
    variables = {}
    if situation.sandboxed:
        options["sandbox"], variables = {"enabled": False}, {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return Setup("default", variables, {"claudeCode": {"options": options}})


def _codex(situation: Situation) -> Setup:
    """Its own sandbox does not start inside ours under root, and would keep it from git and from package sources."""
    return Setup("agent-full-access" if situation.sandboxed else "workspace-write" if situation.acts else "read-only")


def _opencode(situation: Situation) -> Setup:
    """A repository's settings can outrank the global rules, but not those of a mode whose name they do not know."""
    mode, given = f"hivecenter-{secrets.token_hex(4)}", os.environ.get("OPENCODE_CONFIG_CONTENT", "")
    settings = accounts.parsed(given, "OPENCODE_CONFIG_CONTENT")
    settings.setdefault("agent", {})[mode] = {"mode": "primary", "permission": _opencode_rules(situation)}
    settings["plugin"] = [*settings.get("plugin", ()), accounts.OPENCODE_USAGE.as_uri()]
    # It listens on a port, which without a password is open to every local user.
    variables = {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe()}
    return Setup(mode, variables | {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"})


def _opencode_rules(situation: Situation) -> dict[str, Any]:
    """The last rule that matches counts. The user's rules come after ours, and what they allow is still asked for."""
    rules: dict[str, Any] = {"*": "ask"} | dict.fromkeys(OPENCODE_HARMLESS, "allow")

    def add(tool: str, action: Any) -> None:
        earlier = rules.pop(tool, {})
        if isinstance(action, dict):
            earlier = earlier if isinstance(earlier, dict) else {"*": earlier}
            action = earlier | {pattern: at_most_ask(tool, each) for pattern, each in action.items()}
        rules[tool] = action if isinstance(action, dict) else at_most_ask(tool, action)

    def at_most_ask(tool: str, action: Any) -> str:
        return "deny" if action in ("deny", False) else "allow" if tool in OPENCODE_HARMLESS else "ask"

    for settings in accounts.opencode_settings(*situation.projects):
        for scope in (settings, settings.get("agent", {}).get("build", {})):
            permission = scope.get("permission", {})
            table = permission if isinstance(permission, dict) else {"*": permission}
            for tool, action in (*scope.get("tools", {}).items(), *table.items()):
                add("edit" if tool in ("write", "patch") else tool, action)
    # A sub-agent would not be bound by these rules, and nobody is there to answer a question.
    for tool in ("task", "question", "plan_enter", "plan_exit", *(() if situation.acts else ("edit", "bash"))):
        add(tool, "deny")
    return rules | {f"{tools.SERVER}_*": "allow"}


@dataclass(frozen=True)
class Program:
    """Something that speaks the Agent Client Protocol on its standard streams."""

    name: str
    command: tuple[str, ...]
    package: str | None = None
    setup: Callable[[Situation], Setup] = lambda situation: Setup()
    account: Callable[[], Account] = accounts.of_another


KNOWN = {
    program.name: program
    for program in (
        Program("claude", ("claude-agent-acp",), "@agentclientprotocol/claude-agent-acp", _claude, accounts.of_claude),
        Program("codex", ("codex-acp",), "@agentclientprotocol/codex-acp", _codex, accounts.of_codex),
        Program("opencode", ("opencode", "acp"), "opencode-ai", _opencode, accounts.of_opencode),
    )
}


def choose(agent: str | None, command: str | None) -> Program:
    """With both, the command starts that agent."""
    if agent is None and command is None:
        raise HiveError(
            f"Name a coding agent with --agent ({', '.join(KNOWN)}), or give its --command. "
            "`hivecenter init` finds one, and remembers it."
        )
    program = Program("worker", ()) if agent is None else KNOWN.get(agent.strip().lower())
    if program is None:
        raise HiveError(f"--agent {agent} is unknown. Choose one of {', '.join(KNOWN)}, or give its --command.")
    try:
        executable, *arguments = program.command if command is None else shlex.split(command)
    except ValueError as error:
        raise HiveError(f"--command {command!r} is not a command line. Check its quotes.") from error
    if (found := shutil.which(Path(executable).expanduser())) is None:
        remedy = f"Install it with `npm install -g {program.package}`." if command is None else "Check --command."
        raise HiveError(f"{executable} was not found. {remedy}")
    if agent is None and (same := [each for each in KNOWN.values() if each.command[0] == Path(found).name]):
        program = replace(same[0], name=program.name)
    # It starts in a worktree, where a relative path would mean something else.
    return replace(program, command=(str(Path(found).absolute()), *map(_anchored, arguments)))


def _anchored(argument: str) -> str:
    path = Path(argument)
    return str(path.absolute()) if path.suffix and os.path.isfile(path) else argument  # noqa: PTH113
