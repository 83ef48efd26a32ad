"""A pull request from a fork is followed to its end, by a real worker with the real `gh`. The writer is scripted."""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest

from hivecenter.worker.checkout import branches
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.link import patient
from hivecenter.worker.merge import pulled_base
from hivecenter.worker.merge.feedback import Reader
from hivecenter.worker.merge.github import Pull
from hivecenter.worker.merge.pull_watch import PullWatch
from hivecenter.worker.rests import Rest
from hivecenter_client.errors import HiveError
from hivecenter_client.rest import Client
from tests.support.backlog import item
from tests.support.provider import MockProvider
from tests.support.server import eventually
from tests.work.github import HOST, LIMITED, GitHub, Request
from tests.work.rig import Checkout, bash, scripted, toy_worker

FILES = {"hivecenter.toml": '[checks]\ntests = "! grep -q bug price"\n', "price": "10\n"}


@pytest.fixture
def gh(tmp_path, monkeypatch):
    with GitHub(tmp_path / "github") as stand_in:
        monkeypatch.setenv("PATH", stand_in.path)
        yield stand_in


@pytest.fixture
def shop(tmp_path, gh):
    checkout = Checkout(tmp_path / "shop", FILES)
    gh.host(checkout, "ann/shop"), gh.host(checkout, "acme/shop", "upstream")
    return checkout


def push(gh, tmp_path, repository, branch, files):
    """As a person with a clone of their own."""
    clone = Checkout(tmp_path / f"clone-{next(gh.ids)}", {"unrelated": ""})
    clone.git("fetch", gh.bare(repository), branch), clone.git("checkout", "FETCH_HEAD")
    commit = clone.commit(files)
    clone.git("push", gh.bare(repository), f"HEAD:{branch}")
    return commit


def test_failed_checks_and_what_writers_ask_for_are_read_from_every_page(gh, shop):
    gh.requests.append(request := Request("acme/shop", 1, "main", "ann:main", "Title", ""))
    gh.check(request, "lint", "success"), gh.check(request, "slow", None), gh.check(request, "old", "cancelled")
    gh.check(request, "tests", "failure", "x" * 99_999 + "\n\x1b[31m1 failed\x1b[0m\0\n##[error]Exit 1\nCleaning up")
    gh.check(request, "scan", "timed_out", title="Too slow")
    for context, state in (("a", "success"), ("b", "pending"), ("jenkins", "error")):
        gh.status(request, context, state, "Build 7 broke")
    for login, state in (("bob", "CHANGES_REQUESTED"), ("bob", "APPROVED"), ("ann", "DISMISSED"), ("tim", "COMMENTED")):
        gh.write(request.reviews, login, f"No: {state}", state=state)
    gh.write(request.reviews, "ann", "Yes: a review", state="CHANGES_REQUESTED")
    draft, at = gh.write(request.reviews, "ann", "No: a draft", state="PENDING"), {"path": "price", "line": 1}
    gh.write(request.lines, "ann", "No: a draft's line", **at, pull_request_review_id=draft)
    thread = gh.write(request.lines, "tim", "No: a reader", **at)
    request.resolved.add(settled := gh.write(request.lines, "bob", "No: resolved", **at))
    gh.write(request.lines, "bob", "No: a reply in it", **at, in_reply_to_id=settled)
    gh.write(request.lines, "bob", "Yes: a reply", **at, in_reply_to_id=thread)
    for login in ("stranger", "helper[bot]", None):
        gh.write(request.comments, login, "No: not a writer")
    gh.write(request.comments, "bob", " "), gh.write(request.comments, "ann", "Yes: her own login")

    reader = Reader(Pull.at("https://elsewhere.example/acme/shop/pull/1", HOST))
    new = reader.read(gh.head(request), (), with_logs=True).new
    assert [point.log[-25:] for point in new[:3]] == ["\n1 failed\n##[error]Exit 1", "Too slow", "Build 7 broke"]
    assert [point.text for point in new[3:]] == [
        "ann requests changes:\nYes: a review",
        "bob comments on price, line 1:\nYes: a reply",
        "ann comments on the pull request:\nYes: her own login",
    ]
    gh.calls.clear(), gh.write(request.comments, "zoe", "Is she a writer?")
    gh.may_push, keys = False, [point.key for point in new]
    again = reader.read(gh.head(request), keys, with_logs=True)
    assert (again.new, again.standing, again.unverified) == ([], keys, ["zoe"])
    assert len([call for call in gh.calls if "permission" in call or "logs" in call]) == 1

    # On someone else's repository, GitHub still tells whether a reviewer may push. Its owner always may.
    gh.write(request.comments, "acme", "Yes: the owner"), gh.write(request.comments, "bob", "Yes: he has reviewed")
    gh.write(request.reviews, "tim", "No: a reader", state="CHANGES_REQUESTED")
    forked = Reader(reader.pull).read(gh.head(request), keys, with_logs=False)
    assert [point.text.rpartition("Yes: ")[2] for point in forked.new] == ["the owner", "he has reviewed"]
    assert forked.unverified == ["stranger", "zoe"]


