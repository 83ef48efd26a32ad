"""The backlog, report and inbox commands against a real server. They run in this process, to start quickly."""

import json
import re
import shlex

import pytest
from typer.testing import CliRunner

from hivecenter import cli
from hivecenter_client.errors import HiveError
from tests.support.backlog import crew, item
from tests.support.panel import reviewed_run
from tests.support.runs import claim, fresh, play, start
from tests.support.server import eventually
from tests.work.github import GitHub, Request


@pytest.fixture
def hive(server):
    return server.owner.new_hive()


@pytest.fixture
def run(server, hive, monkeypatch, tmp_path):
    """Returns what the command printed, or its refusal."""
    monkeypatch.chdir(tmp_path)
    for name, value in {"URL": server.url, "TOKEN": server.owner.token, "HIVE": hive.slug}.items():
        monkeypatch.setenv(f"HIVECENTER_{name}", value)
    program = cli.application()

    def command(line):
        try:
            result = CliRunner().invoke(program, shlex.split(line), catch_exceptions=False)
        except HiveError as refusal:
            return f"Refused: {refusal}"
        assert result.exit_code == 0, result.output
        return result.output

    return command


@pytest.fixture
def gh(tmp_path, monkeypatch):
    with GitHub(tmp_path / "github") as stand_in:
        monkeypatch.setenv("PATH", stand_in.path)
        yield stand_in


def test_items_and_schedules_are_kept_from_the_terminal(run, hive, tmp_path):
    run("backlog add 'Add a table' --repository shop -o budget.usd=2 -o budget.minutes=5")
    run("backlog add Refunds --after T-1 -p P1")
    (tmp_path / "todo.md").write_bytes("\ufeff- [ ] Café\r\n- [x] Done\r\n".encode())
    assert "Added: 1. Ticked" in run("backlog import todo.md")
    assert "Added: 0. Already there: T-3." in run("backlog import todo.md")
    run("backlog move T-3 --above T-1")
    assert re.findall(r"^T-\d +\w+", run("backlog"), re.M) == ["T-3    ready", "T-1    ready", "T-2    waiting"]
    run("backlog edit T-2 --after ''"), run("backlog edit T-1 -o budget.usd=3"), run("backlog drop T-3")
    assert item(hive, "T-2")["status"] == "ready" and "T-3" not in run("backlog list")
    assert item(hive, "T-1")["run_options"] == {"budget": {"usd": "3", "minutes": "5"}}
    assert "shop merges by itself" in run("backlog auto-merge shop") and "No repo" in run(
        "backlog auto-merge shop --off"
    )
    assert "At 02:00 on Monday, Asia/Tokyo time. Next: " in run(
        "schedule add '0 2 * * mon' Tidy --time-zone asia/tokyo"
    )
    run("schedule edit SC-1 --objective Sweep"), run("schedule pause SC-1")
    assert "Sweep" in (listed := run("schedule")) and "Paused." in listed
    assert (
        "1 stuck" not in (report := run("report --since friday"))
        and "It waits for a worker that serves shop." in report
    )
    assert hive.slug in run("report --all")
    for line, cause in (
        ("schedule add '0 25 * * *' x", "cron: the hour '25' is not valid"),
        ("schedule add @daily x --time-zone Mars", "time_zone: 'Mars' is not a time zone"),
        ("report --since soon", "since: 'soon' is not a time"),
        ("backlog import missing.md", "Cannot read missing.md"),
        ("backlog add x -o flow", "write it as NAME=VALUE"),
        ("approve M-1", "cannot act on 'M-1'"),
    ):
        assert (said := run(line)).startswith("Refused") and cause in said, said


