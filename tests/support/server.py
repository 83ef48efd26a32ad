"""A real `hivecenter up` in a scratch home."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import platformdirs
import psutil

from apps.core.transactions import TOO_SLOW
from hivecenter.home import Home
from hivecenter.local.supervisor import Supervisor
from tests.support.api import Caller, OverHttp
from tests.support.clusters import copy_migrated_into

INHERITED = ("PATH", "HOME", "LANG", "HIVECENTER_CACHE", "SSL_", "HF_", "REQUESTS_CA", "XDG_", "HTTP", "NO_PROXY")
# Kingfisher keeps its compiled rules in the home folder. A program with a new home, or none, spends seconds on them.
COMPILED_RULES = {"KF_RULE_CACHE_DIR": str(platformdirs.user_cache_path("kingfisher") / "rule-cache")}


def eventually(look, seconds=60):
    """The first true result. The limit is only there so that a broken product does not hang the suite.

    Most looks are requests, which take the processor from the work that is awaited, so a long wait looks less often.
    """
    started = time.monotonic()
    while not (result := look()):
        waited = time.monotonic() - started
        assert waited < seconds, "it never happened"
        time.sleep(min(0.05 + waited / 8, 0.6))
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Server:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hivecenter-test-", dir="/tmp"))
        self.folder.chmod(0o755)
        self.home = Home(self.folder / "home")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.program = [sys.executable, "-m", "hivecenter"]
        self.variables = {"HIVECENTER_EMBEDDING_MODEL": "none"}
        self.options = {}
        self.process = None
        # Set it to make the first start create and migrate the database, as a user's does.
        self.from_nothing = False

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process and self.process.poll() is None:  # Nothing is kept, so nothing needs time to stop.
            launcher = psutil.Process(self.process.pid)
            launcher.suspend()
            for process in [*launcher.children(recursive=True), launcher]:
                with suppress(psutil.NoSuchProcess):
                    if process.name() != "postgres":  # Killed, it would leave its shared memory behind.
                        process.kill()
            self.process.wait()
        Supervisor(self.home, print).end_all()
        logs = "".join(log.read_text(errors="replace") for log in self.home.logs.glob("*.log"))
        shutil.rmtree(self.home.sockets, ignore_errors=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        before, slow, stack = logs.partition(TOO_SLOW)
        assert not slow, before[-200:] + slow + stack[:20_000]

    @property
    def env(self):
        inherited = {name: value for name, value in os.environ.items() if name.upper().startswith(INHERITED)}
        return inherited | {"HIVECENTER_HOME": str(self.home.path)} | self.variables

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def start(self, *arguments):
        if not (self.from_nothing or self.home.postgres.exists() or "DATABASE_URL" in self.variables):
            copy_migrated_into(self.home)
        with (self.folder / "output").open("w") as output:
            command = [*self.program, "up", "--port", str(self.port), *arguments]
            self.process = subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=output, stderr=output, **self.options
            )
        eventually(lambda: "/login/" in self.output or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.output
        self.link = re.search(r"http\S+/login/\S+", self.output)[0]
        self.owner = Caller(OverHttp(self.url), self.home.token_file.read_text())
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            return self.process.wait(90)
        return None

    def run(self, *arguments, stdin=None, cwd=None, **variables):
        """Any other command, against this server's home."""
        result = subprocess.run(
            [*self.program, *arguments],
            env=self.env | variables,
            cwd=cwd or self.folder,
            input=stdin or b"",
            capture_output=True,
            timeout=180,
            **self.options,
        )
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        return result

    def children(self):
        return {record["name"]: record["pid"] for record in json.loads((self.home.path / "children.json").read_text())}

    def kill(self, name):
        """kill -9 one child, and return once the launcher has started another."""
        pid = self.children()[name]
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: self.children().get(name, pid) != pid)

    def healthy(self):
        try:
            return self.owner.transport.http.get("/healthz").status_code == 200
        except Exception:
            return False
