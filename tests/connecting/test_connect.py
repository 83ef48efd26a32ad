import json
import subprocess
import tomllib

import pytest

from hivecenter.connect import programs
from hivecenter.connect.connection import Connection

THEIR_HOOK = {"type": "command", "command": "echo hello"}
THEIRS = {
    "claude": {
        ".mcp.json": '\ufeff{\r\n\t"mcpServers": {"other": {"command": "grüß"}}\r\n}\r\n',
        ".claude/settings.local.json": json.dumps({"model": "x", "hooks": {"SessionStart": [{"hooks": [THEIR_HOOK]}]}}),
    },
    "codex": {".codex/config.toml": '# Mine\r\nmodel = "x"  # Fast\r\n\r\n[mcp_servers.other]\r\ncommand = "y"'},
    "opencode": {"opencode.json": '{"theme": "dark", "mcp": {"other": {"type": "local", "command": ["y"]}}}'},
}


def parsed(name, text):
    return tomllib.loads(text) if name.endswith(".toml") else json.loads(text.removeprefix("\ufeff"))


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return all(item in whole for item in part) if isinstance(part, list) else whole == part


def agents(hive):
    return {agent["name"]: agent["rank"] for agent in hive.get("/agents")["items"] if not agent["human"]}


@pytest.mark.parametrize("existing", [False, True])
@pytest.mark.parametrize("program", THEIRS)
def test_twice_changes_nothing_more_keeps_the_users_settings_and_undo_restores_them(
    hive, project, command, program, existing
):
    theirs = THEIRS[program] if existing else {}
    for name, text in theirs.items():
        project.write(name, text)
    before = project.files()
    command("connect", program, "--gate")
    connected, connection, events = project.files(), Connection.find(program, str(project.path)), hive.events()
    assert agents(hive) == {program: "worker"}
    assert all(holds(parsed(name, connected[name]), parsed(name, text)) for name, text in theirs.items())
    assert all("hivecenter" in connected[name] for name in theirs)
    assert connection.token not in str(connected) and hive.token not in str(connected) + connection.file.read_text()
    assert connection.file.stat().st_mode & 0o777 == 0o600

    assert json.loads(command("connect", program.upper(), "--json"))["changed"] == []
    assert (project.files(), Connection.find(program, str(project.path)), hive.events()) == (
        connected,
        connection,
        events,
    )

    command("connect", program, "--undo")
    assert (project.files(), agents(hive), connection.file.exists()) == (before, {}, False)
    assert "is not connected" in command("connect", program, "--undo")


def test_comments_and_layout_survive(hive, project, command):
    commented = '{\n  // Mine\n  "theme": "dark",\n}\n'
    for name, text in (THEIRS["claude"] | THEIRS["codex"] | {"opencode.json": commented}).items():
        project.write(name, text)
    for program in THEIRS:
        command("connect", program)
    files = project.files()
    assert files[".codex/config.toml"].startswith(THEIRS["codex"][".codex/config.toml"])
    assert '\r\n\t"mcpServers"' in files[".mcp.json"] and "grüß" in files[".mcp.json"]
    assert files["opencode.json"] == commented and "hivecenter" in json.loads(files[".opencode/opencode.json"])["mcp"]


@pytest.mark.parametrize("connect_again", [False, True])
def test_undo_keeps_what_the_user_changed_since(hive, project, command, connect_again):
    command("connect", "claude", "--gate")
    command("connect", "codex")
    name, toml = ".claude/settings.local.json", ".codex/config.toml"
    settings = json.loads(project.files()[name]) | {"model": "x"}
    settings["hooks"]["PreToolUse"][0]["hooks"].append(THEIR_HOOK)
    project.write(name, json.dumps(settings))
    project.write(toml, 'model = "x"\n' + project.files()[toml])
    for program in ("claude", "codex"):
        assert not connect_again or "already in place" in command("connect", program)
        command("connect", program, "--undo")
    files = project.files()
    assert json.loads(files[name]) == {
        "model": "x",
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIR_HOOK]}]},
    }
    assert (tomllib.loads(files[toml]), ".mcp.json" in files) == ({"model": "x"}, False)


@pytest.mark.parametrize("text", ['{"hooks": ', "[]", '{"hooks": []}', '{"hooks": {"SessionStart": ["x"]}}'])
def test_settings_that_cannot_be_understood_stop_everything(hive, project, command, text):
    project.write(".claude/settings.local.json", text)
    before = project.files()
    assert "Cannot understand .claude/settings.local.json" in command("connect", "claude")
    assert (project.files(), agents(hive)) == (before, {})


def test_an_agents_own_token_connects_that_agent(hive, project, command, monkeypatch):
    monkeypatch.setenv("HIVECENTER_TOKEN", hive.agent("scout").token)
    monkeypatch.delenv("HIVECENTER_HIVE")
    assert "need an admin's" in command("connect", "claude", "--rank", "queen")
    assert f"the agent scout of the hive {hive.slug}" in command("connect", "claude")
    command("connect", "claude", "--undo")
    assert (agents(hive), list(project.files())) == ({"scout": "worker"}, ["README"])


