"""Fresh things for a timed call to act on, made through the product by scripted agents.

`$name` in calls.txt stands for what the method of that name returns.
"""

import random
import subprocess
import uuid
from collections.abc import Iterator
from itertools import count
from typing import Any

import httpx2
import psycopg

from benchmarks.recall import notes
from tests.support.api import Caller, Reply
from tests.support.archives import exported
from tests.support.people import PASSWORD, invited
from tests.support.runs import OUTPUTS, ballot, check, claim, finding, new_file, plan
from tests.support.server import Server
from tests.support.sockets import sign_in

DIMENSIONS = ["correctness", "style"]
USAGE = {"calls": 3, "input_tokens": 9000, "output_tokens": 700, "cost_usd": 0.02, "model": "scripted"}
OFFER = {"repositories": ["shop"], "abilities": ["check", "merge"]}
BUDGET = {"minutes": 10_000}


class Subjects:
    def __init__(self, server: Server, hive: Caller, crew: list[Caller], mock_url: str = "") -> None:
        self.server, self.hive, self.crew, self.mock_url = server, hive, crew, mock_url
        self.database = psycopg.connect(server.home.database_url, autocommit=True)
        self.sentences: Iterator[str] = (str(note["content"]).replace('"', "").replace("'", "") for note in notes())
        self.numbers, self.chance = count(), random.Random()
        self.owners_browser = sign_in(server)
        [self.last_standing_run] = self.row("SELECT coalesce(max(number), 0) FROM runs_run")
        self.begin()

    def begin(self) -> None:
        """The owner makes the next call, unless a subject names another caller."""
        self.caller, self.browser = self.hive, self.owners_browser
        self.upload: bytes | None = None
        # The second reference of a call that needs two.
        self.second = ""

    def tidy(self) -> None:
        """Takes back what would be in the way of the next call."""
        archived, paused = self.row("SELECT archived_at, paused FROM hives_hive WHERE slug = %s", self.hive.slug)
        if archived:
            self.hive.post("/unarchive")
        elif paused:
            self.hive.post("/resume")
        started = "SELECT id FROM runs_run WHERE number > %s AND finished_at IS NULL"
        for (run,) in self.database.execute(started, [self.last_standing_run]).fetchall():
            self.hive.attempt(f"/runs/{run}/cancel")

    def row(self, statement: str, *values: object) -> Any:
        return self.database.execute(statement, values).fetchone()

    def other(self) -> str:
        return self.second

    def text(self) -> str:
        return f"{next(self.sentences)} See ticket {self.chance.randrange(10**6)}."

    def prose(self) -> str:
        return " ".join(next(self.sentences) for _ in range(6))

    def name(self) -> str:
        return f"n{uuid.uuid4().hex[:8]}"

    def mock(self) -> str:
        return self.mock_url

    def password(self) -> str:
        return PASSWORD

    # Callers

    def as_agent(self) -> None:
        self.caller = self.crew[0]

    def as_queen(self) -> None:
        self.caller = Caller(self.hive.transport, self.hive.post("/agents/lead/token")["token"], self.hive.slug)

    def as_stranger(self) -> None:
        self.caller = Caller(self.hive.transport, None)
        self.browser = httpx2.Client(base_url=self.server.url, trust_env=False)
        self.browser.get("/")

    def person(self) -> str:
        self.guest = invited(self.hive, self.name(), "queen")
        return self.guest.name

    def login_link(self) -> str:
        self.as_stranger()
        return self.hive.outside().post(f"/people/{self.person()}/login-link")["token"]

    def linked_person(self) -> str:
        self.hive.outside().post(f"/people/{self.person()}/login-link")
        return self.guest.name

    def as_guest(self) -> None:
        secret = self.login_link()
        self.browser.post(f"/login/{secret}/use/", headers={"X-CSRFToken": self.browser.cookies["csrftoken"]})
        self.caller = self.guest

    # Memory

    def entry(self, **fields: Any) -> str:
        return self.crew[1].write(self.text(), **fields)["id"]

    def _entry_after(self, verb: str) -> str:
        entry = self.entry()
        return self.hive.post(f"/entries/{entry}/{verb}")["label"]

    def pinned(self) -> str:
        return self._entry_after("pin")

    def retracted(self) -> str:
        return self._entry_after("retract")

    def disputed(self) -> str:
        return self.crew[2].post(f"/entries/{self.entry()}/dispute", reason=self.text())["label"]

    def question(self) -> str:
        return self.crew[1].write(self.text(), "question", to=["humans"], ttl_seconds=10**6)["label"]

    def _credential(self) -> str:
        return f"password=Zq7{uuid.uuid4().hex}"

    def leaky_entry(self) -> str:
        return self.crew[1].write(f"The deploy uses {self._credential()}")["label"]

    def secret(self) -> str:
        self.crew[1].post("/backlog", objective=f"Rotate {self._credential()}")
        return "K-{}".format(*self.row("SELECT max(number) FROM hives_secret"))

    def written_word(self) -> str:
        word = uuid.uuid4().hex
        self.crew[1].write(f"{self.text()} The code is {word}.")
        return word

    def conflict(self) -> str:
        """No model is there to find one, so the link is stored as a model's would be."""
        self.second = self.entry()
        statement = """
            INSERT INTO memory_link (hive_id, first_id, second_id, likeness, relation, attempts, judged_at, reason)
            SELECT hive_id, id, %s, 'related', 'conflict', 1, now(), 'They differ.' FROM memory_entry WHERE id = %s
            ON CONFLICT (first_id, second_id) DO UPDATE SET relation = 'conflict', judged_at = now() RETURNING id
        """
        return str(*self.row(statement, self.entry(), self.second))

    def consolidation(self) -> str:
        for _ in range(6):
            self.entry(kind="context", tags=["scratch"], ttl_seconds=0.001)
        return self.hive.get(f"/consolidations/{self.hive.post('/consolidations')['id']}", wait=50)["label"]

    def undoable(self) -> str:
        headers = {"X-CSRFToken": self.browser.cookies["csrftoken"]}
        self.browser.post(f"/h/{self.hive.slug}/memory/{self.entry()}/pin/", headers=headers)
        return str(*self.row("SELECT max(id) FROM hives_undo"))

    def stored_key(self) -> str:
        self.as_agent()
        call = {"name": "memory_store", "arguments": {"key": (key := self.name()), "value": self.text()}}
        self._ruflo(call)
        return key

    def _ruflo(self, call: dict[str, Any]) -> None:
        self.hive.transport.http.post(
            "/mcp?tools=ruflo",
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
            headers={"Authorization": f"Bearer {self.caller.token}", "Accept": "application/json"},
        )

    def seat(self) -> str:
        self.as_queen()
        self._ruflo({"name": "hive-mind_join", "arguments": {"agentId": (name := self.name())}})
        return name

    # Decisions and requests

    def proposal(self, **fields: Any) -> str:
        voters = [agent.name for agent in self.crew]
        return self.crew[1].propose(self.text(), **{"voters": voters} | fields)["label"]

    def decision(self, **fields: Any) -> str:
        label = self.proposal(strategy="quorum", **fields)
        for agent in self.crew:
            agent.attempt(f"/proposals/{label}/votes", choice="approve", rationale=self.text())
        return label

    def to_sign_off(self) -> str:
        return self.decision(sign_off=True)

    def permission(self, **fields: Any) -> str:
        return self.crew[1].post("/permissions", action=self.text(), **fields)["label"]

    def keepable_permission(self) -> str:
        return self.permission(keepable=True)

    # Runs

    def diff(self) -> str:
        lines = [f"RATE_{number} = {self.chance.random()}" for number in range(40)]
        return "".join(new_file(f"shop/{self.name()}.py", *lines) for _ in range(3))

    def _options(self, **more: Any) -> dict[str, Any]:
        return {"agents": [agent.name for agent in self.crew], "budget": BUDGET} | more

    def run(self, **more: Any) -> str:
        options = self._options(**{"repository": "shop", "dimensions": DIMENSIONS} | more)
        return self.hive.post("/runs", flow="queen", objective=self.text(), **options)["label"]

    def _output(self, step: Reply) -> dict[str, Any]:
        return {
            "plan": lambda: plan(self.text()),
            "work": lambda: {"result": self.prose(), "diff": self.diff()},
            "review": lambda: {"findings": [finding(claim=self.text())] * step["key"].endswith("style")},
            "synthesize": lambda: {"summary": self.prose()},
            "position": lambda: {"stance": "approve", "argument": self.prose()},
        }.get(step["kind"], lambda: OUTPUTS[step["kind"]])()

    def play(self, until: str = "", **outputs: Any) -> Any:
        """The crew does steps until none is left, or until it has claimed one of that kind, which is returned."""
        idle = 0
        for turn in count():
            if idle == len(self.crew):
                return None
            agent = self.crew[turn % len(self.crew)]
            idle = 0 if (step := claim(agent)) else idle + 1
            if step and step["kind"] == until:
                self.holder = agent
                return step
            if step:
                if step["kind"] == "work":
                    said = [{"serial": serial, "kind": "message", "text": self.text()} for serial in range(1, 21)]
                    agent.attempt(f"/steps/{step['id']}/log", attempt=step["attempt"], items=said)
                output = outputs.get(step["kind"]) or self._output(step)
                output = output(agent) if callable(output) else output
                agent.post(f"/steps/{step['id']}/complete", attempt=step["attempt"], output=output, usage=USAGE)
        return None

    def step(self) -> str:
        self.second = self.run()
        held = self.play(until="triage")
        self.caller = self.holder
        return held["id"]

    def unplaced_run(self) -> str:
        return self.run(repository=None)

    def done_step(self) -> str:
        return str(*self.row("SELECT id FROM runs_step WHERE kind = 'work' AND status = 'done' ORDER BY ready_at"))

    def verdict(self) -> str:
        return self.row("SELECT diff_sha256 FROM runs_verdict WHERE diff_sha256 IS NOT NULL ORDER BY id")[0]

    def asked(self) -> str:
        self.run()
        held = self.play(until="triage")
        self.holder.post(f"/steps/{held['id']}/ask", attempt=1, question=self.text())
        return "Q-{}".format(*self.row("SELECT max(number) FROM runs_stepquestion"))

    def paused_run(self) -> str:
        return self.hive.post(f"/runs/{self.run()}/pause")["label"]

    def planned(self) -> str:
        label = self.run(approve_plan=True, triage=False)
        self.play()
        return label

    def working(self) -> str:
        self.hive.patch(queen_type="adaptive")
        label = self.run(triage=False)
        self.hive.patch(queen_type="strategic")
        self.play(until="work", plan=plan(self.text(), mode="strategic"))
        return label

    def passed(self, **outputs: Any) -> str:
        label = self.run(dimensions=["correctness"], fix_rounds=0)
        self.play(triage={"simple": True}, **outputs)
        return label

    def blocked(self) -> str:
        return self.passed(check={"checks": [check("failed")]})

    def merged(self) -> str:
        self.hive.post(f"/runs/{(label := self.passed())}/merge")
        self.play()
        return label

    def council(self, **outputs: Any) -> str:
        options = self._options(strategy="weighted" if outputs else "quorum")
        label = self.hive.post("/runs", flow="council", objective=self.text(), **options)["label"]
        self.play(**outputs)
        return label

    def split_council(self) -> str:
        return self.council(ballot=lambda agent: ballot("approve" if agent in self.crew[:2] else "reject"))

    # The backlog

    def item(self, **fields: Any) -> str:
        options = self._options(dimensions=DIMENSIONS)
        given = {"objective": self.prose(), "repository": "shop", "run_options": options} | fields
        return self.hive.post("/backlog", **given)["label"]

    def two_items(self) -> str:
        self.second = self.item()
        return self.item()

    def proposed_item(self) -> str:
        return self.crew[1].post("/backlog", objective=self.prose(), repository="shop")["label"]

    def dropped_item(self) -> str:
        self.hive.delete(f"/backlog/{(label := self.item())}")
        return label

    def schedule(self) -> str:
        return self.hive.post("/schedules", cron="@yearly", item={"objective": self.text()})["label"]

    def merging_alone(self) -> str:
        self.hive.post("/auto-merge", repository=(name := self.name()))
        return name

    # The hive and the server

    def paused(self) -> None:
        self.hive.post("/pause")

    def archived(self) -> None:
        self.hive.post("/archive")

    def agent(self) -> str:
        return self.hive.agent(self.name()).name

    def invitation(self) -> str:
        made = self.hive.post("/invitations")
        self.second = str(made["id"])
        return made["token"]

    def token(self) -> str:
        return str(self.hive.outside().post("/me/tokens", label=self.name())["id"])

    def model(self) -> str:
        given = {"name": self.name(), "provider": "openai", "model": "mock-model", "base_url": self.mock_url}
        return self.hive.outside().post("/models", **given)["name"]

    def receiver(self) -> str:
        """An address for a new webhook. The earlier ones are removed, since a hive may have only ten."""
        for hook in self.hive.get("/webhooks")["items"]:
            self.hive.delete(f"/webhooks/{hook['id']}")
        return f"{self.mock_url}/{self.name()}"

    def webhook(self) -> str:
        """The mock refuses its test message, which can then be tried again."""
        hook = self.hive.post("/webhooks", url=self.receiver(), topics=["verdict"])["id"]
        self.second = str(self.hive.post(f"/webhooks/{hook}/test")["id"])
        return str(hook)

    def small_hive(self) -> str:
        """For what makes or removes a whole hive. It is equally small beside both hives."""
        self.small = self.hive.outside().new_hive()
        self.small.post("/entries/batch", entries=[{"kind": "fact", "content": self.text()} for _ in range(100)])
        return self.small.slug

    def checkpoint(self) -> str:
        self.second = self.small_hive()
        return str(self.small.post("/checkpoints")["id"])

    def archive(self) -> str:
        self.small_hive()
        self.upload = exported(self.small)
        return self._file("hive.json.gz", self.upload)

    def notes(self) -> str:
        self.upload = "".join(f"## {self.name()}\n\n{self.prose()}\n\n" for _ in range(10)).encode()
        return self._file(f"{self.name()}.md", self.upload)

    def checklist(self) -> str:
        return self._file(f"{self.name()}.md", "".join(f"- [ ] {self.text()}\n" for _ in range(10)).encode())

    def project(self) -> None:
        subprocess.run(["git", "init", "-q", self.server.folder], check=True)

    def _file(self, name: str, content: bytes) -> str:
        (self.server.folder / name).write_bytes(content)
        return name
