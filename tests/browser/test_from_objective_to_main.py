"""A real repository, a real `hivecenter work` and a browser. Only the coding agent's model is scripted."""

import json
import shlex
import signal
import sys

from playwright.sync_api import expect

from tests.support.server import alive, eventually
from tests.work.rig import Checkout, bash, finished, long_sleep, running, scripted, toy_worker, write

TESTS = f"{shlex.quote(sys.executable)} -S -m unittest"
TEST = (
    "import unittest\nfrom shop import total\n\n\nclass Total(unittest.TestCase):\n    def test_{}(self):\n        {}\n"
)
PLAIN = TEST.format("tax", "self.assertEqual(total(100), 120)")
DISCOUNTED = TEST.format("discount", "self.assertEqual(total(100, discount=50), 60)")
VERSIONS = {
    "base": "def total(subtotal):\n    return subtotal * 1.2\n",
    "no tax": "def total(subtotal, discount=0):\n    return subtotal - discount\n",
    "overcharges": "def total(subtotal, discount=0):\n    return subtotal * 1.2 - discount\n",
    "right": "def total(subtotal, discount=0):\n    return (subtotal - discount) * 1.2\n",
}
FINDING = {"claim": "Tax is charged on the discount.", "category": "correctness", "severity": "violation"}


def model(turn):
    if turn.kind == "plan":
        return json.dumps({"subtasks": [{"role": "coder", "task": "Add discounts"}], "rationale": "One part."})
    if turn.kind == "work":
        version = "right" if FINDING["claim"] in turn.text else "overcharges" if "100 != 120" in turn.text else "no tax"
        return turn.play(write("shop.py", VERSIONS[version]), bash(TESTS), turn.submit(result="Wrote it."))
    if turn.kind == "review" and "(subtotal - discount)" not in turn.text:
        found = FINDING | {"path": "shop.py", "line": 2, "proof": "test_discount.py"}
        return turn.play(write("test_discount.py", DISCOUNTED), bash(f"{TESTS} 2>&1"), turn.submit(findings=[found]))
    if turn.kind == "review":
        return turn.play(turn.submit(findings=[]))
    if turn.kind == "verify":
        return turn.play(turn.submit(verdict="refuted", reason="It looks right to me."))
    return "Orders take a discount."


def watch_the_log(page, more):
    """The held check prints 200 lines, and another once that file exists."""
    log, view, note = page.locator("#log"), page.locator("#log-view"), page.get_by_label("Note from the log")
    expect(view).to_contain_text("199\n200", timeout=120_000)
    expect(log).to_contain_text("No agent can hear it now")
    note.fill("Keep the")
    view.evaluate("view => view.scrollTop = 300")
    more.touch()
    expect(view).to_contain_text("<b>more")
    assert view.evaluate("view => view.scrollTop") == 300
    page.keyboard.type(" old prices")
    expect(note).to_have_value("Keep the old prices")
    note.press("Enter")
    expect(page.get_by_role("region", name="Steering notes")).to_contain_text("Keep the old prices")
    log.get_by_role("button", name="1. ").click()
    expect(view.locator("[data-kind=edit]")).to_contain_text("+    return subtotal - discount")
    expect(view.locator("[data-kind=command]")).to_contain_text(TESTS)


