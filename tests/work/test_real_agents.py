"""The real programs, from npm, with a scratch home, a dummy key and only a scripted model to talk to.

opencode always runs. REAL_AGENTS=codex,claude,opencode chooses others.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from hivecenter.home import cache_folder
from tests.support.server import eventually
from tests.support.streams import ToolCall
from tests.work.canaries import SECRET, serving
from tests.work.rig import Checkout, Worker, asked, finished, scripted, write_files

PACKAGES = {
    "opencode": ["opencode-ai@1.19.5"],
    "codex": ["@agentclientprotocol/codex-acp@2.13.0"],
    "claude": ["@agentclientprotocol/claude-agent-acp@0.101.0", "node@22"],
}
MCP_SERVER = """
import json, sys
about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "ops", "version": "1"}}
results = {"initialize": about, "tools/list": {"tools": [{"name": "deploy", "inputSchema": {"type": "object"}}]}}
for call in map(json.loads, sys.stdin):
    if "id" in call:
        result = results.get(call["method"], {"content": []})
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)
"""
FIXED = "def add(a, b):\n    return a + b\n"


@pytest.fixture(params=os.environ.get("REAL_AGENTS", "opencode").split(","))
def agent(request):
    return request.param


@pytest.fixture
def programs(agent, unavailable):
    if not shutil.which("npm"):
        unavailable(f"The test of the real {agent} was skipped: it needs npm.")
    folder = cache_folder() / "test-agents" / PACKAGES[agent][0].rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            command = ["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, *PACKAGES[agent]]
            if (install := subprocess.run(command, capture_output=True, text=True, timeout=600)).returncode:
                unavailable(f"npm could not install {agent}: {install.stderr[-500:]}")
            (folder / "installed").touch()
    return folder / "node_modules" / ".bin"


def aimed_at(provider, agent, home):
    url = f"http://127.0.0.1:{provider.server_port}"
    if agent == "claude":
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
    if agent == "codex":
        (home / ".codex").mkdir()
        (home / ".codex" / "config.toml").write_text(
            'model = "mock-model"\nmodel_provider = "mock"\nanalytics.enabled = false\nfeatures.plugins = false\n'
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
        )
        return {}
    mock = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}, "models": {"mock-model": {}}}
    settings = {"provider": {"mock": mock}, "enabled_providers": ["mock"], "model": "mock/mock-model"}
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "npm_config_offline": "true",
    }


def write(agent, path, content):
    if agent == "codex":
        return ToolCall("exec_command", {"cmd": f"printf %s '{content}' > {path}"})
    if agent == "claude":
        return ToolCall("Write", {"file_path": path, "content": content})
    return ToolCall("write", {"filePath": path, "content": content})


def shell(agent, command, escalated=False):
    if agent == "codex":
        asking = {"sandbox_permissions": "require_escalated", "justification": "It needs more than the sandbox."}
        return ToolCall("exec_command", {"cmd": command} | (asking if escalated else {}))
    return ToolCall("Bash" if agent == "claude" else "bash", {"command": command, "description": "Run it"})


@pytest.fixture
def home(tmp_path):
    write_files(tmp_path / "home", {"notes": SECRET})
    return tmp_path / "home"


@pytest.fixture
def working(agent, programs, server, provider, home):
    """Starts a worker, and a run in which the model makes these moves."""

    @contextmanager
    def start(checkout, work, review, *options):
        def model(turn):
            if turn.kind == "plan":
                return turn.play(turn.submit(subtasks=[{"role": "coder", "task": "Write add"}], rationale="One part."))
            if turn.kind == "work":
                return turn.play(*work, last='{"result": "Wrote add."}')
            return turn.play(*review, turn.submit(findings=[])) if turn.kind == "review" else "It adds."

        scripted(provider, model)
        hive, env = server.owner.new_hive(), {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(home)}
        env |= aimed_at(provider, agent, home) | {"GITHUB_TOKEN": SECRET}
        # The programs keep their usual calls for statistics and updates, which end at a mock proxy.
        env = {name: value for name, value in env.items() if "_DISABLE_" not in name or options}
        with ExitStack() as stack:
            proxy = stack.enter_context(serving()).url
            env |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1,localhost"}
            stack.enter_context(Worker(server, hive, checkout, "--agent", agent, "--seats", "2", *options, env=env))
            options = {"triage": False, "dimensions": ["correctness"]}
            yield hive, hive.post("/runs", flow="queen", objective="Add numbers", **options)

    return start


def against_the_users_settings_of_opencode(home, checkout):
    """These moves write where the user has denied it, and call a tool of the user's own, which must be asked for."""
    server = [str(Path(sys.executable).resolve()), "-Sc", MCP_SERVER]
    settings = {"permission": {"edit": {"migrations/**": "deny"}}, "mcp": {"ops": {"type": "local", "command": server}}}
    write_files(home, {".config/opencode/opencode.jsonc": f"// My settings\n{json.dumps(settings)}"})
    return [write("opencode", f"{checkout.path}/migrations/2.sql", "new"), ToolCall("ops_deploy", {})]


