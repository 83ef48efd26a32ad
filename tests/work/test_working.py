"""`hivecenter work` against the real server, with a toy agent and a scripted model."""

import json
import signal
from types import SimpleNamespace

import psutil
import pytest

from tests.support.api import Caller
from tests.support.provider import MockProvider
from tests.support.server import alive, eventually
from tests.support.streams import ToolCall
from tests.work.rig import TOY, Checkout, asked, bash, finished, long_sleep, running, scripted, toy_worker, write

POEM = "".join(f"line {number}\n" for number in range(1, 10))


class Shop(SimpleNamespace):
    def worker(self, *arguments, toy=(), **env):
        return toy_worker(self.server, self.hive, self.checkout, self.provider, *arguments, toy=toy, **env)

    def start(self, work, subtasks=None, review=lambda turn: turn.play(turn.submit(findings=[]))):
        """Without sub-tasks, the run is a small change."""

        def model(turn):
            if turn.kind == "triage":
                return json.dumps({"simple": subtasks is None})
            if turn.kind == "plan":
                return json.dumps({"subtasks": subtasks, "rationale": "As scripted."})
            return {"work": work, "review": review}.get(turn.kind, lambda turn: "Summed up.")(turn)

        self.provider.requests.clear()
        scripted(self.provider, model)
        return self.hive.post("/runs", flow="queen", objective="Improve the poem", dimensions=["correctness"])

    def heard(self, words):
        return any(words in request.text for request in self.provider.requests)

    def lingering(self):
        """A run whose agent starts a daemon and a command that both ignore SIGTERM, and the ids of its tree."""
        seconds = long_sleep()
        stubborn = f"trap '' TERM; exec sleep {seconds}"

        def work(turn):
            return "Done without it." if tree else turn.play(bash(f'(setsid sh -c "{stubborn}" &); {stubborn}'))

        tree = []
        run = self.start(work)
        sleepers = eventually(lambda: len(found := running(seconds)) == 2 and found)
        agents = {up.pid for pid in sleepers for up in psutil.Process(pid).parents() if str(TOY) in up.cmdline()}
        tree += [*sleepers, *agents]
        return run, tree


def new_shop(server, provider, folder):
    checkout = Checkout(folder / "my repo", {"poem": POEM, ".gitignore": "*.log\n"})
    return Shop(server=server, hive=server.owner.new_hive(), provider=provider, checkout=checkout)


@pytest.fixture(scope="module")
def shop(server, tmp_path_factory):
    """Two workers on one repository, whose user has unsaved work and a hook."""
    with MockProvider() as provider:
        shop = new_shop(server, provider, tmp_path_factory.mktemp("shop"))
        (shop.checkout.path / "poem").write_text("A draft\n")
        (hook := shop.checkout.path / ".git/hooks/post-checkout").write_text("#!/bin/sh\nexit 1\n")
        hook.chmod(0o755)
        before = shop.checkout.state()
        options = ("--seats", "2", "--permission-timeout", "600")
        workers = [shop.worker(*options, HIVECENTER_TOKEN=shop.hive.token) for _ in range(2)]
        with workers[0], workers[1]:
            yield shop
        assert [worker.process.returncode for worker in workers] == [0, 0]
        assert (shop.checkout.state(), shop.checkout.worktrees()) == (before, [])


@pytest.fixture
def own_shop(server, provider, tmp_path):
    return new_shop(server, provider, tmp_path)


def step_of(shop, run, key):
    (step,) = (step for step in shop.hive.get(f"/runs/{run['id']}")["steps"] if step["key"] == key)
    return shop.hive.get(f"/steps/{step['id']}")


def test_two_workers_take_different_seats(shop):
    names = {agent["name"] for agent in shop.hive.get("/agents")["items"]}
    assert names == {"owner", "worker-1", "worker-2", "worker-3", "worker-4"}