def test_two_bugs_are_caught_fixed_merged_and_reverted_though_the_worker_is_killed_twice(
    server, hive, provider, page, visit, press, tmp_path
):
    hold, seconds = tmp_path / "shared/hold", long_sleep()
    hold.parent.mkdir()
    # The worker also checks the base, which must not be what is held.
    chatter = f"seq 200; until [ -e {hold.with_name('more')} ]; do sleep 0.1; done; echo '<b>'more"
    slow = f"if grep -q discount shop.py && rm {hold}; then {chatter}; exec sleep {seconds}; fi"
    checks = {"tests": TESTS, "slow": slow}
    settings = f'[sandbox]\nwrite = ["{hold.parent}"]\n[checks]\n'
    settings += "".join(f"{name} = {json.dumps(command)}\n" for name, command in checks.items())
    checkout = Checkout(
        tmp_path / "shop", {"shop.py": VERSIONS["base"], "test_shop.py": PLAIN, "hivecenter.toml": settings}
    )
    scripted(provider, model)

    def worker():
        return toy_worker(server, hive, checkout, provider, "--seats", "3")

    def kill_during_the_slow_check(working):
        def lease_until():
            return next(step for step in hive.get("/runs/R-1")["steps"] if step["status"] == "running")["lease_until"]

        (check,) = eventually(lambda: running(seconds))
        long_lease = lease_until()
        hive.patch(policy={"lease_seconds": 5})
        eventually(lambda: lease_until() < long_lease)
        working.stop(signal.SIGKILL)
        hive.patch(policy={"lease_seconds": 60})
        eventually(lambda: not alive(check))

    hold.touch()
    with worker() as working:
        run = hive.post("/runs", flow="queen", objective="Add discounts", triage=False, dimensions=["correctness"])
        visit("runs/R-1/")
        watch_the_log(page, hold.with_name("more"))
        kill_during_the_slow_check(working)

    with worker() as working:
        run = finished(hive, run, 180)
        tests = [(check["round"], check["status"]) for check in run["checks"] if check["name"] == "tests"]
        assert (run["verdict"]["outcome"][:4], tests) == ("pass", [(0, "failed"), (1, "passed"), (2, "passed")])
        assert [(finding["proved"], finding["fixed"]) for finding in run["findings"]] == [(True, True)]
        assert not any(step["key"] == "review:correctness" for step in run["steps"])
        assert any("70.0 != 60" in request.text and "step: review" in request.text for request in provider.requests)
        expect(page.get_by_role("region", name="Findings")).to_contain_text("Proved by a test")
        expect(page.locator("#whereabouts")).to_contain_text(run["branch"])
        page.get_by_text("Round 2", exact=True).click()
        expect(page.locator("#round-2 .add")).to_contain_text("(subtotal - discount) * 1.2")

        checkout.commit({"README": "A shop\n"})
        checkout.write({"README": "Unsaved words\n"})
        hold.touch()
        visit("report/")
        waiting = page.get_by_role("region", name="Waiting for a human")
        for fact in ("Orders take a discount.", "in test_discount.py, shop.py", "tests passed", "Findings fixed: 1."):
            expect(waiting).to_contain_text(fact)
        waiting.get_by_label("Tick R-1").check()
        press("Merge the ticked ones")
        kill_during_the_slow_check(working)
    assert (checkout.path / "shop.py").read_text() == VERSIONS["base"]

    with worker():
        expect(page.get_by_role("region", name="Your merges")).to_contain_text("Merged as", timeout=120_000)
        assert_merged(hive.get("/runs/R-1"), checkout)
        page.get_by_role("link", name="R-1 Add discounts").click()
        page.locator("#revert summary").click()
        press("Revert R-1")
        expect(page.locator("#merge")).to_contain_text("Reverted", timeout=120_000)
    assert checkout.git("diff", "main~2", "main") == ""
    assert (checkout.git("status", "--porcelain"), checkout.worktrees()) == (" M README\n", [])
    visit("report/")
    expect(page.get_by_role("region", name="Ended without a merge")).to_contain_text("Reverted")
    assert [record["checked"] for record in hive.get("/report")["models"]] == [1]


def assert_merged(run, checkout):
    assert (run["merged"]["commit"], run["merged"]["by"]) == (checkout.git("rev-parse", "main").strip(), "owner")
    assert checkout.git("log", "--format=%s").splitlines() == ["Add discounts", "Change", "Change"]
    assert run["verdict"]["diff_sha256"] in checkout.git("log", "-1")
    assert checkout.git("show", "--name-only", "--format=").split() == ["shop.py", "test_discount.py"]
    assert (checkout.path / "shop.py").read_text() == VERSIONS["right"]
