"""Questions and rests under `hivecenter work`, with the toy agent and a scripted model."""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from hivecenter.worker import rests
from hivecenter.worker.agent import conversation
from tests.support.server import eventually
from tests.support.streams import ToolCall
from tests.work.rig import Checkout, bash, finished, scripted, toy_worker, write

LIMIT = "Usage limit reached for this plan. It resets at 4am (UTC)."
NOW = datetime(2026, 1, 1, tzinfo=UTC)
GIT = """#!/bin/sh
case "$*" in *"worktree add"*) [ -e {fault} ] && . {fault};; esac
exec {git} "$@"
"""


@pytest.fixture
def hive(server):
    return server.owner.new_hive()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "shop", {"poem": "one\n", "old": "x\n"})


def writer(provider, work):
    answers = {"work": work, "review": lambda turn: '{"findings": []}', "triage": lambda turn: '{"simple": true}'}
    scripted(provider, lambda turn: answers.get(turn.kind, lambda turn: "Summed up.")(turn))


def start(hive, objective="Improve the poem"):
    return hive.post("/runs", flow="queen", objective=objective, dimensions=["correctness"], wait_for_agents=True)


def error(code, message, **data):
    return "ERROR " + json.dumps({"code": code, "message": message, "data": data})


def why_they_rest(hive, seats):
    def look():
        return len(found := hive.events("step.released")) >= seats and found

    causes = {event["data"]["cause"] for event in eventually(look, 90)}
    assert causes & {each["reason"] for each in hive.get("/report")["stuck"]}
    return " ".join(causes)


def test_a_writer_asks_twice_and_its_edits_wait_with_the_question(server, hive, checkout, provider):
    def work(turn):
        if "Sonnet, please." in turn.text:
            return turn.play(bash("cat new >> poem"))
        if "In French." in turn.text:
            return turn.play(bash("echo deux >> poem"), last='I added a line.\n{"question": "Which form?"}')
        question = ToolCall("hivestep_ask_human", {"question": "Which language?", "options": ["French"]})
        return turn.play(write("new", "trois\n"), bash("rm old"), question, turn.submit(result="I guessed."))

    writer(provider, work)
    with toy_worker(server, hive, checkout, provider, "--seats", "2"):
        run = start(hive)
        for title, words in (("Which language?", "In French."), ("Which form?", "Sonnet, please.")):
            (need,) = eventually(lambda: hive.get("/inbox")["items"], 90)
            assert (need["kind"], need["title"]) == ("question", title)
            assert server.run("answer", need["label"], words, "--hive", hive.slug).returncode == 0
        branch = checkout.branch_of(finished(hive, run, 90))
    assert checkout.git("show", f"{branch}:poem") == "one\ndeux\ntrois\n"
    assert checkout.git("ls-tree", "--name-only", branch).split() == ["new", "poem"]


def test_an_agent_that_cannot_work_rests_until_it_is_started_again(server, hive, checkout, provider):
    """It says so with a code, and after its restart with words alone."""
    writer(provider, lambda turn: error(-32000, "Authentication required"))
    with toy_worker(server, hive, checkout, provider, "--seats", "2"):
        run = start(hive)
        assert "is signed out" in why_they_rest(hive, 2)
    writer(provider, lambda turn: LIMIT)
    rested = len(hive.events("step.released"))
    with toy_worker(server, hive, checkout, provider, "--seats", "2"):
        assert LIMIT in why_they_rest(hive, rested + 2)
    writer(provider, lambda turn: turn.play(write("poem", "two\n")))
    with toy_worker(server, hive, checkout, provider, "--seats", "2"):
        assert finished(hive, run, 90)["diff"] and not hive.events("worker.failed")


@pytest.mark.parametrize("words", [error(-32603, "Kaputt"), "Kontingent aufgebraucht."], ids=["an error", "a result"])
def test_whatever_its_words_an_agent_does_not_use_up_the_backlog(server, hive, checkout, provider, words):
    writer(provider, lambda turn: words)
    hive.patch(policy={"max_active_items": 1})
    with toy_worker(server, hive, checkout, provider):
        for number in range(4):
            hive.post("/backlog", objective=f"Add verse {number}")
        why_they_rest(hive, 2)
    assert sum(item["status"] in ("ready", "running") for item in hive.everything("/backlog")) == 3


