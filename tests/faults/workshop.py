"""A backlog whose items a real `hivecenter work` writes, checks, fixes, merges and reverts in a real repository."""

import json
import re
from pathlib import Path
from typing import Any

from tests.faults.calling import LEASE, Job, Weather, ask, post
from tests.support.provider import MockProvider
from tests.support.server import Server
from tests.work.rig import Checkout, Turn, Worker, scripted, toy_worker, write

SETTINGS = '[checks]\ntests = "! grep -l draft item-*"\n'
RUN_OPTIONS = {"triage": False, "dimensions": ["correctness"]}
# Of the two lines of items, each of the first asks a question, and every other one of the second is reverted.
ASKING, REVERTED = "a", "b"
ANSWER = "Yes, go ahead with it."
SAID = {
    "plan": {"subtasks": [{"role": "coder", "task": "Write the file"}], "rationale": "One part."},
    "review": {"findings": []},
    "synthesize": {"summary": "Summed up."},
}


def coding_model(turn: Turn) -> Any:
    """Its first try always fails the check, so that each item needs a fix round. For some it first asks the human."""
    if turn.kind != "work":
        return json.dumps(SAID[turn.kind])
    name = re.search(r"Write (item-\w+)", turn.text)[1]
    if name.startswith(f"item-{ASKING}") and ANSWER not in turn.text:
        return json.dumps({"question": f"May I write {name}?"})
    return turn.play(write(name, "fixed\n" if "quoted problems" in turn.text else "draft\n"))


class Workshop:
    def __init__(self, server: Server, provider: MockProvider, weather: Weather, folder: Path) -> None:
        self.server, self.provider, self.weather = server, provider, weather
        self.hive = server.owner.new_hive(policy={"lease_seconds": LEASE})
        self.checkout = Checkout(folder / "shop", {"hivecenter.toml": SETTINGS, "item-none": "fixed\n"})
        self.hive.post("/auto-merge", repository="shop")
        scripted(provider, coding_model)
        # By the label of each item, the file that it is to write.
        self.files: dict[str, str] = {}
        self.reverted: list[str] = []
        self.worker = self._start_worker()

    @property
    def jobs(self) -> list[Job]:
        """With two at once, the base moves under the one that is merged second."""
        return [lambda: self.order(ASKING), lambda: self.order(REVERTED)]

    @property
    def services(self) -> list[Job]:
        return [self.keep_a_worker, self.answer]

    def order(self, line: str) -> None:
        """Two faults on one step block an item or fail its merge. A person would then ask again, and so does this."""
        for number in self.weather.turns(0.5):
            name = f"item-{line}{number}"
            item = post(self.hive, "/backlog", objective=f"Write {name}", repository="shop", run_options=RUN_OPTIONS)
            self.files[item["label"]], path = name, f"/backlog/{item['id']}"
            while (item := self.weather.until(self.hive, path, _at_rest))["status"] != "done":
                post(self.hive, f"{path}/retry" if item["status"] == "blocked" else f"/runs/{item['run']}/merge")
            if line == REVERTED and number % 2 == 0:
                self._revert(f"/runs/{item['run']}")
                self.reverted.append(item["label"])

    def _revert(self, path: str) -> None:
        while not self.weather.until(self.hive, path, lambda run: run["delivery"]["state"] != "reverting")["reverted"]:
            post(self.hive, f"{path}/revert")

    def answer(self) -> None:
        while not self.weather.over.wait(2):
            for need in ask(self.hive, "GET", "/inbox")["items"]:
                if need["kind"] == "question":
                    post(self.hive, f"/questions/{need['label']}/answer", content=ANSWER)

    def keep_a_worker(self) -> None:
        """As a service manager would."""
        try:
            while not self.weather.over.wait(0.5):
                if self.worker.process.poll() is not None:
                    self.worker = self._start_worker()
        finally:
            self.worker.stop()

    def state(self) -> str:
        """For a storm that does not settle."""
        runs = ask(self.hive, "GET", "/runs?status=running")["items"]
        steps = [(step["key"], step["status"], step["lineage"]) for run in runs for step in run["steps"]]
        return f"{self.worker.output[-3000:]}\n{steps}\n{ask(self.hive, 'GET', '/agents')['items']}"

    def _start_worker(self) -> Worker:
        return toy_worker(self.server, self.hive, self.checkout, self.provider, "--seats", "2")


def _at_rest(item: dict[str, Any]) -> bool:
    return item["status"] in ("done", "blocked") or "is not merged." in (item["reason"] or "")
