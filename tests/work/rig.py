"""A scratch repository, a running `hivecenter work`, and a scripted model for its agents to talk to."""

import json
import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.server import COMPILED_RULES, eventually
from tests.support.streams import ToolCall

TOY = Path(__file__).with_name("toy_agent.py")
NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


class Checkout:
    def __init__(self, path, files):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--initial-branch", "main")
        self.commit(files)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        env = os.environ | NO_USER_SETTINGS
        return subprocess.run(command, cwd=self.path, env=env, check=True, capture_output=True).stdout.decode()

    def write(self, files):
        write_files(self.path, files)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--message", "Change")
        return self.git("rev-parse", "HEAD").strip()

    def state(self):
        """All that a user would notice of their checkout."""
        files = {file.name: file.read_bytes() for file in self.path.iterdir() if file.is_file()}
        return files, self.git("status", "--porcelain=v2", "--branch"), self.git("stash", "list")

    def branch_of(self, run):
        name = f"hivecenter/{run['label']}-{run['id'][:8]}"
        return eventually(lambda: self.git("branch", "--list", name).strip())

    def add_remote(self):
        """A bare `origin` beside it, which has `main`."""
        remote = self.path.with_name(f"{self.path.name}.git")
        self.git("init", "--bare", "--initial-branch", "main", remote)
        self.git("remote", "add", "origin", remote)
        self.git("push", "--set-upstream", "origin", "main")
        return remote

    def worktrees(self):
        return self.git("worktree", "list").splitlines()[1:]


class Worker:
    def __init__(self, server, hive, checkout, *arguments, env):
        self.log = checkout.path.with_name(f"worker-{id(self)}.log")
        places = {"HIVECENTER_HOME": str(server.home.path), "TMPDIR": str(checkout.path.parent)}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*server.program, "work", "--hive", hive.slug, *arguments],
                env=places | COMPILED_RULES | env,
                cwd=checkout.path,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        eventually(lambda: "Ctrl-C" in self.output or self.process.poll() is not None, 180)
        assert self.process.poll() is None, self.output
        return self

    def __exit__(self, *exception):
        self.stop()
        print(self.output)

    @property
    def output(self):
        return self.log.read_text()

    def stop(self, how=signal.SIGINT):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(how)
        return self.process.wait(60)


def toy_worker(server, hive, checkout, provider, *arguments, toy=(), **env):
    """Its coding agent is the toy one, which has the tools `write` and `bash`."""
    command = shlex.join([sys.executable, "-S", str(TOY), f"http://127.0.0.1:{provider.server_port}", *toy])
    return Worker(server, hive, checkout, "--command", command, *arguments, env={"PATH": os.environ["PATH"]} | env)


def running(marker):
    """The ids of the processes whose arguments hold this word. Inside a sandbox, each has another id."""
    return [each.pid for each in psutil.process_iter(["cmdline"]) if marker in (each.info["cmdline"] or ())]


def long_sleep():
    """A number of seconds by which `running` finds one test's `sleep`."""
    return f"300.{secrets.randbelow(10**9)}"


def write(path, content):
    return ToolCall("write", {"path": str(path), "content": content})


def bash(command):
    return ToolCall("bash", {"command": command})


def finished(hive, run, seconds=60):
    return eventually(lambda: (now := hive.get(f"/runs/{run['id']}", wait=1))["finished_at"] and now, seconds)


def asked(hive, run, seconds=60):
    def look():
        assert not hive.get(f"/runs/{run['id']}", wait=0.3)["finished_at"], "the run ended without asking"
        return hive.get("/permissions", status="open")["items"]

    return eventually(look, seconds)[-1]


@dataclass
class Turn:
    """What a scripted model knows when it is called."""

    text: str
    body: dict

    @property
    def kind(self):
        return found[1] if (found := re.search(r"# Your step: (\w+)", self.text)) else None

    @property
    def task(self):
        return re.search(r"```quoted task\n(.*)", self.text)[1]

    @property
    def calls_made(self):
        return len(set(re.findall(r"mockcall[0-9a-f]{8}", self.text)))

    def play(self, *moves, last="Done."):
        """The next of these tool calls, and then a last word."""
        return moves[self.calls_made] if self.calls_made < len(moves) else last

    def submit(self, **output):
        """Under the name that this program gives the tool."""
        name = re.search(r'"name": "(\w*submit_result)"', json.dumps(self.body.get("tools")))[1]
        return ToolCall(name, output, "mcp__hivestep" if name == "submit_result" else None)


def scripted(provider, model):
    """Agents also call their model for titles and the like, without tools."""

    def answer(request):
        turn = Turn(request.text, request.body)
        return model(turn) if turn.kind and request.body.get("tools") else "A title"

    provider.answer = answer
