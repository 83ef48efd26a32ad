"""How often a token may call. REST and MCP charge the same count, in whichever process they run."""

import threading
import time
from dataclasses import dataclass

import redis
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry

from apps.hives.agents.access import digest
from apps.hives.errors import TooMany

REQUESTS_PER_SECOND = 200
# A process adds a token's requests to the count in Redis this many at a time, so most tokens never cause a call.
BATCH = 10
PATIENCE_SECONDS = 0.2
REST_SECONDS = 5


@dataclass
class Count:
    here: int = 0
    # In all processes, when this one last asked.
    everywhere: int = 0


class RateLimit:
    """Counts per second of the clock. Each further process may add up to a batch, and without Redis its own limit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.second = 0
        self.counts: dict[str, Count] = {}
        self.redis = redis.Redis.from_url(
            settings.REDIS_URL,
            socket_timeout=PATIENCE_SECONDS,
            socket_connect_timeout=PATIENCE_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        self.redis_rests_until = 0.0

    def charge(self, token: str, limit: int) -> None:
        with self.lock:
            if (second := int(time.time())) != self.second:
                self.second, self.counts = second, {}
            count = self.counts.setdefault(token, Count())
            before, count.here = count.here, count.here + 1
        if before and before % BATCH == 0 and count.everywhere < limit:
            count.everywhere = self._add_batch(f"hivecenter:rate:{digest(token)}:{second}")
        if max(before, count.everywhere) >= limit:
            raise TooMany(
                "rate_limited",
                f"A token may make {limit} requests a second. Slow down, or send batches.",
                retry_after=1,
            )

    def _add_batch(self, key: str) -> int:
        if time.monotonic() < self.redis_rests_until:
            return 0
        try:
            both = self.redis.pipeline()
            both.incrby(key, BATCH)
            both.expire(key, 5)
            return both.execute()[0]
        except redis.RedisError:
            self.redis_rests_until = time.monotonic() + REST_SECONDS
            return 0


rate = RateLimit()
