"""The REST API as tests use it, the same in this process and over HTTP."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from urllib.parse import urlencode

import httpx2


class InProcess:
    def send(self, method, path, body, headers):
        from tests.support.django_client import Client

        return Client().generic(method, path, body or b"", "application/json", headers=headers)


class OverHttp:
    def __init__(self, url):
        self.http = httpx2.Client(base_url=url, timeout=70, trust_env=False, limits=httpx2.Limits(max_connections=300))

    def send(self, method, path, body, headers):
        return self.http.request(method, path, content=body, headers=headers)


class Reply(dict):
    """A JSON body that also knows its status and headers."""

    def __init__(self, response):
        super().__init__(response.json() if response.content else {})
        self.status = response.status_code
        self.headers = response.headers

    def refusal(self):
        return self.status, self.get("code")


class Caller:
    """`get`, `post` and `patch` insist on success. `send` and `attempt` return whatever comes."""

    def __init__(self, transport, token, slug=None, name="owner"):
        self.transport, self.token, self.slug, self.name = transport, token, slug, name
        self.prefix = f"/api/v1/hives/{slug}" if slug else "/api/v1"

    def send(self, method, path, body=None, headers=None):
        body = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return Reply(self.transport.send(method, self.prefix + path, body, authorization | (headers or {})))

    def attempt(self, path, /, **body):
        return self.send("POST", path, body)

    def _succeed(self, method, path, body=None):
        reply = self.send(method, path, body)
        if reply.refusal() == (429, "rate_limited"):  # A loop of calls can be that quick on a fast machine.
            time.sleep(1)
            reply = self.send(method, path, body)
        assert reply.status < 300, f"{method} {path}: {reply}"
        return reply

    def get(self, path="", /, **query):
        return self._succeed("GET", f"{path}?{urlencode(query)}")

    def post(self, path, /, **body):
        return self._succeed("POST", path, body)

    def patch(self, path="", /, **body):
        return self._succeed("PATCH", path, body)

    def delete(self, path):
        return self._succeed("DELETE", path)

    def new_hive(self, **fields):
        """The owner, in a new hive."""
        slug = self.post("/hives", **{"slug": f"hive-{uuid.uuid4().hex[:8]}"} | fields)["slug"]
        return Caller(self.transport, self.token, slug)

    def outside(self):
        return Caller(self.transport, self.token)

    def agent(self, name, *, quota=None, **fields):
        policy = {"write_policy": {"max_entries_per_session": quota}} if quota else {}
        return Caller(self.transport, self.post("/agents", name=name, **policy | fields)["token"], self.slug, name)

    def workers(self, count, **fields):
        return [self.agent(f"w{number}", **fields) for number in range(1, count + 1)]

    def human(self, name, rank):
        """In this process only."""
        from apps.hives.agents import access
        from apps.hives.models import Hive, Person

        person = Person.objects.create(username=name)
        Hive.objects.get(slug=self.slug).agents.create(name=name, rank=rank, person=person)
        return Caller(self.transport, access.issue_token(person), self.slug, name)

    def use_model(self, provider, kind="openai", **fields):
        name = f"mock-{uuid.uuid4().hex[:6]}"
        self.outside().post("/models", **provider.endpoint(name, kind) | fields)
        self.patch(policy={"model": name})
        return name

    def write(self, content, kind="fact", **fields):
        return self.post("/entries", kind=kind, content=content, **fields)

    def act(self, verb, entry, **body):
        return self.post(f"/entries/{entry['id']}/{verb}", **body)

    def entry(self, entry):
        return self.get(f"/entries/{entry['id']}")

    def everything(self, path, /, **query):
        items, cursor = [], ""
        while cursor is not None:
            page = self.get(path, limit=500, cursor=cursor, **query)
            items, cursor = items + page["items"], page["next"]
        return items

    def contents(self, **query):
        return [entry["content"] for entry in self.everything("/entries", **query)]

    def recalled(self, q, **query):
        return [entry["content"] for entry in self.get("/recall", q=q, **query)["items"]]

    def events(self, event_type=""):
        items, cursor = [], ""
        while (page := self.get("/events", after=cursor, limit=500))["items"]:
            items, cursor = items + page["items"], page["cursor"]
        return [event for event in items if event["type"].startswith(event_type)]

    def propose(self, question="Ship it?", **fields):
        return self.post("/proposals", question=question, **fields)

    def vote(self, proposal, choice, **fields):
        return self.post(f"/proposals/{proposal['id']}/votes", choice=choice, **fields)

    def try_vote(self, proposal, choice, **fields):
        return self.attempt(f"/proposals/{proposal['id']}/votes", choice=choice, **fields)

    def proposal(self, proposal, **query):
        return self.get(f"/proposals/{proposal['id']}", **query)


def at_once(calls):
    """Start all the calls together, each on its own thread and database connection."""
    from django.db import connection

    calls = list(calls)
    barrier = Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