def test_a_fault_of_the_machine_rests_the_worker_and_harms_no_item(server, hive, checkout, provider, tmp_path):
    """A script in the place of git dies of a signal, and then fails as git does on a full disk."""
    (shim := tmp_path / "bin" / "git").parent.mkdir()
    shim.write_text(GIT.format(fault=(fault := tmp_path / "fault"), git=shutil.which("git")))
    shim.chmod(0o755)
    writer(provider, lambda turn: turn.play(write("poem", "two\n")))
    with toy_worker(server, hive, checkout, provider, "--seats", "2", PATH=f"{shim.parent}:{os.environ['PATH']}"):
        fault.write_text("kill -KILL $$")
        run = start(hive)
        assert "ended by signal 9" in why_they_rest(hive, 2)
        fault.write_text("echo 'fatal: No space left on device' >&2; exit 128")
        assert "No space left" in why_they_rest(hive, 4)
        fault.unlink()
        assert finished(hive, run, 120)["diff"] and not hive.events("worker.failed")


@pytest.mark.parametrize(
    ("mount", "reason"),
    [
        ("mount -t tmpfs -o size=4k none $TMPDIR", "No space left on device"),
        ("mount --bind .git .git && mount -o remount,ro,bind .git", "Read-only file system"),
    ],
)
def test_a_full_folder_or_a_read_only_repository_is_noticed_before_a_step(checkout, tmp_path, mount, reason):
    """The mounts are real, and exist only for the one process."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("This machine has no mount namespaces for its users.")
    (folder := tmp_path / "worktrees").mkdir()
    program = (
        "import asyncio, pathlib, types; from hivecenter.worker import rests; "
        "asyncio.run(rests.require_room(types.SimpleNamespace(common=pathlib.Path('.git'))))"
    )
    command = ["unshare", "-rm", "sh", "-c", f'{mount} && exec "$0" -c "$1"', sys.executable, program]
    env = os.environ | {"TMPDIR": str(folder)}
    said = subprocess.run(command, cwd=checkout.path, env=env, capture_output=True, text=True, check=False).stderr
    assert "LocalFault" in said and reason in said


@pytest.mark.parametrize(
    ("code", "data", "message", "reason"),
    [
        (-32000, None, "Anmeldung nötig", "is signed out"),
        (-32003, {"resetsAt": 4102444800}, "No", "has spent its quota"),
        (-32603, {"errorKind": "overloaded"}, "Internal error", "cannot reach its model"),
        (-32603, {"errorKind": "authentication_failed"}, "Internal error", "is signed out"),
        (-32603, {"codexErrorInfo": "usageLimitExceeded"}, "Internal error", "has spent its quota"),
        (-32603, None, f"Internal error: {LIMIT}", LIMIT),
        (-32603, {"details": LIMIT}, "Internal error", LIMIT),
    ],
)
def test_an_error_rests_the_seat_by_its_code_and_only_then_by_its_words(code, data, message, reason):
    with pytest.raises(rests.Rest) as rest:
        rests.raise_for_error("agent", code, data, message)
    assert reason in str(rest.value)


def test_an_error_about_the_prompt_is_the_steps_own():
    assert rests.raise_for_error("agent", -32603, {"errorKind": "invalid_request"}, "The prompt is too long") is None


@pytest.mark.parametrize("resets_at", [1767229200, 1767229200000, "1767229200", "2026-01-01T02:00:00+01:00"])
def test_resets_at_says_how_long_whatever_its_unit(resets_at):
    assert rests.rest_seconds("It resets at 4am.", NOW, resets_at) == 3600


@pytest.mark.parametrize(
    ("message", "asks"),
    [
        ('It is vague.\n```json\n{"question": "Which?"}\n```\n', True),
        ('The fixture is now\n{"question": "Which?"}\nand the tests pass.', False),
    ],
)
def test_only_a_message_that_ends_in_a_question_asks_it(message, asks):
    schema = {"properties": {"result": {"type": "string"}}, "required": ["result"]}
    assert ("question" in conversation.from_message(message, schema)) == asks