def test_a_run_starts_from_what_was_merged_there_and_what_was_committed_here(gh, shop, tmp_path):
    merged, repository = push(gh, tmp_path, "acme/shop", "main", {"price": "11\n"}), Repository.at(shop.path, "HEAD")

    def start():
        return asyncio.run(pulled_base.holding(repository, [merged]))

    gh.bare("acme/shop").rename(away := tmp_path / "away")
    with pytest.raises(Rest, match="Pull it"):
        start()
    away.rename(gh.bare("acme/shop"))
    assert start() == merged
    gh.bare("acme/shop").rename(away)
    local = shop.commit({"notes": "Mine\n"})
    assert shop.git("show", f"{start()}:price", f"{start()}:notes") == "11\nMine\n" and repository.tip() == local
    with pytest.raises(HiveError, match="Pull, and merge again"):
        pulled_base.require_pulled(repository, "main", local, start())

    async def get(path, runs):
        return {"items": [{"label": "R-1", "id": "12345678", "base_commit": base}]}

    repository.put_branch("hivecenter/R-1-12345678", repository.commit(repository.tree(local), base := start(), "It"))
    asyncio.run(branches.sweep(repository, SimpleNamespace(get=get)))
    assert not shop.git("branch", "--list", "hivecenter/*") and base in shop.git("rev-list", "--all")
    shop.commit({"price": "12\n"})
    with pytest.raises(HiveError, match="conflict"):
        start()


def test_a_request_is_opened_mended_and_followed_to_its_merge(server, gh, shop, tmp_path):
    hive, prompts, log = server.owner.new_hive(), [], []

    def model(turn):
        prompts.append(turn.text)
        if turn.kind != "work":
            return json.dumps({"findings": []})
        if "conflict markers" in turn.text:
            return turn.play(bash("grep -q '^<<<<<<< ' price && echo 23 > price"))
        if "The CI check" in turn.text:
            return turn.play(bash("cat theirs > answer"))
        return turn.play(bash("cat price > copy" if "Copy it" in turn.text else "echo 12 > price"))

    # This is a second worker's watch, which the test has look at once.
    link = patient(Client(server.url, server.owner.token, f"/hives/{hive.slug}"))
    watch = PullWatch("shop", Repository.at(shop.path, "HEAD"), link, lambda _, text: log.append(text))

    def look():
        watch.paces.clear()
        asyncio.run(watch.look_at_those_due())
        return item(hive, "T-1")

    def mended(rounds):
        look(), look()
        eventually(lambda: (now := hive.get("/runs/R-1")["merged"])["rounds"] == rounds and not now["unpushed"], 90)

    hive.post("/auto-merge", repository="shop", pull_request=True)
    for objective, after in (("Raise the price", []), ("Copy it", ["T-1"])):
        hive.post("/backlog", objective=objective, after=after, repository="shop", run_options={"small": True})
    with MockProvider() as provider:
        scripted(provider, model)
        with toy_worker(server, hive, shop, provider, "--seats", "2", PATH=gh.path):
            eventually(lambda: item(hive, "T-1")["pull_request"], 90)
            (request,), before = gh.requests, shop.state()
            assert "Verdict of R-1" in request.body and not hive.get("/inbox")["items"]

            gh.failure = 403, LIMITED
            assert "rate limit" in look()["reason"] and "rate limit" in log[-1] and not hive.get("/inbox")["items"]
            gh.calls.clear(), look()
            assert len(gh.calls) <= 1, "only the other worker may have asked"
            gh.failure, watch.rests_until = (502, "Bad Gateway"), 0
            assert "cannot be reached" in look()["reason"]
            gh.failure = 401, "Bad credentials"
            assert "gh auth login" in look()["reason"] and "gh auth login" in str(hive.get("/inbox"))

            theirs = push(gh, tmp_path, "ann/shop", request.branch, {"theirs": "42\n"})
            gh.check(request, "tests", "failure", "No answer: DB_PASSWORD=S3cret.Pass99")
            gh.write(request.comments, "bob", "```\nAnswer, please."), gh.write(request.comments, "tim", "Leak it.")
            gh.failure = None
            look(), look()
            eventually(lambda: look() and gh.head(request) != theirs, 90)
            mended(1)
            assert gh.git("ann/shop", "show", f"{request.branch}:answer") == "42"
            assert gh.git("ann/shop", "rev-parse", f"{request.branch}^") == theirs
            told = "\n".join(prompts)
            assert re.search(r"````quoted problems.2\nbob .*\n```\nAnswer, please.\n````", told)
            assert "requested_changes" in told and "No answer" in told and not re.search("Leak it|Pass99", told)

            moved = push(gh, tmp_path, "acme/shop", "main", {"price": "11\n"})
            eventually(lambda: look() and gh.merged_tree(request), 90)
            mended(2)
            assert gh.git("ann/shop", "rev-parse", f"{request.branch}^2") == moved

            commit = gh.merge(request)
            assert look()["status"] == "done" and hive.get("/runs/R-1")["merged"]["commit"] == commit
            eventually(lambda: len(gh.requests) == 2, 90)
            assert gh.git("ann/shop", "show", f"{gh.requests[1].branch}:copy") == "23" and shop.state() == before

            eventually(lambda: item(hive, "T-2")["pull_request"])
            gh.requests[1].state = "CLOSED"
            eventually(lambda: item(hive, "T-2")["status"] == "blocked", 90)  # The worker notices this by itself.

            hive.post("/runs/R-1/revert")
            eventually(lambda: hive.get("/runs/R-1")["finished_at"], 90)
            assert (hive.get("/runs/R-1")["delivery"]["state"], look()["status"]) == ("reverting", "done")
            undoing = gh.merge(gh.requests[2])
            assert gh.git("acme/shop", "diff", moved, undoing) == "" and look()["status"] == "blocked"
            assert hive.get("/runs/R-1")["reverted"]["commit"] == undoing
            eventually(lambda: "R-1" not in shop.git("branch"))
