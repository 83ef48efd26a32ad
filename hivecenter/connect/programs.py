"""What each program's settings need. None of it holds the token: the commands find that through the connection."""

import json
from dataclasses import replace
from pathlib import Path

from hivecenter.connect import settings_files
from hivecenter.connect.connection import Connection, Program, Tools
from hivecenter.connect.settings_files import Edit, Entry, File, Hooks, Member, OwnFile, SettingsFile
from hivecenter.hooks import TIMEOUT_SECONDS
from hivecenter.hooks.memory import CAP

Handlers = dict[str | None, dict[str, object]]

NEXT_STEPS = {
    Program.CLAUDE: "Start `claude` in this folder.",
    Program.CODEX: "Start `codex` in this folder, trust the folder, and approve the new hooks under /hooks.",
    Program.OPENCODE: "Start `opencode` in this folder.",
    Program.GEMINI: "Start `gemini` in this folder, and trust the folder.",
}
# The agent may call these without asking, or saving what it learned would need a person each time.
MEMORY_TOOLS = ("briefing", "recall", "get", "remember")
RUFLOS_MEMORY_TOOLS = ("memory_search", "memory_store")


def settings(connection: Connection) -> list[File]:
    by_program = {Program.CLAUDE: _claude, Program.CODEX: _codex, Program.OPENCODE: _opencode, Program.GEMINI: _gemini}
    files = by_program[Program(connection.program)](connection)
    worktrees = [folder for folder in connection.worktrees if Path(folder, ".git").exists()]
    return [*files, *(replace(file, name=f"{folder}/{file.name}") for folder in worktrees for file in files)]


def bridge_command(connection: Connection) -> list[str]:
    return connection.command("mcp", *(["--tools", connection.tools] if connection.tools != Tools.DEFAULT else []))


def _claude(connection: Connection) -> list[File]:
    server = {
        "type": "http",
        "url": _address(connection),
        "headersHelper": connection.shell_command("hook", "headers"),
        "alwaysLoad": True,
    }
    approval = Member("enabledMcpjsonServers", connection.server_name)
    tools = MEMORY_TOOLS if connection.tools == Tools.DEFAULT else RUFLOS_MEMORY_TOOLS
    allowed = [Member("allow", f"mcp__{connection.server_name}__{tool}", "permissions") for tool in tools]
    gate = _handler(connection, "gate", onFailure="block")
    hooks = _hooks(connection, {"Bash": gate, "Monitor|PowerShell": gate})
    return [
        SettingsFile(".mcp.json", [Entry("mcpServers", connection.server_name, server)]),
        SettingsFile(".claude/settings.local.json", [approval, *allowed, *hooks]),
    ]


def _codex(connection: Connection) -> list[File]:
    # Codex waits only briefly for its tools before the first turn, which is too short to start the bridge.
    server = {"url": _address(connection), "http_headers_helper": connection.shell_command("hook", "headers")}
    return [
        SettingsFile(".codex/config.toml", [Entry("mcp_servers", connection.server_name, server)]),
        # By default Codex cuts the middle out of a long briefing.
        SettingsFile(
            ".codex/hooks.json", _hooks(connection, {"Bash": _handler(connection, "gate")}, additionalContextLimit=CAP)
        ),
    ]


def _opencode(connection: Connection) -> list[File]:
    server = {"type": "local", "command": bridge_command(connection), "environment": connection.environment}
    options: dict[str, object] = {"command": connection.command("hook"), "env": connection.environment}
    options |= {"gate": connection.gate, "capture": connection.capture, "askInPanel": connection.ask_in_panel}
    plugin = Path(__file__).with_name("opencode.js").read_text().replace("OPTIONS", json.dumps(options))
    return [
        SettingsFile(_opencode_config(connection), [Entry("mcp", connection.server_name, server)]),
        OwnFile(".opencode/plugins/hivecenter.js", plugin),
    ]


def _gemini(connection: Connection) -> list[File]:
    def run(name: str) -> dict[str, object]:
        return _handler(connection, name, timeout=TIMEOUT_SECONDS * 1000) | {"name": f"hivecenter-{name}"}

    program, *arguments = bridge_command(connection)
    # A project cannot allow single tools: its policies are ignored, and `tools.allowed` is deprecated.
    server = {"command": program, "args": arguments, "env": connection.environment, "trust": True}
    gate: Handlers = {"run_shell_command": run("gate")} if connection.gate else {}
    edits: list[Edit] = [
        Entry("mcpServers", connection.server_name, server),
        Hooks("SessionStart", {None: run("start")}),
        Hooks("BeforeAgent", {None: run("prompt")}),
        Hooks("BeforeTool", {"invoke_agent": run("start"), **gate}),
        *([Hooks("AfterAgent", {None: run("stop")})] if connection.capture else []),
    ]
    return [SettingsFile(".gemini/settings.json", edits)]


def _opencode_config(connection: Connection) -> str:
    """opencode allows comments, which rewriting the file would lose. It merges in the second file too."""
    usual, second = "opencode.json", ".opencode/opencode.json"
    if connection.after:
        return usual if usual in connection.after else second
    try:
        SettingsFile(usual, []).parsed(settings_files.read(connection.project, usual) or "")
    except ValueError:
        return second
    return usual


def _address(connection: Connection) -> str:
    return f"{connection.url}/mcp" + f"?tools={connection.tools}" * (connection.tools != Tools.DEFAULT)


def _handler(connection: Connection, name: str, timeout: int = TIMEOUT_SECONDS, **more: object) -> dict[str, object]:
    """Every program blocks on the status 2 and goes on after 1. They differ on others, such as a missing Python's."""
    command = f"{connection.shell_command('hook', name)} || exit {2 if name == 'gate' else 1}"
    return {"type": "command", "command": command, "timeout": timeout, **more}


def _hooks(connection: Connection, gate: Handlers, **for_briefings: int) -> list[Hooks]:
    """Claude Code and Codex name their events alike."""
    start = _handler(connection, "start") | for_briefings
    asking = _handler(connection, "permission", connection.ask_seconds + TIMEOUT_SECONDS)
    return [
        Hooks("SessionStart", {None: start}),
        Hooks("SubagentStart", {None: start}),
        Hooks("UserPromptSubmit", {None: _handler(connection, "prompt")}),
        *([Hooks("Stop", {None: _handler(connection, "stop")})] if connection.capture else []),
        *([Hooks("PermissionRequest", {None: asking})] if connection.ask_in_panel else []),
        *([Hooks("PreToolUse", gate)] if connection.gate else []),
    ]
