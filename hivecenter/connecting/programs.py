"""What each program's settings need. None of it holds the token: the commands find that through the connection."""

import json
from pathlib import Path

from hivecenter.connecting import files
from hivecenter.connecting.connection import Connection, Program, Tools
from hivecenter.connecting.edits import Entry, Hook, Member
from hivecenter.connecting.files import File, OwnFile, SettingsFile
from hivecenter.hooks import TIMEOUT_SECONDS
from hivecenter.hooks.start import CAP

NEXT_STEPS = {
    Program.CLAUDE: "Start `claude` in this folder.",
    Program.CODEX: "Start `codex` in this folder, trust the folder, and approve the new hooks under /hooks.",
    Program.OPENCODE: "Start `opencode` in this folder.",
}


def settings(connection: Connection) -> list[File]:
    by_program = {Program.CLAUDE: _claude, Program.CODEX: _codex, Program.OPENCODE: _opencode}
    return by_program[Program(connection.program)](connection)


def _claude(connection: Connection) -> list[File]:
    server = {
        "type": "http",
        "url": _address(connection),
        "headersHelper": connection.shell_command("hook", "headers"),
        "alwaysLoad": True,
    }
    approval = Member("enabledMcpjsonServers", connection.server_name)
    return [
        SettingsFile(".mcp.json", [Entry("mcpServers", connection.server_name, server)]),
        SettingsFile(".claude/settings.local.json", [approval, *_hooks(connection)]),
    ]


def _codex(connection: Connection) -> list[File]:
    # Codex waits only briefly for its tools before the first turn, which is too short to start the bridge.
    server = {"url": _address(connection), "http_headers_helper": connection.shell_command("hook", "headers")}
    return [
        SettingsFile(".codex/config.toml", [Entry("mcp_servers", connection.server_name, server)]),
        # By default Codex cuts the middle out of a long briefing.
        SettingsFile(".codex/hooks.json", _hooks(connection, additionalContextLimit=CAP)),
    ]


def _opencode(connection: Connection) -> list[File]:
    server = {"type": "local", "command": bridge_command(connection), "environment": connection.environment}
    options = {"command": connection.command("hook"), "env": connection.environment, "gate": connection.gate}
    plugin = Path(__file__).with_name("opencode.js").read_text().replace("OPTIONS", json.dumps(options))
    return [
        SettingsFile(_opencode_config(connection), [Entry("mcp", connection.server_name, server)]),
        OwnFile(".opencode/plugins/hivecenter.js", plugin),
    ]


def _opencode_config(connection: Connection) -> str:
    """opencode allows comments, which rewriting the file would lose. It merges in the second file too."""
    usual, second = "opencode.json", ".opencode/opencode.json"
    if connection.after:
        return usual if usual in connection.after else second
    try:
        SettingsFile(usual, []).parsed(files.read(connection.project, usual) or "")
    except ValueError:
        return second
    return usual


def _address(connection: Connection) -> str:
    return f"{connection.url}/mcp" + "?tools=ruflo" * (connection.tools == Tools.RUFLO)


def bridge_command(connection: Connection) -> list[str]:
    return connection.command("mcp", *(["--tools", "ruflo"] if connection.tools == Tools.RUFLO else []))


def _hooks(connection: Connection, **start_options: int) -> list[Hook]:
    def handler(name: str) -> dict[str, object]:
        return {"type": "command", "command": connection.shell_command("hook", name), "timeout": TIMEOUT_SECONDS}

    gate = [Hook("PreToolUse", "Bash", handler("gate"))] if connection.gate else []
    return [Hook("SessionStart", None, handler("start") | start_options), *gate]