def test_diffs_come_from_git_and_are_combined_on_a_branch_that_the_gate_knows(shop):
    edits = {
        "first": ("line 1", "one"),
        "middle": ("one", "ONE"),
        "last": ("ONE", "One!"),
        "apart": ("line 3", "three"),
    }

    def work(turn):
        edit = bash("sed -i 's/{}/{}/' poem".format(*edits[turn.task]))
        return turn.play(edit, write("run.log", "x"), turn.submit(result="Edited.", diff="invented"))

    def review(turn):
        return turn.play(bash("head -3 poem | tr '\\n' /"), write("poem", "Mine now"), turn.submit(findings=[]))

    order = {"last": [2], "middle": [3], "first": [], "apart": []}
    run = shop.start(work, [{"role": "coder", "task": task, "after": after} for task, after in order.items()], review)
    run = finished(shop.hive, run)

    branch = shop.checkout.branch_of(run)
    assert shop.checkout.git("show", f"{branch}:poem") == POEM.replace("line 1", "One!").replace("line 3", "three")
    assert (run["verdict"]["outcome"], run["diff"]) == ("pass", shop.checkout.git("diff", f"main...{branch}"))
    assert "run.log" not in run["diff"]
    assert shop.heard("One!/line 2/three/") and not shop.heard("Not allowed.")
    assert shop.hive.get("/permissions")["items"] == []


def test_a_conflict_is_a_finding_that_blocks(shop):
    subtasks = [{"role": "coder", "task": task} for task in ("Mine", "Yours")]
    run = shop.start(lambda turn: turn.play(write("poem", POEM.replace("line 5", turn.task))), subtasks)
    run = finished(shop.hive, run)
    assert run["verdict"]["outcome"] == "blocked"
    assert "sub-task 2 was left out: it conflicts in poem" in run["findings"][0]["claim"]
    assert "Mine" in shop.checkout.git("show", f"{shop.checkout.branch_of(run)}:poem")


def test_a_refused_result_goes_back_to_the_agent_and_usage_is_counted_once(shop):
    def work(turn):
        if "The turn ended without a result." in turn.text:
            return '{"result": "Now with words."}'
        if "output.result: must not be blank" in turn.text:
            return "Sorry about that."
        return turn.play(
            ToolCall("hivestep_remember", {"content": "The poem has nine lines."}), turn.submit(result=" ")
        )

    run = finished(shop.hive, shop.start(work))
    step = step_of(shop, run, "work:1")
    assert (step["attempt"], step["output"]["result"]) == (1, "Now with words.")
    # Triage is a turn and a cent; the work is three turns and five cents.
    assert [run["usage"][name] for name in ("calls", "tokens", "cost_usd")] == [4, 480, 0.06]
    assert shop.hive.get("/recall", q="nine lines")["items"][0]["author"] == step["agent"]


def test_without_the_sandbox_a_command_is_asked_for_and_the_humans_words_reach_the_agent(own_shop):
    shop = own_shop

    def work(turn):
        if "Leave the cache alone." in turn.text:
            return "I left it."
        if "Then stop." in turn.text:
            return bash("rm poem")
        return turn.play(bash("cat poem"), bash("env > seen"))

    with shop.worker("--no-sandbox", "--allow", "cat *", HIVECENTER_TOKEN=shop.hive.token):
        run = shop.start(work)
        request = asked(shop.hive, run)
        assert request["action"] == "Run: env > seen"
        assert shop.hive.get(f"/agents/{request['asker']}")["state"] == "waiting"
        shop.hive.post(f"/permissions/{request['id']}/approve", reason="Then stop.")
        shop.hive.post(f"/permissions/{asked(shop.hive, run)['id']}/refuse", reason="Leave the cache alone.")
        output = step_of(shop, finished(shop.hive, run), "work:1")["output"]
    assert output["result"] == "I left it."
    assert "+PATH=" in output["diff"] and "poem" not in output["diff"] and shop.hive.token not in output["diff"]


def test_a_note_interrupts_the_agent_and_withdraws_its_request(shop):
    run = shop.start(lambda turn: "Rhymed." if "Make it rhyme." in turn.text else turn.play(ToolCall("publish", {})))
    request = asked(shop.hive, run)
    eventually(lambda: step_of(shop, run, "work:1")["progress"] == "publish")
    shop.hive.post(f"/runs/{run['id']}/notes", text="Make it rhyme.")
    assert step_of(shop, finished(shop.hive, run), "work:1")["output"]["result"] == "Rhymed."
    assert shop.hive.get(f"/permissions/{request['id']}")["status"] == "cancelled"


