"""The leases of the steps that this process is serving, renewed together by one thread."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache

from django.db import DatabaseError, connection

from apps.runs.models import Step
from apps.runs.steps import claims

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25
# Also how soon a model call notices that its run was stopped.
HEARTBEAT_SECONDS = 2


@dataclass(eq=False)
class Lease:
    step: Step
    length: timedelta
    lost: threading.Event = field(default_factory=threading.Event)
    renewed: float = field(default_factory=time.monotonic)

    @property
    def due(self) -> bool:
        return time.monotonic() - self.renewed >= min(HEARTBEAT_SECONDS, self.length.total_seconds() / 4)


_held: set[Lease] = set()


@contextmanager
def holding(step: Step, length: timedelta) -> Iterator[threading.Event]:
    """The event is set once the lease is lost or the run is stopped."""
    _heart()
    _held.add(lease := Lease(step, length))
    try:
        yield lease.lost
    finally:
        _held.discard(lease)


@cache
def _heart() -> None:
    threading.Thread(target=_beat, name="leases", daemon=True).start()


def _beat() -> None:
    while True:
        time.sleep(TICK_SECONDS)
        try:
            for lease in (lease for lease in list(_held) if lease.due):
                if not claims.renew(lease.step, lease.length):
                    lease.lost.set()
                lease.renewed = time.monotonic()
        except DatabaseError as error:
            logger.warning("Could not renew leases: %s", error)
        finally:
            connection.close()