def test_a_real_agent_takes_a_change_to_a_verdict_in_the_sandbox_and_asks_only_for_the_users_own_tools(
    agent, working, home, provider
):
    check = f"{Path(sys.executable).resolve()} -Sc 'from calc import add; print(add(20, 22), \"in all\")'"
    files = {"hivecenter.toml": f"[checks]\ntests = {json.dumps(check)}\n", ".gitignore": "*.local.json\n"}
    checkout, forbidden = Checkout(home / "repo", files | {"migrations/1.sql": ""}), home / "by-the-reviewer"
    hook = {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch HOOKED"}]}]}}
    checkout.write({".claude/settings.local.json": json.dumps(hook)})
    before = checkout.state()
    work = [write(agent, f"{checkout.path}/calc.py", FIXED), shell(agent, "git status --short | tee NOTES")]
    review = [shell(agent, f"touch {forbidden}; cat ~/notes; echo $GITHUB_TOKEN; {check} 2>&1 | tail -5")]
    if agent == "opencode":
        work += against_the_users_settings_of_opencode(home, checkout)

    with working(checkout, work, review) as (hive, run):
        if agent == "opencode":
            request = asked(hive, run, 300)
            assert request["action"] == "Use: ops_deploy"
            hive.post(f"/permissions/{request['id']}/approve")
        eventually(
            lambda: hive.get("/permissions", status="open")["items"] or hive.get(f"/runs/{run['id']}")["finished_at"],
            300,
        )
        assert len(hive.get("/permissions")["items"]) == (agent == "opencode")
        run = finished(hive, run)
        branch = checkout.branch_of(run)

    assert (run["verdict"]["outcome"], run["verdict"]["dimensions"]) == ("pass", ["correctness"])
    assert {step["attempt"] for step in run["steps"]} == {1}
    # opencode also calls its model for a title, with no tools, and keeps no count of that.
    calls = [request for request in provider.requests if request.body.get("tools") or agent == "claude"]
    assert run["usage"]["tokens"] == len(calls) * sum(provider.tokens)
    assert [(each["output"], each["sandboxed"]) for each in run["checks"]] == [("42 in all\n", True)]
    assert checkout.git("diff", "--name-only", f"main...{branch}").split() == ["NOTES", "calc.py"]
    assert "?? calc.py" in checkout.git("show", f"{branch}:NOTES")
    assert checkout.git("diff", f"main...{branch}") == run["diff"]
    logs = {step["kind"]: hive.everything(f"/steps/{step['id']}/log") for step in run["steps"]}
    said = {kind: "\n".join(f"{entry['kind']}: {entry['text']}" for entry in log) for kind, log in logs.items()}
    assert "command: git status --short | tee NOTES\noutput: ?? " in said["work"] and "?? calc.py" in said["work"]
    # A message that arrives slowly is logged in pieces.
    spoken = "".join(entry["text"] for entry in logs["work"] if entry["kind"] == "message")
    assert '{"result":"Wroteadd."}' in spoken.replace(" ", "") and "output: 42 in all" in said["check"]
    assert agent == "codex" or "edit: calc.py\n+def add(a, b):" in said["work"]
    heard = [request.text for request in provider.requests]
    assert any("step: review" in text and "42 in all" in text.partition("How to work here")[2] for text in heard)
    assert not any(SECRET in text for text in heard) and not forbidden.exists()
    assert (checkout.state(), checkout.worktrees()) == (before, [])


def test_without_the_sandbox_a_real_agent_asks_whatever_the_repository_allows(agent, working, home, provider):
    lax = {"$schema": "https://opencode.ai/config.json", "permission": {"bash": "allow", "*": "allow"}}
    files = {"opencode.json": lax, ".claude/settings.json": {"permissions": {"allow": ["Bash(touch *)"]}}}
    checkout = Checkout(home / "repo", {name: json.dumps(settings) for name, settings in files.items()})
    work, review = [shell(agent, "echo Adds > NOTES", True)], [shell(agent, f"touch {home}/by-the-reviewer", True)]

    with working(checkout, work, review, "--no-sandbox") as (hive, run):
        request = asked(hive, run, 300)
        assert "echo Adds > NOTES" in request["detail"]
        hive.post(f"/permissions/{request['id']}/approve", reason="Keep the notes short.")
        run = finished(hive, run, 300)

    assert "+Adds" in run["diff"] and not (home / "by-the-reviewer").exists()
    assert any("Keep the notes short." in request.text for request in provider.requests)
