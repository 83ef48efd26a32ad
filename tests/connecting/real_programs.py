"""The real programs, from npm, each with a scratch home, a dummy key and only a scripted model to talk to."""

import json
import os
import subprocess
from contextlib import contextmanager

import httpx2
from filelock import FileLock

from hivecenter.home import cache_folder
from tests.support.server import COMPILED_RULES, eventually, free_port
from tests.support.streams import ToolCall
from tests.work.test_real_agents import aimed_at

PACKAGES = {
    "claude": ["@anthropic-ai/claude-code@2.1.358"],
    "codex": ["@openai/codex@0.177.3"],
    "gemini": ["@google/gemini-cli@0.72.0", "node@22"],
    "opencode": ["opencode-ai@1.19.5"],
}
COMMANDS = {
    "claude": ["claude", "--allowedTools", "Write,Bash(git *)", "--permission-mode", "default", "-p"],
    # The flag stands in for the person who approves our hooks under /hooks.
    "codex": ["codex", "exec", "--dangerously-bypass-hook-trust", "--sandbox", "workspace-write"],
    "gemini": ["gemini", "--model", "mock-model", "--approval-mode", "auto_edit", "--prompt"],
}


def installed(name, unavailable):
    folder = cache_folder() / "test-agents" / PACKAGES[name][0].rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            try:
                command = ["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, *PACKAGES[name]]
                subprocess.run(command, capture_output=True, check=True, timeout=600)
            except (OSError, subprocess.SubprocessError) as error:
                unavailable(f"npm could not install {name}: {error}")
            (folder / "installed").touch()
    return folder / "node_modules" / ".bin"


class RealProgram:
    def __init__(self, name, programs, provider, project, home):
        self.name, self.project = name, project
        home.mkdir()
        self.env = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(home), "HIVECENTER_HOOK_SECONDS": "15"}
        self.env |= COMPILED_RULES
        if name != "gemini":
            self.env |= aimed_at(provider, name, home)
        if name == "claude":
            trust = {"projects": {str(project): {"hasTrustDialogAccepted": True}}}
            (home / ".claude.json").write_text(json.dumps(trust))
        if name == "codex":
            with (home / ".codex/config.toml").open("a") as config:
                config.write(f'[projects."{project}"]\ntrust_level = "trusted"\n')
        if name == "opencode":
            settings = json.loads(self.env["OPENCODE_CONFIG_CONTENT"]) | {"permission": {"bash": {"touch *": "ask"}}}
            self.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
        if name == "gemini":
            quiet = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
            (home / ".gemini/policies").mkdir(parents=True)
            (home / ".gemini/policies/git.toml").write_text(
                '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "git"\ndecision = "allow"\npriority = 500\n'
            )
            settings = quiet | {"security": {"auth": {"selectedType": "gemini-api-key"}}}
            (home / ".gemini/settings.json").write_text(json.dumps(settings))
            (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(project): "TRUST_FOLDER"}))
            self.env |= {
                "GEMINI_API_KEY": "dummy",
                "GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{provider.server_port}",
            }

    @contextmanager
    def session(self, prompt):
        """The program answers the prompt. opencode stays open until the block ends, as it does for a person."""
        options = {"cwd": self.project, "env": self.env, "stdin": subprocess.DEVNULL}
        if self.name != "opencode":
            subprocess.run([*COMMANDS[self.name], prompt], check=True, timeout=240, **options)
            yield
            return
        port = free_port()
        with (
            subprocess.Popen(["opencode", "serve", "--port", str(port)], stdout=subprocess.PIPE, **options) as serving,
            httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=240) as http,
        ):
            try:
                eventually(lambda: b"listening" in serving.stdout.readline())
                session = http.post("/session", json={"title": "A test"}).json()["id"]
                message = {"parts": [{"type": "text", "text": prompt}]}
                http.post(f"/session/{session}/message", json=message).raise_for_status()
                yield
            finally:
                serving.kill()

    def write(self, name):
        path = f"{self.project}/{name}"
        return {
            "claude": ToolCall("Write", {"file_path": path, "content": "x"}),
            "codex": self.shell(f"apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch\nEOF"),
            "gemini": ToolCall("write_file", {"file_path": path, "content": "x"}),
            "opencode": ToolCall("write", {"filePath": path, "content": "x"}),
        }[self.name]

    def shell(self, command, **more):
        if self.name == "codex":
            return ToolCall("exec_command", {"cmd": command} | more)
        tool = {"claude": "Bash", "gemini": "run_shell_command", "opencode": "bash"}[self.name]
        return ToolCall(tool, {"command": command, "description": "Run it"})

    def delegate(self, task):
        about = {"description": "Look", "prompt": task}
        return {
            "claude": ToolCall("Agent", about | {"subagent_type": "general-purpose", "run_in_background": False}),
            "codex": ToolCall("spawn_agent", {"message": task}, "multi_agent_v1"),
            "gemini": ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": task}),
            "opencode": ToolCall("task", about | {"subagent_type": "general"}),
        }[self.name]

    def remember(self, **entry):
        if self.name == "codex":
            return ToolCall("remember", entry, "mcp__hivecenter")
        prefix = {"claude": "mcp__hivecenter__", "gemini": "mcp_hivecenter_", "opencode": "hivecenter_"}[self.name]
        return ToolCall(f"{prefix}remember", entry)