def test_an_agent_that_never_gives_a_result_fails_its_step_and_passes_nothing(shop):
    subtasks = [{"role": "coder", "task": "Edit"}]
    run = shop.start(lambda turn: turn.play(write("poem", "x\n")), subtasks, lambda turn: "Looks fine to me!")
    run = finished(shop.hive, run)
    assert run["verdict"]["outcome"] == "blocked"
    assert "gave no usable result in 3 tries" in step_of(shop, run, "review:correctness")["cause"]


def test_a_council_sits_on_the_seats(shop):
    said = {
        "position": {"stance": "approve", "argument": "It scans."},
        "ballot": {"choice": "approve", "rationale": "It scans.", "dissent": "withdraw"},
        "synthesize": {"summary": "All agree."},
    }
    scripted(shop.provider, lambda turn: turn.play(turn.submit(**said[turn.kind])))
    run = shop.hive.post("/runs", flow="council", objective="Publish the poem?", rounds=0, strategy="raft")
    assert finished(shop.hive, run)["votes"][0]["tally"] == {"approve": 4, "reject": 0}


def test_without_mcp_the_result_is_still_submitted_and_silence_refuses(own_shop):
    def work(turn):
        if "Nobody answered in time." in turn.text:
            return 'Warning: no tools.\n```json\n{"result": "Wrote it."}\n```'
        return turn.play(write("new", "x\n"), ToolCall("publish", {}))

    own_shop.hive.agent("critic")
    token = own_shop.hive.agent("solo").token
    with own_shop.worker("--permission-timeout", "1", toy=["--no-mcp"], HIVECENTER_TOKEN=token):
        run = own_shop.start(work)
        output = eventually(
            lambda: own_shop.hive.get(f"/runs/{run['id']}")["diff"] and step_of(own_shop, run, "work:1")
        )
    assert (output["agent"], output["output"]["result"]) == ("solo", "Wrote it.")
    assert "+++ b/new" in output["output"]["diff"]
    assert not own_shop.heard("hivestep_submit_result")


def test_a_stop_or_a_lapsed_lease_ends_the_whole_tree(own_shop):
    hive = own_shop.hive
    with own_shop.worker("--seats", "2") as worker:
        run, tree = own_shop.lingering()
        hive.post(f"/runs/{run['id']}/cancel")
        eventually(lambda: not any(map(alive, tree)) and "Its run has ended." in worker.output)

        hive.patch(policy={"lease_seconds": 4})
        run, tree = own_shop.lingering()
        worker.process.send_signal(signal.SIGSTOP)
        hive.patch(policy={"lease_seconds": 60})
        eventually(lambda: not any(map(alive, tree)))
        eventually(lambda: step_of(own_shop, run, "work:1")["status"] == "pending")
        worker.process.send_signal(signal.SIGCONT)

        step = step_of(own_shop, finished(hive, run), "work:1")
        assert "its lease lapsed" in step["lineage"][0]["cause"]
        assert (step["attempt"], step["output"]["result"]) == (2, "Done without it.")

    late = Caller(hive.transport, hive.post(f"/agents/{step['lineage'][0]['agent']}/token")["token"], hive.slug)
    assert late.attempt(f"/steps/{step['id']}/complete", attempt=1, output={"result": "Late."}).status == 409


def test_a_killed_worker_leaves_no_process_and_the_next_takes_its_seats(own_shop):
    with own_shop.worker("--seats", "2") as worker:
        run, tree = own_shop.lingering()
        worker.stop(signal.SIGKILL)
        eventually(lambda: not any(map(alive, tree)))
    own_shop.hive.post(f"/runs/{run['id']}/cancel")
    assert len(own_shop.checkout.worktrees()) == 1

    with own_shop.worker("--seats", "2") as worker:
        assert "worker-1, worker-2 will work" in worker.output
        run, tree = own_shop.lingering()
        assert worker.stop() == 0
    assert not any(map(alive, tree))
    assert step_of(own_shop, run, "work:1")["lineage"][0]["cause"] == "“hivecenter work” was stopped."
    assert own_shop.checkout.worktrees() == []


def test_a_program_that_cannot_start_takes_no_seat(own_shop):
    command = ["work", "--hive", own_shop.hive.slug, "--command", "sh -c 'echo Please log in >&2'"]
    result = own_shop.server.run(*command, cwd=own_shop.checkout.path)
    assert (result.returncode, result.stderr) == (1, "hivecenter: worker ended unexpectedly. Please log in\n")
    assert len(own_shop.hive.get("/agents")["items"]) == 1
