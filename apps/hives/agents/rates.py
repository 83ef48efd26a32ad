"""How often a token may call. REST and MCP charge the same count."""

import threading
import time

from apps.hives.errors import TooMany

REQUESTS_PER_SECOND = 200


class RateLimit:
    """Counts per second of the clock, in this process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.second = 0
        self.counts: dict[str, int] = {}

    def charge(self, token: str, limit: int) -> None:
        with self.lock:
            if (second := int(time.time())) != self.second:
                self.second, self.counts = second, {}
            count = self.counts[token] = self.counts.get(token, 0) + 1
        if count > limit:
            raise TooMany(
                "rate_limited",
                f"A token may make {limit} requests a second. Slow down, or send batches.",
                retry_after=1,
            )


rate = RateLimit()
