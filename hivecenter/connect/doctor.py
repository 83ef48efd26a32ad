"""Try each link between a program and its hive, by the very commands that its settings name."""

import json
import os
import subprocess
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from hivecenter.connect import enrolment, programs, settings_files
from hivecenter.connect.connection import Connection, Program
from hivecenter.hooks import TIMEOUT_SECONDS
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import Client


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def of_client(client: Client) -> Iterator[Check]:
    return _until_one_fails({"token": partial(_token, client), "round trip": partial(_round_trip, client)})


def of_connection(connection: Connection) -> Iterator[Check]:
    checks = {
        "settings": partial(_settings, connection),
        "token": partial(_token, connection.client),
        "tools": partial(_tools, connection),
        "round trip": partial(_round_trip, connection.client),
        "start hook": partial(_start_hook, connection),
    }
    return _until_one_fails(checks | ({"gate hook": partial(_gate_hook, connection)} if connection.gate else {}))


def _until_one_fails(checks: Mapping[str, Callable[[], str]]) -> Iterator[Check]:
    for name, check in checks.items():
        try:
            yield Check(name, True, check())
        except HiveError as error:
            yield Check(name, False, str(error))
            return


def _settings(connection: Connection) -> str:
    written = enrolment.reach_new_worktrees(connection)
    for file in programs.settings(connection):
        if (text := settings_files.read(connection.project, file.name)) != file.merged(text):
            raise HiveError(f"{file.name} lacks our part. Run `hivecenter connect {connection.program}` again.")
    return ", ".join(f"{name} (written now)" if name in written else name for name in connection.after)


def _token(client: Client) -> str:
    agent = enrolment.identify(client)
    return f"{agent.name}, {agent.rank} in the hive {agent.hive} at {client.url}"


def _tools(connection: Connection) -> str:
    if connection.program in (Program.CLAUDE, Program.CODEX):
        if _run(connection, connection.command("hook", "headers")) != connection.client.headers:
            raise HiveError("The headers helper gave another token.")
        listed = enrolment.over_mcp(connection.client, "tools/list", connection.tools)
    else:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        listed = _run(connection, programs.bridge_command(connection), request).get("result")
    if not listed:
        raise HiveError("The bridge, `hivecenter mcp`, listed no tools.")
    return f"{len(listed['tools'])} listed over MCP"


def _round_trip(client: Client) -> str:
    """Writes over MCP and reads over REST. The entry is a metric that only its writer gets, and lasts a minute."""
    agent, mark = enrolment.identify(client), uuid.uuid4().hex[:8]
    probe = {"kind": "metric", "content": f"hivecenter doctor {mark}", "ttl_seconds": 60, "to": [agent.name]}
    result = enrolment.over_mcp(client, "tools/call", name="remember", arguments=probe | {"session": f"doctor-{mark}"})
    refused, reply = result["isError"], json.loads(result["content"][0]["text"])
    if refused and reply["status"] == HTTPStatus.FORBIDDEN:
        return f"called a tool over MCP, but wrote nothing: {reply['detail']}"
    if refused:
        raise HiveError(reply["detail"])
    entry = client.get(f"/entries/{reply['id']}")
    if (entry["content"], entry["author"]) != (probe["content"], agent.name):
        raise HiveError(f"{entry['label']} came back changed.")
    return f"wrote {entry['label']} over MCP, and read it back over REST"


def _start_hook(connection: Connection) -> str:
    output = _run(connection, connection.command("hook", "start"))
    if "systemMessage" in output:
        raise HiveError(output["systemMessage"])
    return f"a briefing of {len(output['hookSpecificOutput']['additionalContext']):,} characters"


def _gate_hook(connection: Connection) -> str:
    event = {"cwd": connection.project, "tool_input": {"command": "git commit --dry-run"}}
    if denial := _run(connection, connection.command("hook", "gate"), event):
        raise HiveError(denial["hookSpecificOutput"]["permissionDecisionReason"])
    paths = connection.client.get("")["policy"]["trigger_paths"]
    return f"guards {', '.join(paths)}" if paths else "runs, but the hive has no trigger_paths, so it denies nothing"


def _run(connection: Connection, command: list[str], message: object = None) -> Any:
    given, env = json.dumps(message) + "\n", os.environ | connection.environment
    run = partial(subprocess.run, cwd=connection.project, env=env, timeout=TIMEOUT_SECONDS, check=True)
    try:
        return json.loads(run(command, input=given, capture_output=True, text=True).stdout or "{}")
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise HiveError(f"{error} Run `hivecenter connect {connection.program}` again.") from error
