"""Clients that keep working through faults, and remember what they were told."""

import itertools
import threading
import time
import uuid
from contextlib import suppress

import httpx2

from tests.support.api import Caller, OverHttp
from tests.support.runs import DIFF, OUTPUTS

PATIENCE = 300
LEASE = 10


class Clients:
    def __init__(self, server, model_of):
        self.hive = server.owner.new_hive(strategy="quorum", policy={"lease_seconds": LEASE})
        self.model = model_of(self.hive)
        self.writers = self.hive.workers(2, quota=10**6)
        self.voters = [self.hive.agent(f"v{number}") for number in range(3)]
        self.team = [self.hive.agent(f"t{number}") for number in range(4)]
        self.stranger = Caller(OverHttp(server.url), server.owner.new_hive().agent("x").token, self.hive.slug)
        self.observer = self.hive.agent("eye", rank="observer")
        self.calm, self.over = threading.Event(), threading.Event()
        self.entries, self.ballots, self.runs, self.reports, self.seen = {}, {}, [], {}, []
        self.outcomes, self.faults, self.items = [], [], []

    def ask(self, caller, method, path, body=None):
        """Until there is an answer, under one Idempotency-Key."""
        headers, deadline = {"Idempotency-Key": uuid.uuid4().hex}, time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if (reply := caller.send(method, path, body, headers)).status != 503:
                    assert reply.status < 500, (method, path, reply)
                    return reply
            time.sleep(0.3)
        raise AssertionError(f"{method} {path} was never answered")

    def create(self, caller, path, **body):
        reply = self.ask(caller, "POST", path, body)
        assert reply.status == 201, reply
        return reply

    def turns(self, pause):
        """Until the faults are over."""
        return itertools.takewhile(lambda _: not self.calm.wait(pause), itertools.count())

    def write(self, writer):
        for number in self.turns(0.3):
            entry = self.create(writer, "/entries", kind="fact", content=f"{writer.name} {number}")
            self.entries[entry["id"]] = entry["content"]

    def vote(self):
        """Every third proposal gets one approval of three, and then silence."""
        voters = [voter.name for voter in self.voters]
        for number in self.turns(0.5):
            proposal = self.create(
                self.hive, "/proposals", question=f"Question {number}", voters=voters, timeout_seconds=8
            )
            cast = self.ballots[proposal["id"]] = {}
            for voter, choice in zip(
                self.voters, (["approve"], ["approve"] * 2, ["approve", "reject", "reject"])[number % 3], strict=False
            ):
                told = self.ask(voter, "POST", f"/proposals/{proposal['id']}/votes", {"choice": choice})
                cast[voter.name] = next(seat for seat in told["seats"] if seat["agent"] == voter.name)
                self.outcomes.append((told["id"], told["status"], told["winner"]))

    def convene(self):
        team = [agent.name for agent in self.team]
        flows = [
            {"flow": "queen", "agents": [], "model": self.model},
            {"flow": "review", "agents": team, "diff": DIFF},
            {"flow": "council", "agents": [], "model": self.model, "seats": 3},
            {"flow": "implementation", "agents": team, "strategy": "quorum"},
        ]
        for number in self.turns(2):
            self.runs.append(
                self.create(self.hive, "/runs", objective=f"Objective {number}", **flows[number % 4])["id"]
            )
            if number > 1:  # Three are in progress at a time.
                while (
                    not self.calm.is_set()
                    and not self.ask(self.hive, "GET", f"/runs/{self.runs[-3]}?wait=2")["verdict"]
                ):
                    pass

    def queue(self):
        """A chain of items, each of them a vote among the team, and a schedule that is due every minute."""
        options = {"flow": "decision", "agents": [agent.name for agent in self.team]}
        self.create(self.hive, "/schedules", cron="* * * * *", item={"objective": "Timed", "run_options": options})
        for number in self.turns(5):
            item = self.create(
                self.hive, "/backlog", objective=f"Item {number}", after=self.items[-1:], run_options=options
            )
            self.items.append(item["label"])
        assert self.ask(self.hive, "PATCH", "/schedules/SC-1", {"paused": True}).status == 200

    def work(self, agent):
        while not self.over.is_set():
            if step := self.ask(agent, "POST", "/steps/claim", {"wait": 2}):
                body = {"attempt": step["attempt"], "output": OUTPUTS[step["kind"]]}
                reply = self.ask(agent, "POST", f"/steps/{step['id']}/complete", body)
                assert reply.status in (200, 409), reply
                self.reports[step["id"], step["attempt"]] = reply.status == 200

    def read(self):
        cursor = "0"
        while True:
            last = self.over.is_set()
            page = self.ask(self.hive, "GET", f"/events?after={cursor}&wait=1&limit=500")
            self.seen += page["items"]
            cursor = page["cursor"]
            if last and not page["items"]:
                return

    def trespass(self):
        for _ in self.turns(1):
            assert self.ask(self.stranger, "GET", "/entries").status == 404
            assert self.ask(self.observer, "POST", "/entries", {"kind": "fact", "content": "No."}).status == 403

    @property
    def jobs(self):
        each = [(self.write, writer) for writer in self.writers] + [(self.work, agent) for agent in self.team]
        return [*each, (self.vote,), (self.convene,), (self.queue,), (self.read,), (self.trespass,)]