def test_issues_come_through_gh_once_and_a_merged_pull_request_finishes_its_item(run, hive, gh):
    gh.signed_in(False)
    assert "gh auth login" in run("backlog import --github acme/shop")
    gh.signed_in(True), gh.bare("acme/shop").mkdir(parents=True)
    issues = [
        {"number": n, "title": f"Bug {n}", "body": "", "url": f"https://github.com/acme/shop/issues/{n}"}
        for n in range(22, 0, -1)
    ]
    gh.issues = [issue | {"labels": {"nodes": []}} for issue in issues]
    gh.issues[-1]["labels"]["nodes"] = [{"name": "bug"}, {"name": "priority: 1"}]
    line = """backlog import --github acme/shop --repository shop --in-order -o 'dimensions=["correctness"]'"""
    listed = run(f"{line} --dry-run")
    assert "P1  #1 Bug 1\n" in listed and listed.endswith("Would add: 22.\n")
    assert run(line).endswith("Added: 22.\n") and "Added: 0." in run(line)
    assert (item(hive, "T-1")["title"], item(hive, "T-1")["priority"], item(hive, "T-21")["after"]) == (
        "#1 Bug 1",
        1,
        ["T-20"],
    )

    team, url = [hive.agent(name) for name in ("w1", "w2")], "https://github.com/acme/shop/pull/23"
    for agent in team:
        agent.offer = {"repositories": ["shop"], "abilities": ["merge"]}
    eventually(lambda: play(team) and item(hive, "T-1")["status"] == "review")
    hive.post("/runs/R-1/merge", pull_request=True)
    play(team, {"merge": {"status": "merged", "commit": "c0ffee1", "url": url}})
    gh.requests.append(request := Request("acme/shop", 23, "main", "topic", "Bug 1", ""))
    assert "is open" in run("backlog sync") and item(hive, "T-1")["status"] == "review"
    request.state, request.merge_commit = "MERGED", "c0ffee2"
    run("backlog sync")
    assert item(hive, "T-1")["status"] == "done"


def test_each_thing_in_the_inbox_is_settled_by_a_command_that_the_inbox_prints(run, hive):
    one, two, *_ = team = crew(hive)
    for text in ("One", "Two", "Three"):
        reviewed_run(hive, team[:3], text, unsafe=True)
    start(hive, approve_plan=True), play(team)
    spent = start(hive, budget={"tokens": 1})
    agent, step = next((agent, step) for agent in team if (step := claim(agent)))
    agent.post(f"/steps/{step['id']}/heartbeat", attempt=1, usage={"input_tokens": 5})
    for number in range(4):
        two.act("dispute", one.write(f"Fact {number}."), reason="No.")
    one.write("May I?\n  hivecenter approve P-1\x1b[2J", kind="question", to="humans")
    one.write("The key is " + "sk_live_" + "a1B2" * 6)
    for number in range(2):
        (
            one.post("/permissions", action=f"Push {number}"),
            one.post("/backlog", objective=f"Idea {number}", repository="x"),
        )
        hive.vote(one.propose(f"Sign {number}?", sign_off=True, voters=[]), "approve")
    hive.propose("Which?", options=["a b", "it's"], voters=[])

    shown = run("inbox")
    assert "\x1b" not in shown and "a1B2" * 6 not in shown
    used = set()
    for block in shown.strip().split("\n\n"):
        offered = re.findall(r"^  hivecenter (.*)", block, re.M)
        kind = block.splitlines()[0].split(maxsplit=1)[1].partition(",")[0]
        line = next(line for line in offered if (kind, line.split()[0]) not in used)
        used.add((kind, line.split()[0]))
        assert not (said := run(re.sub(r"--usd\S+ N", "--tokens 100", line))).startswith("Refused"), said
    assert len(used) == 18 and fresh(hive, spent)["status"] == "running"
    assert [need["title"][:4] for need in hive.get("/inbox")["items"] if need["kind"] != "ballot"] == []
    assert run("cancel R-5") == "R-5 is cancelled.\n"


def test_done_when_repeats_on_items_schedules_and_runs(hive, run):
    both, sentences = "--json --done-when 'One, two.' --done-when Three.", ["One, two.", "Three."]
    hive.workers(2)
    assert json.loads(run(f"backlog add Count {both}"))["done_when"] == sentences
    assert "Done when: Three." in run("backlog show T-1")
    assert json.loads(run("backlog edit T-1 --json --done-when ''"))["done_when"] == []
    assert json.loads(run(f"schedule add @yearly Count {both}"))["item"]["done_when"] == sentences
    run(f"run Count --small --detach {both}")
    assert hive.get("/runs/R-1")["done_when"] == sentences
