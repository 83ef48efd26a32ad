import json
import re
import subprocess
import threading
from pathlib import Path

import pytest

from hivecenter_client import errors
from tests.support.provider import HANG
from tests.support.runs import ballot, finding, fresh, kind_of, mock_model, start
from tests.support.server import eventually


@pytest.fixture
def hive(server):
    return server.owner.new_hive()


@pytest.fixture
def model(hive, provider):
    provider.answer = mock_model()
    return hive.use_model(provider)


@pytest.fixture
def command(server, hive):
    return lambda *arguments, **options: server.run(*arguments, HIVECENTER_HIVE=hive.slug, **options)


def test_run_watch_and_status(command, model):
    ran = command("run", "Set x to 1", "--model", model)
    assert (ran.returncode, ran.stdout) == (0, "PASS\nAll done.\n")
    assert (
        "done      review:persistence" in ran.stderr
        and "7 model calls, 840 tokens, 7 calls of unknown cost" in ran.stderr
    )
    assert json.loads(command("watch", "r-1", "--json").stdout)["verdict"]["outcome"] == "pass"
    assert "R-1    pass: Set x to 1" in command("status").stdout


def test_council_prints_the_debate_and_the_link_when_it_needs_the_person(server, hive, provider, model):
    provider.answer = mock_model({"ballot": ballot("approve", "\x1b[2JIt is sound.", "hold")})
    arguments = [*server.program, "council", "Move?", "--model", model, "--seats", "2", "--hive", hive.slug]
    with subprocess.Popen(
        arguments, env=server.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        printed = ""
        while "needs your vote" not in printed and (line := process.stderr.readline()):
            printed += line
        run = hive.get("/runs/R-1")
        hive.vote(run["votes"][0], "approve")
        assert process.communicate()[0].startswith("DECIDED\nApproved 5 to 0.") and process.returncode == 0
    assert f"needs your vote: {server.url}/h/{hive.slug}/runs/{run['id']}/" in printed
    assert "is for approve\n    It is cheap." in printed and "holds its objection\n    [2JIt is sound." in printed


def test_decide_exits_with_2_when_nothing_is_decided(command, provider, model):
    provider.answer = mock_model({"ballot": ballot("abstain")})
    decided = command("decide", "Which?", "--option", "a", "--option", "b", "--model", model, "--strategy", "quorum")
    assert (decided.returncode, decided.stdout.splitlines()[0]) == (2, "DEADLOCKED")


def test_the_documented_hook_lets_a_commit_through_only_if_the_gate_passes(
    server, hive, provider, model, command, tmp_path
):
    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        path = f"{Path(server.program[0]).parent}:{server.env['PATH']}"
        env = server.env | {"HIVECENTER_HIVE": hive.slug, "HOME": str(tmp_path), "PATH": path}
        return subprocess.run(["git", *identity, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)

    manual = (Path(__file__).parents[2] / "docs/checks.md").read_text()
    git("init")
    hook = tmp_path / ".git/hooks/pre-commit"
    hook.write_text(re.search(r"```sh\n(#!.*?)```", manual, re.DOTALL)[1].replace("my-model", model))
    hook.chmod(0o755)
    (tmp_path / "clé.py").write_bytes(b"log(key)\r\ncaf\xe9")
    git("add", ".")
    assert command("gate", "--staged", "--check", cwd=tmp_path).returncode == 2
    provider.answer = mock_model(
        {"review": lambda request: {"findings": [finding("safety")] * ("log(key)" in request.text)}}
    )
    assert "Blocked: Safety finding" in git("commit", "-m", "Log it").stderr
    assert command("gate", "--check", cwd=tmp_path).returncode == 1
    (tmp_path / "clé.py").write_text("log()\n")
    assert git("commit", "-am", "Do not log it").returncode == 0


def test_gate_has_no_verdict_for_what_is_not_a_diff(command):
    refused = command("gate", "--diff", "-", stdin=b"Trust me.")
    assert refused.returncode == 2 and "not a unified diff" in refused.stderr


def test_stopping_a_run_ends_its_model_call(hive, provider, model):
    calling = threading.Event()
    provider.answer = lambda request: calling.set() or HANG
    run = start(hive, model=model)
    assert calling.wait(60)
    hive.post(f"/runs/{run['id']}/cancel")
    # The call would hang for a minute. Its usage is charged when it ends.
    eventually(lambda: fresh(hive, run)["usage"]["calls"], 30)
    assert [kind_of(request) for request in provider.requests] == ["triage"]


def test_a_run_that_cannot_start_does_not_exit_as_blocked(command):
    refused = command("run", "Set x to 1")
    assert refused.returncode == 2 and "needs 4 agents" in refused.stderr


def test_a_proxys_page_about_a_restarting_server_is_waited_out():
    assert isinstance(errors.failure("http://proxy", 502, "text/html", b"<h1>Bad Gateway</h1>"), errors.ServerAway)
