"""The merge step, on real repositories. The server's part is given by hand."""

import asyncio
import hashlib
from types import SimpleNamespace

import pytest

from hivecenter.limits import GITHUB_AWAY
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.checks.config import Flags
from hivecenter.worker.link import Check, Run
from hivecenter.worker.merge import destinations, step
from tests.work.github import HOST, GitHub
from tests.work.rig import Checkout

POEM = "".join(f"line {number}\n" for number in range(1, 10))
CHECKS = '[checks]\ntests = "! (test -e new && test -e rival)"\n'
BRANCH = "hivecenter/R-1-12345678"


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "my repo", {"poem": POEM, "other": "x\n", "hivecenter.toml": CHECKS, "logo": b"\0old"})


@pytest.fixture
def merge(checkout):
    return merger(checkout)


def merger(checkout):
    """Merges a run that starts now, edits the poem and the logo, and adds a file."""
    repository = Repository.at(checkout.path, "HEAD")
    start = repository.tip()
    changed = checkout.commit({"poem": POEM.replace("line 2", "two"), "new": "new\n", "logo": b"\0new"})
    checkout.git("reset", "--hard", start)
    diff = repository.diff(start, changed)
    digest = hashlib.sha256(diff.encode()).hexdigest()
    message = f"Improve the poem\n\nVerdict: pass, diff {digest}\n"
    given = {"diff": diff, "base": "main", "base_commit": start, "message": message, "body": "Passed.\nCloses #12\n"}
    given["diff_sha256"] = digest

    def carry_out(checks=(), before_delivery=lambda: None, **changes):
        async def confirm():
            before_delivery()

        run = Run.model_construct(id="12345678-9", label="R-1", base_commit=start, checks=checks)
        claimed, workspace = SimpleNamespace(id="step-1", input=given | changes), Workspace(repository, None, Flags())
        output = asyncio.run(step.carry_out(workspace, run, claimed, print, confirm))
        assert not any("hivecenter-work-" in line for line in checkout.worktrees())
        return output

    carry_out.given = given
    return carry_out


@pytest.fixture
def gh(tmp_path, monkeypatch):
    with GitHub(tmp_path / "github") as stand_in:
        monkeypatch.setenv("PATH", stand_in.path)
        yield stand_in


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


@pytest.mark.parametrize("branch", ["main", "elsewhere"])
def test_a_second_attempt_finds_the_first_ones_commit(checkout, merge, branch):
    checkout.git("checkout", "-B", branch)
    first = merge()
    checkout.git("checkout", "main")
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
    assert "changed or deleted logo" in merge()["reason"]


def test_a_file_that_the_base_deleted_is_not_brought_back(checkout, merge):
    checkout.git("rm", "poem")
    checkout.commit({"other": "y\n"})
    assert "changed or deleted poem" in merge()["reason"]


def test_a_check_that_only_the_server_knows_is_neither_run_nor_skipped(checkout, merge):
    checkout.commit({"other": "y\n"})
    assert "Give it with --check" in merge([Check(name="make", command="make")])["reason"]


def test_a_run_from_a_detached_head_names_its_branch(checkout, merge):
    assert "git merge" not in merge(base="0123abc")["reason"]
    checkout.git("branch", BRANCH)
    assert f"git merge {BRANCH}" in merge(base="0123abc")["reason"]


def test_a_pull_request_builds_on_the_remote_and_is_opened_once(checkout, merge, gh):
    remote = gh.host(checkout)
    theirs = checkout.commit({"other": "y\n"})
    checkout.git("push")
    checkout.git("reset", "--hard", "HEAD~1")
    gh.signed_in(False)
    assert "gh auth login" in merge(pull_request=True)["reason"]
    gh.signed_in(True)
    gh.failure = 502, "Bad Gateway"
    assert merge(pull_request=True)["reason"].startswith(GITHUB_AWAY)
    gh.failure = None
    first, second = merge(pull_request=True, body="é" * 99_999 + "\nCloses #12\n"), merge(pull_request=True)
    assert first["url"] == second["url"] == f"http://{HOST}/acme/shop/pull/1" and first["checks"]
    assert checkout.git("-C", remote, "rev-list", "-2", BRANCH).split() == [first["commit"], theirs]
    (request,) = gh.requests
    assert (request.base, request.head, request.title) == ("main", BRANCH, "Improve the poem")
    assert request.body.endswith("\nCloses #12\n") and subjects(checkout) == ["Change"]


