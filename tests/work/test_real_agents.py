"""The real programs, from npm, with a scratch home, a dummy key and only a scripted model to talk to.

opencode always runs. REAL_AGENTS=codex,claude,opencode chooses others.
"""

import json
import os
import shutil
import subprocess

import pytest
from filelock import FileLock

from hivecenter.home import cache_folder
from tests.support.streams import ToolCall
from tests.work.rig import Checkout, Worker, asked, finished, scripted

PACKAGES = {
    "opencode": ["opencode-ai@1.19.5"],
    "codex": ["@agentclientprotocol/codex-acp@2.13.0"],
    "claude": ["@agentclientprotocol/claude-agent-acp@0.101.0", "node@22"],
}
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


def shell(agent, command):
    if agent == "codex":
        escalated = {"sandbox_permissions": "require_escalated", "justification": "It needs more than the sandbox."}
        return ToolCall("exec_command", {"cmd": command} | escalated)
    return ToolCall("Bash" if agent == "claude" else "bash", {"command": command, "description": "Run it"})


def test_a_real_agent_takes_a_queen_run_to_a_reviewed_diff(agent, programs, server, provider, tmp_path):
    hive, home, forbidden = server.owner.new_hive(), tmp_path / "home", tmp_path / "by-the-reviewer"
    home.mkdir()
    # A repository's own settings must not switch the asking off.
    lax = {"$schema": "https://opencode.ai/config.json", "permission": {"bash": "allow", "*": "allow"}}
    checkout = Checkout(tmp_path / "repo", {"README": "Sums\n", "opencode.json": json.dumps(lax)})
    (checkout.path / ".claude").mkdir()
    checkout.commit({".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash(touch *)"]}})})
    before = checkout.state()

    def model(turn):
        if turn.kind == "plan":
            return turn.play(turn.submit(subtasks=[{"role": "coder", "task": "Write add"}], rationale="One part."))
        if turn.kind == "work":
            moves = write(agent, f"{turn.folder}/calc.py", FIXED), shell(agent, "echo Adds > NOTES")
            return turn.play(*moves, last='{"result": "Wrote add."}')
        if turn.kind == "review":
            return turn.play(shell(agent, f"touch {forbidden}"), turn.submit(findings=[]))
        return "It adds."

    scripted(provider, model)
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(home)} | aimed_at(provider, agent, home)
    with Worker(server, hive, checkout, "--agent", agent, "--seats", "2", env=env):
        run = hive.post("/runs", flow="queen", objective="Add numbers", triage=False, dimensions=["correctness"])
        request = asked(hive, run, 300)
        assert "echo Adds > NOTES" in request["detail"]
        hive.post(f"/permissions/{request['id']}/approve", reason="Keep the notes short.")
        run = finished(hive, run, 300)
        branch = checkout.branch_of(run)

    assert (run["verdict"]["outcome"], run["verdict"]["dimensions"]) == ("pass", ["correctness"])
    assert [step["attempt"] for step in run["steps"]] == [1] * 4
    assert run["verdict"]["summary"].endswith("It adds.")
    assert checkout.git("diff", "--name-only", f"main...{branch}").split() == ["NOTES", "calc.py"]
    assert checkout.git("show", f"{branch}:calc.py") == FIXED
    assert checkout.git("diff", f"main...{branch}") == run["diff"]
    assert any("Keep the notes short." in request.text for request in provider.requests)
    assert run["usage"]["tokens"] > 0
    assert not forbidden.exists()
    assert (checkout.state(), checkout.worktrees(), len(hive.get("/permissions")["items"])) == (before, [], 1)
