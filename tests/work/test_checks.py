"""hivecenter.toml, and running its commands."""

import asyncio
import json
import re
import sys
from types import SimpleNamespace

import pytest

from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checks import checker, config
from hivecenter.worker.checks.checker import Checker
from hivecenter.worker.checks.config import BadConfig, Config, Flags
from hivecenter.worker.log import Excerpt
from hivecenter.worker.sandbox import keeper
from tests.work.rig import Checkout, long_sleep, running, write_files

TOML = 'name = "shop"\nsetup = ["npm ci"]\ncopy = [".env"]\ntimeout_seconds = 60\n\n[checks]\ntests = "pytest -q"\n'


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "repo", {"price": "10\n"})


def check(checkout, checks, change=None, **settings):
    repository = Repository.at(checkout.path, "HEAD")
    base = repository.tip() if change else None
    commit = checkout.commit(change) if change else repository.tip()
    results = asyncio.run(Checker(repository, Config(checks=checks, **settings)).check(commit, base))
    assert checkout.worktrees() == []
    return results


@pytest.mark.parametrize(
    "text",
    [
        TOML,
        "\ufeff" + TOML.replace("\n", "\r\n"),
        TOML.replace("[checks]", "[Checks]").replace('["npm ci"]', "'npm ci'"),
    ],
)
def test_the_file_is_read_as_people_save_it(checkout, text):
    checkout.commit({"hivecenter.toml": text})
    assert Repository.at(checkout.path, "HEAD").config() == Config(
        "shop", ["npm ci"], [".env"], 60, {"tests": "pytest -q"}
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[check]\ntests = "x"', "“check” is not one of its keys"),
        ('checks = ["x"]', "“checks” must be a table"),
        ("[checks]\ntests = pytest", "line 2"),
        ('[checks]\ntests = ""', "the check “tests” needs one command"),
        ('[checks]\ntests = "x"\ntimeout_seconds = 5', "must stand above"),
        ('timeout_seconds = "5"', "without quotes"),
        ('copy = ["../secrets"]', "inside the repository"),
        ('copy = ["/etc/hosts"]', "inside the repository"),
    ],
)
def test_a_mistake_in_the_file_is_named_and_never_means_no_checks(checkout, text, cause):
    checkout.commit({"hivecenter.toml": text})
    with pytest.raises(BadConfig, match=cause):
        Repository.at(checkout.path, "HEAD").config()


def test_the_file_counts_only_as_committed_on_the_base_branch(checkout):
    old, repository = checkout.commit({"hivecenter.toml": TOML}), Repository.at(checkout.path, "HEAD")
    checkout.commit({"hivecenter.toml": '[checks]\ntests = "make test"'})
    checkout.git("checkout", "-b", "other")
    foreign = checkout.commit({"hivecenter.toml": '[checks]\ntests = "true"'})
    assert [repository.config(commit).checks["tests"] for commit in (old, foreign)] == ["pytest -q", "make test"]


def test_flags_add_to_the_file():
    both = config.parse(TOML).with_flags(Flags(["pytest -q", "make lint"], ["make"]))
    assert (both.checks, both.setup) == ({"tests": "pytest -q", "make lint": "make lint"}, ["npm ci", "make"])


def test_every_check_runs_and_a_failure_is_tried_on_the_base(checkout, monkeypatch):
    monkeypatch.setenv("HIVECENTER_TOKEN", "secret")
    checks = {
        "price": "cat price; grep -q 10 price",
        "broken": "printf '\\033[31mred\\0\\377' >&2\n(exit 3)\ntrue",
        "crash": "kill -9 $$",
        "private": 'cat; test -z "$HIVECENTER_TOKEN"',
    }
    results = check(checkout, checks, {"price": "12\n"})
    assert [(each.status, each.exit_code, each.failed_on_base, each.output) for each in results] == [
        ("failed", 1, False, "12\n"),
        ("failed", 3, True, "red\ufffd"),
        ("failed", 137, True, ""),
        ("passed", 0, False, ""),
    ]


def test_a_failed_set_up_fails_the_checks(checkout):
    (result,) = check(checkout, {"tests": "true"}, {"price": "12\n"}, setup=["grep -q 10 price"])
    assert (result.name, result.status, result.failed_on_base) == ("setup", "failed", False)


def test_an_endless_flood_times_out_and_leaves_no_process(checkout):
    command = f"trap 'exit 0' TERM; sleep {(seconds := long_sleep())} & echo Started; yes"
    (result,) = check(checkout, {"tests": command}, timeout_seconds=3)
    assert (result.status, result.exit_code) == ("timed_out", None)
    assert (
        result.output.startswith("Started\ny\n")
        and "characters left out" in result.output
        and len(result.output) < 16_000
    )
    assert not running(seconds)


@pytest.mark.parametrize("sandboxed", [True, False])
def test_a_check_ends_with_its_command_though_a_daemon_holds_its_output(checkout, sandboxed):
    (result,) = check(checkout, {"tests": f"sleep {(seconds := long_sleep())} & sleep 0.1"}, sandboxed=sandboxed)
    assert result.passed and not running(seconds)


def test_without_the_sandbox_an_editable_install_of_the_checkout_does_not_hide_the_change(checkout):
    checkout.commit({"src/shop.py": "PRICE = 10\n", ".gitignore": ".venv\n"})
    record = {"url": checkout.path.as_uri(), "dir_info": {"editable": True}}
    write_files(
        checkout.path / ".venv/lib/python3.11/site-packages", {"shop-1.dist-info/direct_url.json": json.dumps(record)}
    )
    command = f"{sys.executable} -S -c 'import shop; print(shop.PRICE)'"
    assert check(checkout, {"tests": command}, {"src/shop.py": "PRICE = 12\n"}, sandboxed=False)[0].output == "12\n"


def test_checks_that_share_something_can_take_turns(checkout, tmp_path):
    checks = f'take = "mkdir {tmp_path}/db/lock"\nfree = "rmdir {tmp_path}/db/lock"\n[sandbox]\nwrite = "{tmp_path}/db"'
    checkout.commit({"hivecenter.toml": f"one_at_a_time = true\n[checks]\n{checks}"})
    repository = Repository.at(checkout.path, "HEAD")

    async def together():
        return await asyncio.gather(*(Checker(repository, repository.config()).check("HEAD", None) for _ in range(3)))

    assert [result.status for results in asyncio.run(together()) for result in results] == ["passed"] * 6


@pytest.mark.parametrize(("free", "used", "ended"), [(4, 60, True), (30, 60, False), (4, 10, False)])
def test_a_command_is_ended_only_if_it_is_what_fills_the_memory(monkeypatch, free, used, ended):
    monkeypatch.setattr(keeper.psutil, "virtual_memory", lambda: SimpleNamespace(total=100, available=free))
    process = SimpleNamespace(memory_info=lambda: SimpleNamespace(rss=used))
    assert keeper.Tree.exhausts_memory(SimpleNamespace(known=[process])) == ended


@pytest.mark.parametrize("middle", [0, 50_000])
def test_a_cut_in_long_output_leaves_no_part_of_a_key(middle):
    key, output = "sk_live_" + "a1B2c3D4e5F6g7H8i9J0k1L2" * 2, Excerpt(first=checker.HEAD, last=checker.TAIL)
    for text in ("a " * 1485, key, " b" * middle + " ", key, " c" * 5985):
        output.add(text)
    mask = r"\[withheld: [\w ]+\]"
    cut = rf"(a ){{1485}}{mask}\n\[… [\d,]+ characters left out …\]\n{mask}( c){{5985}}"
    assert re.fullmatch(cut, output.shown(for_server=True))
