"""Reverting and deleting branches, on real repositories. The server's part is given by hand."""

import asyncio
import hashlib
from types import SimpleNamespace

import pytest

from hivecenter.worker.checkout import branches
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.workspace import Workspace
from hivecenter.worker.checks.config import Flags
from hivecenter.worker.link import Run
from hivecenter.worker.merge import command, revert, step
from hivecenter.worker.merge.destinations import Branch
from tests.work.rig import Checkout

POEM = "".join(f"line {number}\n" for number in range(1, 20))
CHECKS = '[checks]\ntests = "test -e new || ! test -e needs-new"\n'
FILES = {"poem": POEM, "hivecenter.toml": CHECKS, "logo": b"\0old"}
BRANCH = "hivecenter/R-1-12345678"


class Change:
    """A run that edits the poem and the logo and adds a file, on its branch."""

    def __init__(self, path):
        self.checkout = checkout = Checkout(path, FILES)
        self.repository = repository = Repository.at(path, "HEAD")
        self.start = repository.tip()
        changed = checkout.commit({"poem": POEM.replace("line 2\n", "two\n"), "new": "new\n", "logo": b"\0new"})
        checkout.git("reset", "--hard", self.start)
        self.diff, self.message = repository.diff(self.start, changed), "Improve\n\nHivecenter-Run: shop/R-1\n"
        self.commit = repository.combine(self.start, {"it": self.diff}, self.message).commit
        repository.put_branch(BRANCH, self.commit)

    def carry_out(self, step_id, **given):
        async def confirm():
            pass

        run = Run.model_construct(id="12345678-9", label="R-1", base_commit=self.start, checks=(), commit_message="It")
        digest = hashlib.sha256(self.diff.encode()).hexdigest()
        given = {"pull_request": False} | given
        given |= {"diff_sha256": digest, "base": "main", "base_commit": self.start, "body": ""}
        claimed, workspace = SimpleNamespace(id=step_id, input=given), Workspace(self.repository, None, Flags())
        return asyncio.run(step.carry_out(workspace, run, claimed, print, confirm))

    def merge(self):
        self.merged = self.carry_out("merge", diff=self.diff, message=self.message)["commit"]

    def revert(self, change=None, **given):
        return self.carry_out("revert", reverts=self.merged, change=change or self.diff, message="Revert\n", **given)

    def differences(self):
        return self.checkout.git("diff", "--name-only", self.start, "main").split()


@pytest.fixture
def change(tmp_path):
    return Change(tmp_path / "my repo")


@pytest.mark.parametrize("by_hand", [None, "--ff-only", "--no-ff", "--squash", "amended"])
def test_one_checked_commit_undoes_just_the_change_however_it_was_merged(change, by_hand):
    checkout = change.checkout
    if by_hand:
        checkout.git("merge", by_hand.replace("amended", "--ff-only"), BRANCH)
    checkout.commit({"hers": "In the same commit as a squash.\n"})
    if by_hand == "amended":
        checkout.git("reset", "--soft", "HEAD^")
        checkout.git("commit", "--amend", "--no-edit")
    change.merge()
    checkout.commit({"poem": (checkout.path / "poem").read_text() + "Later\n"})
    checkout.write({"hers": "A draft\n"})
    before, output = change.repository.tip(), change.revert()
    assert (output["status"], [check["status"] for check in output["checks"]]) == ("reverted", ["passed"])
    assert checkout.git("rev-parse", "main", "main^").split() == [output["commit"], before]
    assert (change.differences(), (checkout.path / "poem").read_text()) == (["hers", "poem"], POEM + "Later\n")
    assert (checkout.path / "hers").read_text() == "A draft\n"
    assert change.revert() == {"status": "reverted", "commit": output["commit"]}  # As after a killed worker.


def test_a_pull_request_that_ends_in_a_merge_of_the_base_does_not_take_the_base_with_it(change, monkeypatch):
    checkout = change.checkout
    hers = checkout.commit({"hers": ""})
    checkout.git("checkout", BRANCH)
    checkout.git("merge", "main")
    checkout.git("checkout", "main")
    checkout.git("merge", "--ff-only", BRANCH)
    change.merged = change.repository.tip()
    monkeypatch.setattr(revert, "PullRequest", lambda repository, base, *_: Branch(repository, base, BRANCH, "It"))
    assert (change.revert(pull_request=True)["status"], checkout.git("diff", hers, "main")) == ("reverted", "")


def test_a_change_that_another_run_brought_was_not_merged_by_hand(change):
    change.checkout.git("merge", BRANCH)
    change.checkout.commit({"later": ""})
    facts = {"diff": change.diff, "base": "main", "base_commit": change.start, "merged": None, "repository": None}
    runs = [Run.model_construct(label=label, **facts) for label in ("R-1", "R-2")]
    assert [command.merged_by_hand(run, change.checkout.path) for run in runs] == [True, False]


def test_a_revert_that_conflicts_fails_its_checks_or_meets_her_work_changes_nothing(change):
    checkout = change.checkout
    change.merge()
    for act, files, why in (
        (checkout.commit, {"poem": POEM.replace("line 2\n", "TWO\n")}, "conflicts with later changes on main, in poem"),
        (checkout.commit, {"needs-new": ""}, "Without R-1, main would fail tests."),
        (checkout.write, {"new": "A draft\n"}, "your work in"),
    ):
        checkout.git("reset", "--hard", change.merged)
        act(files)
        before, output = checkout.state(), change.revert()
        assert (output["status"], checkout.state()) == ("refused", before) and why in output["reason"]


def test_a_revert_needs_no_intact_diff_and_makes_no_second_commit_after_one_by_hand(change):
    change.merge()
    erased = change.diff.replace("two", "[erased]")
    assert (change.revert(erased)["status"], change.differences()) == ("reverted", [])
    change.checkout.git("reset", "--hard", change.merged)
    change.checkout.git("revert", "--no-edit", change.merged)
    by_hand = change.repository.tip()
    assert (change.revert(), change.repository.tip()) == ({"status": "reverted", "commit": by_hand}, by_hand)


def test_only_our_own_settled_branches_that_hold_nothing_of_hers_are_deleted(change, tmp_path):
    checkout, repository = change.checkout, change.repository
    names = ["gone", "in her name", "unsettled", "other hive", "checked out", "her commit", "rewritten base"]
    branch = {name: f"hivecenter/R-{number}-12345678" for number, name in enumerate(names, 1)}
    lost, pushed = checkout.commit({"lost": ""}), checkout.commit({"pushed": ""})
    checkout.git("reset", "--hard", change.start)
    commits = {"in her name": pushed, "rewritten base": repository.commit(f"{lost}^{{tree}}", lost, "It")}
    for name in names:
        repository.put_branch(branch[name], commits.get(name, change.commit))
    checkout.git("branch", "hivecenter/mine", change.commit)
    checkout.git("worktree", "add", tmp_path / "linked", branch["checked out"])
    checkout.git("checkout", branch["her commit"])
    checkout.commit({"more": ""})
    checkout.git("checkout", "main")

    async def get(path, runs):
        settled = {number: {"id": "12345678-9", "base_commit": change.start} for number in (1, 2, 4, 5, 6, 7)}
        settled[4]["id"], settled[7]["base_commit"] = "87654321-9", lost
        return {"items": [run | {"label": f"R-{number}"} for number, run in settled.items()]}

    asyncio.run(branches.sweep(repository, SimpleNamespace(get=get)))
    left = checkout.git("branch", "--format=%(refname:short)").split()
    assert left == [*(branch[name] for name in names[2:]), "hivecenter/mine", "main"]
