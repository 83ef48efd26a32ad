import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import psutil
import pytest

from tests.support.api import at_once
from tests.support.server import Server, eventually
from tests.support.sockets import open_socket, receive_until

WRITER = """
import json, sys, urllib.request
url, token, name = sys.argv[1:]
for number in range(100):
    body = json.dumps({"kind": "fact", "content": f"{name} {number}"}).encode()
    assert urllib.request.urlopen(urllib.request.Request(url, body, {"Authorization": f"Bearer {token}"})).status == 201
"""


@pytest.fixture(scope="module")
def victim():
    with Server() as server:
        yield server.start()


@contextmanager
def without(server, name, how):
    """The launcher is held still meanwhile, so that it cannot restart the child."""
    launcher, child = psutil.Process(server.process.pid), psutil.Process(server.children()[name])
    launcher.suspend()
    child.send_signal(how)
    try:
        yield
    finally:
        if how == signal.SIGSTOP:
            child.resume()
        launcher.resume()
    if how != signal.SIGSTOP:
        eventually(lambda: server.children().get(name, child.pid) != child.pid)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_with_redis_down_writes_succeed_and_readers_still_hear(victim, how):
    hive = victim.owner.new_hive()
    cursor = hive.get("/events")["cursor"]
    with without(victim, "redis", how), open_socket(victim, hive) as socket:
        receive_until(socket, "region-activity")
        page, entry = at_once(
            [lambda: hive.get("/events", after=cursor, wait=50), lambda: hive.write("Redis is away.")]
        )
        assert (entry.status, page["items"][0]["subject"]) == (201, entry["id"])
        receive_until(socket, "Redis is away.")
        run = hive.post("/consolidations")
    assert eventually(lambda: hive.get(f"/consolidations/{run['id']}", wait=5)["status"] == "done")


def test_with_the_database_down_a_write_gets_503_and_can_be_retried(victim):
    hive = victim.owner.new_hive()
    write = ("POST", "/entries", {"kind": "fact", "content": "Once."}, {"Idempotency-Key": "k"})
    with without(victim, "postgres", signal.SIGQUIT):
        eventually(lambda: not list(victim.home.sockets.glob(".s.PGSQL.5432")))
        assert hive.send(*write).refusal() == (503, "database_unavailable")
    eventually(victim.healthy)
    assert (hive.send(*write).status, hive.contents()) == (201, ["Once."])


def test_eight_processes_writing_during_a_consolidation_lose_nothing_over_a_restart(victim, provider):
    hive = victim.owner.new_hive(policy={"stale_after_seconds": 0, "consolidate_above": 10**6})
    hive.use_model(provider, timeout_seconds=300)
    hive.post(
        "/entries/batch", entries=[{"kind": "task", "content": f"Old {n}.", "tags": [f"t{n % 20}"]} for n in range(200)]
    )
    finished = threading.Event()

    def summarise(request):
        # The twentieth group is held back, so the consolidation spans all the writing.
        finished.wait(0.1 if len(provider.requests) < 20 else None)
        return {"summary": f"Summary {len(provider.requests)} of old tasks."}

    provider.answer = summarise
    run = hive.post("/consolidations")
    eventually(lambda: provider.requests)
    url = f"{victim.url}{hive.prefix}/entries"
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, url, w.token, w.name], env={})
        for w in hive.workers(8, quota=100)
    ]
    try:
        assert [writer.wait(200) for writer in writers] == [0] * 8
        assert hive.get(f"/consolidations/{run['id']}")["status"] == "running"
    finally:
        finished.set()
    assert len(hive.get(f"/consolidations/{run['id']}", wait=50)["summaries"]) == 20
    for name in ("web", "postgres"):
        os.kill(victim.children()[name], signal.SIGKILL)
    victim.stop()
    victim.start()
    assert {f"w{writer} {n}" for writer in range(1, 9) for n in range(100)} <= set(hive.contents())
    sequence = [event["seq"] for event in hive.events()]
    assert sequence == list(range(1, len(sequence) + 1))
