"""The merge step, on real repositories. The server's part is given by hand."""

import asyncio
import hashlib
from types import SimpleNamespace

import pytest

from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.checks.config import Flags
from hivecenter.worker.link import Check, Run
from hivecenter.worker.merging import step as merging
from tests.work.gh import Gh
from tests.work.rig import Checkout

POEM = "".join(f"line {number}\n" for number in range(1, 10))
CHECKS = '[checks]\ntests = "! (test -e new && test -e rival)"\n'
BRANCH = "hivecenter/R-1-12345678"


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "my repo", {"poem": POEM, "other": "x\n", "hivecenter.toml": CHECKS, "logo": b"\0old"})


@pytest.fixture
def merge(checkout):
    """Merges a run that edits the poem and the logo, and adds a file."""
    repository = Repository.at(checkout.path, "HEAD")
    start = repository.tip()
    changed = checkout.commit({"poem": POEM.replace("line 2", "two"), "new": "new\n", "logo": b"\0new"})
    checkout.git("reset", "--hard", start)
    diff = repository.diff(start, changed)
    message = f"Improve the poem\n\nVerdict: pass, diff {hashlib.sha256(diff.encode()).hexdigest()}\n"
    given = {"diff": diff, "base": "main", "base_commit": start, "message": message, "body": "Passed.\nCloses #12\n"}

    def carry_out(checks=(), before_delivery=lambda: None, **changes):
        async def confirm():
            before_delivery()

        run = Run.model_construct(id="12345678-9", label="R-1", base_commit=start, checks=checks)
        step, workspace = SimpleNamespace(input=given | changes), Workspace(repository, None, Flags())
        output = asyncio.run(merging.carry_out(workspace, run, step, print, confirm))
        assert not any("hivecenter-work-" in line for line in checkout.worktrees())
        return output

    return carry_out


@pytest.fixture
def gh(tmp_path, monkeypatch):
    stand_in = Gh(tmp_path / "bin")
    monkeypatch.setenv("PATH", stand_in.path)
    return stand_in


def subjects(checkout, branch="main"):
    return checkout.git("log", "--format=%s", branch).splitlines()


def test_a_merge_is_one_commit_in_the_users_name_and_keeps_their_other_work(checkout, merge):
    for setting in ("user.name=Ann", "user.email=ann@example.com", "branch.main.mergeOptions=--squash", "merge.ff=no"):
        checkout.git("config", *setting.split("="))
    checkout.write({"other": "staged\n"})
    checkout.git("add", "other")
    checkout.write({"other": "unstaged\n", "notes": "untracked\n"})
    output = merge()
    assert (output["status"], output["checks"]) == ("merged", [])
    assert checkout.git("log", "-1", "--format=%H %an %s") == f"{output['commit']} Ann Improve the poem\n"
    assert checkout.git("status", "--porcelain") == "MM other\n?? notes\n"
    assert (checkout.git("show", ":other"), (checkout.path / "new").read_text()) == ("staged\n", "new\n")


@pytest.mark.parametrize(
    "files", [{"poem": POEM + "A draft\n"}, {"new": "Untracked\n"}, {"new": "Ignored\n", ".git/info/exclude": "new\n"}]
)
def test_uncommitted_work_in_the_way_refuses_the_merge_whole(checkout, merge, files):
    checkout.git("config", "merge.autoStash", "true")
    checkout.write(files)
    before, output = checkout.state(), merge()
    assert output["status"] == "refused" and next(iter(files)) in output["reason"]
    assert checkout.state() == before


@pytest.mark.parametrize("linked", [False, True])
def test_the_base_is_merged_into_wherever_it_is_checked_out(checkout, merge, tmp_path, linked):
    checkout.git("checkout", "-b", "other")
    checkout.write({"poem": "A draft\n"})
    if linked:
        checkout.git("worktree", "add", tmp_path / "linked", "main")
    before = checkout.state()
    assert merge()["commit"] == checkout.git("rev-parse", "main").strip()
    assert (checkout.state(), (tmp_path / "linked/new").exists()) == (before, linked)


def test_a_second_attempt_finds_the_first_ones_commit(checkout, merge):
    first = merge()
    checkout.commit({"poem": "Rewritten since\n"})
    assert merge() == {"status": "merged", "commit": first["commit"]}
    assert subjects(checkout) == ["Change", "Improve the poem", "Change"]


def test_a_base_that_moves_is_checked_again_each_time(checkout, merge):
    checkout.commit({"poem": POEM.replace("line 8", "eight")})
    moves = [{"other": "y\n"}]
    output = merge(before_delivery=lambda: moves and checkout.commit(moves.pop()))
    assert (output["status"], [check["status"] for check in output["checks"]]) == ("merged", ["passed"])
    assert (checkout.path / "poem").read_text() == POEM.replace("line 8", "eight").replace("line 2", "two")
    assert (checkout.path / "other").read_text() == "y\n"


@pytest.mark.parametrize(
    ("files", "status", "sign"),
    [({"rival": ""}, "failed_checks", "+two\n"), ({"poem": POEM.replace("2", "II")}, "conflict", "+<<<<<<< ")],
)
def test_a_change_that_no_longer_fits_goes_back_on_the_new_base(checkout, merge, files, status, sign):
    tip, output = checkout.commit(files), merge()
    assert (output["status"], output["base_commit"], len(subjects(checkout))) == (status, tip, 2)
    assert sign in output["diff"] and Repository.at(checkout.path, "HEAD").apply(tip, output["diff"])


def test_a_conflict_that_cannot_be_marked_is_refused(checkout, merge):
    checkout.commit({"logo": b"\0theirs"})
    assert "changed logo too" in merge()["reason"]


def test_a_check_that_only_the_server_knows_is_neither_run_nor_skipped(checkout, merge):
    checkout.commit({"other": "y\n"})
    assert "Give it with --check" in merge([Check(name="make", command="make")])["reason"]


def test_a_run_from_a_detached_head_names_its_branch(merge):
    assert f"git merge {BRANCH}" in merge(base="0123abc")["reason"]


def test_a_pull_request_builds_on_the_remote_and_is_opened_once(checkout, merge, gh):
    remote = checkout.add_remote()
    theirs = checkout.commit({"other": "y\n"})
    checkout.git("push")
    checkout.git("reset", "--hard", "HEAD~1")
    gh.signed_in(False)
    assert "gh auth login" in merge(pull_request=True)["reason"]
    gh.signed_in(True)
    first, second = merge(pull_request=True, body="é" * 99_999 + "\nCloses #12\n"), merge(pull_request=True)
    assert first["url"] == second["url"] == "https://github.example/shop/pull/1" and first["checks"]
    assert checkout.git("-C", remote, "rev-list", "-2", BRANCH).split() == [first["commit"], theirs]
    (request,) = gh.requests
    assert (request["base"], request["head"], request["title"]) == ("main", BRANCH, "Improve the poem")
    assert request["body"].endswith("\nCloses #12\n") and subjects(checkout) == ["Change"]


def test_a_pull_request_needs_a_remote(merge, gh):
    assert "git remote add origin" in merge(pull_request=True)["reason"]
