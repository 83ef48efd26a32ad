"""What every client of the fault suite does: ask until there is an answer, and go on until the faults are over."""

import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import httpx2

from tests.support.api import Caller, Reply

PATIENCE = 300
LEASE = 10
Job = Callable[[], None]


class Weather:
    def __init__(self) -> None:
        # Once it is calm nothing new is begun, and once it is over nothing is left to do.
        self.calm, self.over = threading.Event(), threading.Event()

    def turns(self, pause: float) -> Iterator[int]:
        return itertools.takewhile(lambda _: not self.calm.wait(pause), itertools.count())

    def until(self, caller: Caller, path: str, reached: Callable[[Reply], Any]) -> Reply:
        while not reached(reply := ask(caller, "GET", path)):
            assert not self.over.wait(0.5), f"{path} never got there: {reply}"
        return reply


def ask(caller: Caller, method: str, path: str, body: object = None) -> Reply:
    """Until there is an answer, under one Idempotency-Key."""
    headers, deadline = {"Idempotency-Key": uuid.uuid4().hex}, time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if (reply := caller.send(method, path, body, headers)).status != 503:
                assert reply.status < 500, (method, path, reply)
                return reply
        time.sleep(0.3)
    raise AssertionError(f"{method} {path} was never answered")


def post(caller: Caller, path: str, /, **body: Any) -> Reply:
    reply = ask(caller, "POST", path, body)
    assert reply.status < 300, (path, reply)
    return reply