def test_a_pull_request_needs_a_remote(merge, gh):
    assert "git remote add origin" in merge(pull_request=True)["reason"]


def pick(checkout, merge):
    """As a user who cherry-picks the run's branch, whose message cites the verdict."""
    repository, given = Repository.at(checkout.path, "HEAD"), merge.given
    checkout.git(
        "cherry-pick", repository.combine(given["base_commit"], {"it": given["diff"]}, given["message"]).commit
    )
    return repository.tip()


@pytest.mark.parametrize("pull_request", [False, True])
def test_only_the_diff_with_the_verdicts_hash_is_merged(checkout, merge, gh, pull_request):
    remote = gh.host(checkout)
    output = merge(diff=merge.given["diff"].replace("+two", "+[erased]"), pull_request=pull_request)
    assert output["status"] == "refused" and "reviewed" in output["reason"]
    assert (subjects(checkout), checkout.git("-C", remote, "branch", "--list", BRANCH)) == (["Change"], "")


def test_a_change_that_was_picked_and_reverted_is_merged_again(checkout, merge):
    checkout.git("revert", "--no-edit", pick(checkout, merge))
    output = merge()
    assert checkout.git("log", "-1", "--format=%H %s") == f"{output['commit']} Improve the poem\n"
    assert "two" in (checkout.path / "poem").read_text() and output["checks"]


def test_a_change_that_is_there_already_is_reported_with_the_commit_that_brought_it(checkout, merge):
    picked = pick(checkout, merge)
    checkout.commit({"other": "y\n"})
    assert merge() == {"status": "merged", "commit": picked}


def test_a_commit_that_only_cites_the_verdict_is_not_the_merge(checkout, merge):
    checkout.git("commit", "--allow-empty", "--message", merge.given["message"])
    assert merge()["status"] == "merged" and (checkout.path / "new").exists()


@pytest.mark.parametrize(
    ("afterwards", "undone"),
    [
        (lambda checkout: checkout.git("revert", "--no-edit", "HEAD"), True),
        (lambda checkout: checkout.git("reset", "--hard", "HEAD~1"), True),
        (lambda checkout: checkout.git("commit", "--amend", "--message", "Reworded"), False),
        (lambda checkout: checkout.commit({"poem": "Rewritten since\n"}), False),
    ],
)
def test_a_merge_on_record_is_held_against_the_tree(checkout, merge, afterwards, undone):
    commit, repository = merge()["commit"], Repository.at(checkout.path, "HEAD")
    afterwards(checkout)
    assert destinations.was_undone(repository, commit, merge.given["diff"], repository.tip()) == undone


@pytest.mark.parametrize(("removed", "pull_request"), [(True, False), (True, True), (False, True)])
def test_a_commit_that_was_removed_or_never_pushed_does_not_go_along(checkout, gh, removed, pull_request):
    remote, first = gh.host(checkout), checkout.git("rev-parse", "HEAD").strip()
    checkout.git("tag", "--annotate", "private", "--message", "Private")
    checkout.git("config", "push.followTags", "true")
    mistake, merge = checkout.commit({"diary": "Private\n"}), merger(checkout)
    if removed:
        checkout.git("reset", "--hard", "HEAD~1")
    output, there = merge(pull_request=pull_request), remote if pull_request else checkout.path
    assert checkout.git("-C", there, "rev-list", output["commit"]).split() == [output["commit"], first]
    assert "diary" not in checkout.git("-C", there, "ls-tree", output["commit"]) and output["checks"]
    assert mistake not in checkout.git("-C", remote, "cat-file", "--batch-all-objects", "--batch-check")
    assert checkout.git("-C", remote, "tag") == ""


@pytest.mark.parametrize("pull_request", [False, True])
def test_a_conflict_with_a_removed_commit_does_not_bring_its_lines_back(checkout, gh, pull_request):
    gh.host(checkout)
    checkout.commit({"poem": POEM.replace("line 2", "line 2, private")})
    merge = merger(checkout)
    checkout.git("reset", "--hard", "HEAD~1")
    output = merge(pull_request=pull_request)
    assert output.keys() == {"status", "reason"} and "main lacks" in output["reason"]


