"""The frequent rounds share one task from beat, since a task of its own costs more than a round that finds nothing."""

import threading
import time
from collections import defaultdict

from apps.hives.database.rounds import for_each
from hivecenter.server.celery import QUICK_ROUNDS, TICK_SECONDS, app

_started: dict[str, float] = defaultdict(lambda: float("-inf"))
_running = {name: threading.Lock() for name in QUICK_ROUNDS}


def tick() -> None:
    for_each(QUICK_ROUNDS, _run_if_due)


def _run_if_due(name: str) -> None:
    """A round that is still busy from an earlier tick is passed over, so it holds up none of the others."""
    due = time.monotonic() - _started[name] > QUICK_ROUNDS[name] - TICK_SECONDS
    if due and _running[name].acquire(blocking=False):
        try:
            _started[name] = time.monotonic()
            app.tasks[name]()
        finally:
            _running[name].release()