def test_connecting_again_applies_new_options_and_replaces_a_dead_token(hive, project, command):
    hive.agent("claude")
    original = '{"mcpServers": {"ruflo": {"command": "npx"}}}'
    project.write(".mcp.json", original)
    command("connect", "claude", "--gate")
    assert agents(hive) == {"claude": "worker", "claude-2": "worker"}
    command("connect", "claude", "--tools", "ruflo", "--no-gate")
    [(name, entry)] = json.loads(project.files()[".mcp.json"])["mcpServers"].items()
    assert (name, entry["type"], entry["alwaysLoad"]) == ("ruflo", "http", True)
    assert entry["url"].endswith("/mcp?tools=ruflo") and "PreToolUse" not in str(project.files())
    assert agents(hive)["claude-2"] == "queen"
    hive.delete("/agents/claude-2")
    assert "FAIL  claude token" in command("doctor")
    assert "no agent was removed" in command("connect", "claude")
    assert agents(hive)["claude-2"] == "queen"
    command("connect", "claude", "--name", "regina")
    assert agents(hive) == {"claude": "worker", "regina": "queen"}
    command("connect", "claude", "--undo")
    assert project.files()[".mcp.json"] == original


def test_doctor_proves_each_link_and_names_a_broken_one(hive, project, command):
    assert "wrote M-1 over MCP, and read it back" in command("doctor")
    command("connect", "claude", "--gate")
    command("connect", "opencode", "--rank", "observer")
    checks = json.loads(command("doctor", "--json"))["items"]
    assert [check["ok"] for check in checks] == [True] * 11
    assert len(hive.contents(author="claude")) == 1
    command("connect", "claude", "--undo")
    project.write("opencode.json", "{}")
    assert command("doctor").startswith("failed: 1\nFAIL  opencode settings    opencode.json lacks")


@pytest.mark.parametrize("filler", ["words ", "🐝"])
def test_an_agent_that_never_calls_a_tool_has_every_pin_in_under_10000_characters(hive, project, command, filler):
    """By the very command in the settings, with nothing of ours in the environment."""
    pins = [{"kind": "fact", "content": f"Rule {number}. {filler * 300}"} for number in range(30)]
    for entry in hive.post("/entries/batch", entries=[*pins, {"kind": "fact", "content": filler * 900}])["items"][:30]:
        hive.act("pin", entry)
    command("connect", "claude")
    [group] = json.loads(project.files()[".claude/settings.local.json"])["hooks"]["SessionStart"]
    output = json.loads(subprocess.check_output(group["hooks"][0]["command"], shell=True, env={}))
    text = output["hookSpecificOutput"]["additionalContext"]
    assert output == {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
    assert all(f"Rule {number}." in text for number in range(30)) and len(text.encode("utf-16-le")) // 2 < 10_000


@pytest.mark.parametrize("program", ["claude", "codex"])
def test_one_connection_serves_a_checkout_and_all_its_linked_worktrees(hive, project, command, monkeypatch, program):
    def add_worktree(name):
        project.git("worktree", "add", project.path.with_name(name))
        monkeypatch.chdir(project.path.with_name(name))
        return project.path.with_name(name)

    hooks = {"claude": ".claude/settings.local.json", "codex": ".codex/hooks.json"}[program]
    early = add_worktree("early")
    command("connect", program, "--gate")
    late = add_worktree("late")
    assert {check["ok"] for check in json.loads(command("doctor", "--json"))["items"]} == {True}
    assert json.loads(command("connect", program, "--json"))["changed"] == []
    assert agents(hive) == {program: "worker"}
    assert (
        "hook gate" in (project.path / hooks).read_text() == (early / hooks).read_text() == (late / hooks).read_text()
    )

    project.git("worktree", "remove", "--force", early)
    command("connect", program, "--undo")
    assert (agents(hive), list(project.files()), early.exists()) == ({}, ["README"], False)
    assert {file.name for file in late.iterdir()} == {".git", "README"}


@pytest.mark.parametrize("program", ["claude", "codex", "gemini"])
def test_only_the_gate_hook_blocks_once_python_has_moved(program, tmp_path):
    connection = Connection(program, str(tmp_path), gate=True, ask_in_panel=True, python=str(tmp_path / "gone"))
    events = json.loads(programs.settings(connection)[-1].merged(None))["hooks"]
    lines = [hook["command"] for groups in events.values() for group in groups for hook in group["hooks"]]
    ends = {("hook gate" in line, subprocess.run(line, shell=True, capture_output=True).returncode) for line in lines}
    assert ends == {(True, 2), (False, 1)}