def test_a_pull_request_pushes_no_base_and_is_not_opened_for_nothing(checkout, merge, gh):
    remote = gh.host(checkout)
    pick(checkout, merge)
    checkout.git("push")
    assert "origin/main holds this change already" in merge(pull_request=True)["reason"]
    checkout.git("-C", remote, "update-ref", "-d", "refs/heads/main")
    assert "Push main" in merge(pull_request=True)["reason"]
    assert (checkout.git("-C", remote, "branch"), gh.requests) == ("", [])


@pytest.mark.parametrize(
    ("settings", "opened", "pushed"),
    [
        ({}, "acme/shop main ann:", "ann/shop"),
        ({"branch.main.remote": "upstream"}, "acme/shop main ann:", "ann/shop"),
        ({"remote.origin.gh-resolved": "base"}, "ann/shop main ", "ann/shop"),
        ({"remote.origin.gh-resolved": "zoe/shop"}, "zoe/shop main ann:", "ann/shop"),
        ({"remote.pushDefault": "upstream"}, "acme/shop main ", "acme/shop"),
        ({"remote.pushDefault": "upstream", "branch.main.pushRemote": "mine"}, "acme/shop main zoe:", "zoe/shop"),
        ({"branch.main.merge": "refs/heads/trunk"}, "acme/shop trunk ann:", "ann/shop"),
    ],
)
def test_a_pull_request_goes_where_git_and_gh_would_send_it(checkout, merge, gh, settings, opened, pushed):
    forks = {"ann/shop": "origin", "acme/shop": "upstream", "zoe/shop": "mine"}
    for name, remote in forks.items():
        gh.host(checkout, name, remote)
    if "zoe/shop" in settings.values():
        checkout.git("remote", "remove", "mine")
    if "branch.main.merge" in settings:
        gh.git("acme/shop", "branch", "--move", "main", "trunk")
    for setting in settings.items():
        checkout.git("config", *setting)
    assert merge(pull_request=True)["status"] == "merged"
    assert [f"{each.repository} {each.base} {each.head}" for each in gh.requests] == [opened + BRANCH]
    assert [name for name in forks if gh.git(name, "branch", "--list", BRANCH)] == [pushed]


@pytest.mark.parametrize(
    ("theirs", "rewritten", "status"),
    [
        ({"other": "theirs\n"}, False, "merged"),
        ({"other": "theirs\n"}, True, "merged"),
        ({"new": "theirs\n"}, False, "conflict"),
        ({"rival": ""}, False, "failed_checks"),
    ],
)
def test_a_fix_keeps_what_a_person_pushed_while_it_was_made(checkout, merge, gh, theirs, rewritten, status):
    gh.host(checkout)
    opened, fixed = merge(pull_request=True), merge.given["diff"].replace("+new\n", "+fixed\n")
    checkout.git("checkout", "--detach", opened["commit"])
    checkout.write(theirs), checkout.git("add", "--all")
    checkout.git("commit", "--message", "Theirs", *["--amend"] * rewritten)
    checkout.git("push", "--force", "origin", f"HEAD:{BRANCH}")
    head = gh.head(request := gh.requests[0])
    given = {"diff": fixed, "diff_sha256": hashlib.sha256(fixed.encode()).hexdigest(), "pull_request": True}
    output = merge(**given, url=request.url, onto=opened["commit"])
    assert output["status"] == status
    if status != "merged":
        assert gh.head(request) == output["head"] == head and "+fixed" in output["diff"]
        assert next(iter(theirs)) in output["diff"]
        return
    assert [gh.git("acme/shop", "show", f"{BRANCH}:{name}") for name in ("new", "other")] == ["fixed", "theirs"]
    assert gh.git("acme/shop", "rev-parse", f"{BRANCH}^") == head and output["checks"]
    again = merge(**given, url=request.url, onto=output["head"])
    assert again["commit"] == output["commit"] == gh.head(request)
    request.state = "CLOSED"
    assert "is closed" in merge(**given, url=request.url, onto=output["head"])["reason"]
