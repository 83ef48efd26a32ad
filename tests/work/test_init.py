"""From a fresh home folder to changes that are ready to merge. The coding agent is the scripted toy one."""

import json
import shlex
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.support.clusters import copy_migrated_into
from tests.support.server import eventually
from tests.work.rig import NO_USER_SETTINGS, TOY, Checkout, bash, scripted, write

PYPROJECT = '[project]\nname = "shop"\nversion = "1.0"\ndependencies = [{}]\n'
PYTHON_TEST = """import unittest

import shop


class Shop(unittest.TestCase):
    def test_it_has_a_name(self):
        self.assertEqual(shop.NAME, "shop")
"""
PYTHON = {
    "pyproject.toml": PYPROJECT.format(""),
    ".gitignore": ".venv\n",
    "shop.py": 'NAME = "shop"\n',
    "tests/test_shop.py": PYTHON_TEST,
    "CLAUDE.md": "# Money\n\nPrices are whole cents, never floats.\n",
}
PACKAGE = {"name": "shop", "scripts": {"test": "node --test", "lint": "exit 1"}}
NODE = {
    "package.json": json.dumps(PACKAGE),
    "shop.js": "exports.tax = 20;\n",
    "shop.test.js": "require('node:test')('tax', () => require('assert').equal(require('./shop').tax, 20));\n",
    "tax/package.json": '{"name": "tax", "version": "1.0.0"}',
    "tax/index.js": "module.exports = 20;\n",
}
# Each change passes its tests only once the set-up has installed the dependency that it adds.
CHANGES = {
    "Use six": [
        write("pyproject.toml", PYPROJECT.format('"six"')),
        write("shop.py", 'import six\n\nNAME = six.ensure_str(b"shop")\n'),
    ],
    "Use the tax package": [
        write("package.json", json.dumps(PACKAGE | {"dependencies": {"tax": "file:tax"}})),
        bash("echo \"exports.tax = require('tax');\" > shop.js"),
    ],
}


def coding_agent(turn):
    if turn.kind == "work":
        return turn.play(*next(moves for objective, moves in CHANGES.items() if objective in turn.text))
    return json.dumps({"review": {"findings": []}, "synthesize": {"summary": "It is done."}}[turn.kind])


def test_init_work_and_one_item_lead_to_a_change_in_a_python_and_a_node_project(own_server, provider, tmp_path):
    scripted(provider, coding_agent)
    copy_migrated_into(own_server.home)
    own_server.variables |= NO_USER_SETTINGS | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    toy = shlex.join([sys.executable, "-S", str(TOY), f"http://127.0.0.1:{provider.server_port}"])
    python, node = Checkout(tmp_path / "a/shop", PYTHON), Checkout(tmp_path / "b/shop", NODE)
    subprocess.run([sys.executable, "-m", "venv", python.path / ".venv"], check=True)
    python.git("worktree", "add", tmp_path / "linked")

    def run(folder, *arguments):
        result = own_server.run(*arguments, cwd=folder)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def change(checkout, elsewhere, objective):
        with (log := checkout.path.with_name("log")).open("w") as output:
            worker = subprocess.Popen(
                [*own_server.program, "work"], env=own_server.env, cwd=checkout.path, stdout=output, stderr=output
            )
        try:
            run(elsewhere, "backlog", "add", objective)
            eventually(lambda: "R-1" in log.read_text() or worker.poll() is not None, 300)
            assert worker.poll() is None, log.read_text()
            assert run(elsewhere, "watch", "R-1").startswith("PASS")
            return json.loads(run(elsewhere, "backlog", "--json"))["items"]
        finally:
            worker.send_signal(signal.SIGINT)
            worker.wait(60)
            print(log.read_text())

    with ExitStack() as stack:
        stack.callback(own_server.run, "down")
        first = run(python.path / "tests", "init", "--yes", "--command", toy, "--port", str(own_server.port))
        assert "`hivecenter down`" in first and first.endswith("Next: hivecenter work\n")
        assert "Created shop-2" in run(node.path, "init", "--yes", "--command", toy)
        assert tomllib.loads(node.git("show", "HEAD:hivecenter.toml"))["checks"] == {"tests": "npm test"}
        with ThreadPoolExecutor() as pool:
            boards = list(pool.map(change, (python, node), (tmp_path / "linked", node.path / "tax"), CHANGES))
        assert [[(item["title"], item["status"]) for item in board] for board in boards] == [
            [(objective, "review")] for objective in CHANGES
        ]
    assert any("whole cents" in request.text for request in provider.requests if "Use six" in request.text)
    assert python.git("status", "--porcelain") == node.git("status", "--porcelain") == ""
