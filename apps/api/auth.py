"""Who is calling, and whether they are calling too often."""

import threading
import time
from typing import Any

from django.http import HttpRequest
from ninja.security import HttpBearer

from apps.hives import access
from apps.hives.errors import TooMany, Unauthenticated
from apps.hives.models import Agent

REQUESTS_PER_SECOND = 200


class CallerRequest(HttpRequest):
    auth: access.Caller


class AgentRequest(HttpRequest):
    """A request under /hives/{slug}."""

    auth: Agent


class RateLimit:
    """Counts per second of the clock, in this process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.second = 0
        self.counts: dict[str, int] = {}

    def charge(self, token: str) -> None:
        with self.lock:
            if (second := int(time.time())) != self.second:
                self.second, self.counts = second, {}
            count = self.counts[token] = self.counts.get(token, 0) + 1
        if count > REQUESTS_PER_SECOND:
            raise TooMany(
                "rate_limited",
                f"A token may make {REQUESTS_PER_SECOND} requests a second. Slow down, or send batches.",
                retry_after=1,
            )


_rate = RateLimit()


class Bearer(HttpBearer):
    def __call__(self, request: HttpRequest) -> Any:
        if caller := getattr(request, "auth", None) or super().__call__(request):
            return caller
        raise Unauthenticated(
            "missing_token", "Send the header `Authorization: Bearer TOKEN`. `hivecenter token` prints the owner's."
        )

    def authenticate(self, request: HttpRequest, token: str) -> access.Caller:
        _rate.charge(token.strip())
        caller = access.authenticate(token.strip())
        slug = request.resolver_match.kwargs.get("slug") if request.resolver_match else None
        return access.acting_in(caller, slug) if slug else caller


bearer = Bearer()
