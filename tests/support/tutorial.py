"""docs/tutorial.md, typed block by block into shells, against the real server that it starts.

No real model is called. The coding agent is the scripted toy one, and its model is the mock provider.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.runs import ballot, kind_of, plan
from tests.support.server import eventually
from tests.work.rig import TOY, scripted, write

CHECKOUT = Path(__file__).parents[2]
TUTORIAL = (CHECKOUT / "docs/tutorial.md").read_text()
PIN = "Prices are whole cents, never floats."
DISCOUNTED = "def total(prices, discount=0):\n    return sum(prices) * (100 - discount) // 100\n"
ITS_TEST = """import unittest

from shop import total


class Discount(unittest.TestCase):
    def test_it_rounds_down(self):
        self.assertEqual(total([255], discount=10), 229)
"""


def blocks(page):
    """Each block of commands, with the lines that the page shows it printing."""
    found = []
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page, re.S | re.M):
        if language == "sh":
            found.append((text, []))
        else:
            found[-1][1].extend(text.splitlines())
    return found


def shows(output, line):
    """On the page, an ellipsis stands for any part of a line."""
    return re.search(".*".join(re.escape(part) for part in line.split("…")), output)


class Terminal:
    """Keeps its folder and variables from one block to the next. A block stops at the first command that fails."""

    def __init__(self, name, folder, env):
        self.log, self.state = folder.with_name(f"{name}.log"), folder.with_name(f"{name}.state")
        self.state.write_text(f"cd {shlex.quote(str(folder))}\n")
        self.env, self.process = env, None

    def type(self, commands):
        state = shlex.quote(str(self.state))
        script = f". {state}\nset -ae\n{commands}\n{{ export -p; printf 'cd %q' \"$PWD\"; }} > {state}"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["bash", "-c", script],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                # A suite that runs in the background would hand down its deafness to Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self):
        return self.log.read_text()

    @property
    def busy(self):
        return self.process is not None and self.process.poll() is None

    def wait_for(self, line):
        eventually(lambda: shows(self.output, line) or not self.busy, 300)
        assert self.busy, self.output

    def press_ctrl_c(self):
        if self.busy:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGINT)
            self.process.wait(90)


@contextmanager
def terminals(own_server):
    """Two, on a machine where the server's program is on the PATH and git knows the reader's name."""
    desk, settings = own_server.folder / "desk", own_server.folder / "gitconfig"
    (desk / "bin").mkdir(parents=True)
    (desk / "bin/hivecenter").symlink_to(Path(own_server.program[0]).with_name("hivecenter"))
    settings.write_text("[user]\nname = Test\nemail = test@example.com\n")
    git = {"GIT_CONFIG_GLOBAL": str(settings), "GIT_CONFIG_NOSYSTEM": "1"}
    env = own_server.env | git | {"PATH": f"{desk}/bin:{own_server.env['PATH']}"}
    opened = [Terminal(name, desk, env) for name in ("first", "second")]
    try:
        yield opened
    finally:
        for terminal in reversed(opened):
            terminal.press_ctrl_c()
        own_server.run("down")


def scripted_coding_agent(turn):
    if turn.kind == "work":
        files = write("shop.py", DISCOUNTED), write("test_discount.py", ITS_TEST)
        return turn.play(*files, turn.submit(result="total takes a discount."))
    said = {
        "plan": plan("Let total take a discount, and round the price"),
        "review": {"findings": []},
        "ballot": ballot("down"),
        "synthesize": {"summary": "It is done."},
    }
    return json.dumps(said[turn.kind])


def follow(own_server, provider, first, second):
    scripted(provider, scripted_coding_agent)
    toy = shlex.join([sys.executable, "-S", str(TOY), f"http://127.0.0.1:{provider.server_port}"])
    assert "init --yes" in TUTORIAL, "Without this to add to, the page might start a real coding agent."
    page = TUTORIAL.replace("init --yes", f"init --yes --port {own_server.port} --command {shlex.quote(toy)}")

    for commands, printed in blocks(page):
        terminal = second if "hivecenter work" in commands else first
        if terminal is second:
            second.state.write_text(first.state.read_text())
        if "hivecenter down" in commands:
            second.press_ctrl_c()
        if "hivecenter watch" in commands:  # No reader types faster than an item starts.
            second.wait_for("R-1 … started")
        terminal.type(commands)
        if terminal is second:
            terminal.wait_for(printed[-1])
        else:
            assert terminal.process.wait(300) == 0, commands + terminal.output
        print(commands, terminal.output, sep="\n")
        assert [line for line in printed if not shows(terminal.output, line)] == []

    assert (own_server.folder / "desk/shop/shop.py").read_text() == DISCOUNTED
    assert {PIN in request.text for request in provider.requests if kind_of(request) == "ballot"} == {True}
