"""What is declared once stays so."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from hivecenter import moved

SOURCE = sorted((Path(__file__).parents[2] / "apps").rglob("*.py"))


def calls(name):
    for path in SOURCE:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == name and node.args:
                yield f"{path.name}:{node.lineno}", node


def test_every_event_is_emitted_and_subscribed_to_as_a_declared_type():
    found = [*calls("emit"), *calls("subscribe")]
    assert found and [place for place, call in found if isinstance(call.args[0], ast.Constant | ast.JoinedStr)] == []


def test_an_old_module_is_the_very_same_object_as_its_successor():
    assert [old for old, new in moved.MODULES.items() if import_module(old) is not import_module(new)] == []


def test_an_old_module_still_runs_as_a_program():
    ran = subprocess.run([sys.executable, "-m", "hivecenter.web", "--help"], capture_output=True, text=True)
    assert (ran.returncode, "--proxy-headers" in ran.stdout) == (0, True), ran.stderr
