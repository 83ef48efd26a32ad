"""One worker on two repositories, with the commands that a user types."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.support.provider import MockProvider
from tests.support.server import eventually
from tests.work.github import HOST, GitHub
from tests.work.rig import Checkout, bash, finished, scripted, toy_worker, write

SETTINGS = 'name = "Shop"\ncopy = [".env"]\n[checks]\ntests = "test -e .env && ! grep bug price"\n'
BLOG_CHECK = "test -e built"
SAID = {
    "triage": {"simple": True},
    "plan": {"subtasks": [{"role": "coder", "task": "Edit"}], "rationale": "One part."},
    "review": {"findings": []},
    "synthesize": {"summary": "Summed up."},
}


@pytest.fixture(scope="module")
def office(server, tmp_path_factory):
    folder, hive = tmp_path_factory.mktemp("office"), server.owner.new_hive()
    shop = Checkout(
        folder / "clone", {"hivecenter.toml": SETTINGS, "price": "10\n", "docs/a": "x\n", ".gitignore": ".env\n"}
    )
    shop.write({".env": "KEY=1\n"})
    blog = Checkout(folder / "blog", {"post": "Hello\n"})
    repositories = ("--repo", shop.path, "--repo", blog.path, "--check", BLOG_CHECK, "--setup", "touch built")
    with (
        GitHub(folder / "github") as gh,
        MockProvider() as provider,
        toy_worker(server, hive, shop, provider, *repositories, PATH=gh.path),
    ):

        def command(*arguments, cwd=shop.path / "docs", **env):
            return server.run(*arguments, "--hive", hive.slug, cwd=cwd, **env)

        def run(work, *arguments, **options):
            scripted(provider, lambda turn: work(turn) if turn.kind == "work" else json.dumps(SAID[turn.kind]))
            return command("run", "Edit", "--dimension", "correctness", *arguments, **options)

        def latest():
            return hive.get(f"/runs/{hive.get('/runs', limit=1)['items'][0]['id']}")

        yield SimpleNamespace(hive=hive, shop=shop, blog=blog, gh=gh, command=command, run=run, latest=latest)


def test_a_simple_task_is_checked_by_the_bases_file_and_cannot_be_merged(office):
    lax = write("hivecenter.toml", '[checks]\ntests = "true"\n')
    ran = office.run(lambda turn: turn.play(write("price", "bug\n"), lax), "--fix-rounds", "0")
    run = office.latest()
    assert (ran.returncode, run["repository"], run["base"]) == (1, "shop", "main")
    assert [block["rule"] for block in run["verdict"]["blocks"]] == ["check"]
    assert "The check tests failed" in ran.stdout and run["branch"] in ran.stdout and "\n    bug\n" in ran.stderr
    assert run["branch"] in office.command("status").stdout
    refused = office.command("merge", run["label"])
    assert refused.returncode == 1 and "is blocked" in refused.stderr
    assert office.command("merge", "R-999").returncode == 2


def test_a_run_stays_on_the_workers_base_and_ends_as_a_pull_request(office):
    blog, remote = office.blog, office.gh.host(office.blog)
    blog.git("checkout", "-b", "other")
    blog.commit({"draft": "x\n"})
    ran = office.run(lambda turn: turn.play(write("post", "Hello, world\n")), "--no-triage", cwd=blog.path)
    run = office.latest()
    assert (ran.returncode, run["repository"], run["base_commit"]) == (0, "blog", blog.git("rev-parse", "main").strip())
    assert office.command("diff", run["label"]).stdout == blog.git("diff", f"main...{run['branch']}")
    eventually(lambda: "Verdict: pass" in blog.git("log", "-1", run["branch"]))
    blog.git("checkout", run["branch"])
    assert office.command("gate", "--check", "--base", "main", cwd=blog.path).returncode == 0

    merged = office.command("merge", run["label"], "--pr", cwd=blog.path, PATH=office.gh.path)
    assert (merged.returncode, merged.stdout) == (0, f"Pull request http://{HOST}/acme/shop/pull/1\n")
    assert blog.git("-C", remote, "show", f"{run['branch']}:post") == "Hello, world\n"
    assert f"Verdict of {run['label']}" in office.gh.requests[0].body


def test_a_conflict_becomes_a_fix_round_and_then_merges(office):
    def work(turn):
        marked = re.search("<<<<<<<.*/11/=======/12/", turn.text)
        return turn.play(bash("tr '\\n' / < price"), write("price", "23\n" if marked else "12\n"))

    assert office.run(work, "--no-triage").returncode == 0
    office.shop.commit({"price": "11\n"})
    refused = office.command("merge", label := office.latest()["label"])
    assert refused.returncode == 1 and "It conflicted with main in price." in refused.stderr
    assert finished(office.hive, office.latest())["verdict"]["outcome"].startswith("pass")
    assert [office.command("merge", label).returncode for _ in range(2)] == [0, 0]
    assert (office.shop.path / "price").read_text() == "23\n"
    office.shop.git("revert", "--no-edit", "HEAD")
    undone = office.command("merge", label)
    assert undone.returncode == 1 and "main here does not hold that change" in undone.stderr


def test_a_usage_limit_costs_no_attempt_and_rests_the_seat(office):
    notices = ["Usage limit reached. It resets at 4am."]
    assert office.run(lambda turn: notices.pop() if notices else "Nothing to do.").returncode == 0
    (step,) = (step for step in office.latest()["steps"] if step["kind"] == "work")
    first, second = step["lineage"]
    assert first["released"] and "resets at 4am" in first["cause"] and first["agent"] != second["agent"]


def test_a_broken_base_blocks_no_writer_and_recheck_carries_the_change_over(office):
    shop, hive = office.shop, office.hive
    shop.commit({"hivecenter.toml": SETTINGS + 'lint = "cat missing"\n'})
    [need] = eventually(lambda: [each for each in hive.get("/inbox")["items"] if each["kind"] == "base"])
    assert need["title"].endswith(": lint.") and "cat: missing" in need["details"][1]
    ran = office.run(lambda turn: turn.play(write("docs/a", "y\n"), write("a_test.txt", "y\n")), "--no-triage")
    blocked = office.latest()
    assert (ran.returncode, blocked["rounds"]) == (1, []) and "fails on the base too" in ran.stdout

    mended = shop.commit({"hivecenter.toml": SETTINGS})
    eventually(lambda: all(each["kind"] != "base" for each in hive.get("/inbox")["items"]))
    assert office.command("recheck", blocked["label"]).returncode == 0
    run = finished(hive, office.latest())
    assert (run["base_commit"], run["verdict"]["outcome"], run["diff"]) == (mended, "pass", blocked["diff"])
    assert (run["evidence"]["old_tests"], run["evidence"]["new_tests"]) == ("passed", "pass_on_base")
    assert "work" not in {step["kind"] for step in run["steps"]} and shop.branch_of(run)
    assert office.command("merge", run["label"]).returncode == 0
    assert "The base's tests pass on this change." in shop.git("log", "-1")
