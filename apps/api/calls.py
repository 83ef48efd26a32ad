"""What happens around a REST call: who is calling, its one transaction, and its Idempotency-Key."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from functools import partial, wraps
from inspect import iscoroutinefunction
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja.security import HttpBearer

from apps.api import problems
from apps.api.parameters import FILE_ROUTES, body_file
from apps.core.errors import Unauthenticated
from apps.core.pools import release_connection
from apps.hives import long_poll, receipts
from apps.hives.agents import access
from apps.hives.agents.access import REQUESTS_PER_SECOND, Caller, rate
from apps.hives.models import Agent, Receipt
from apps.hives.secrets import screening

KEY = "Idempotency-Key"
# A lease, a step's log and a coding agent's hooks must not wait behind the hive's writers.
NEVER_QUEUED = (
    "H/steps/<step_id>/heartbeat",
    "H/steps/<step_id>/log",
    "H/sessions/start",
    "H/sessions/prompt",
    "H/sessions/stop",
)


class CallerRequest(HttpRequest):
    auth: access.Caller


class AgentRequest(HttpRequest):
    """A request under /hives/{slug}."""

    auth: Agent


class Bearer(HttpBearer):
    def __init__(self) -> None:
        super().__init__()
        self.is_async = True  # Otherwise django-ninja would start a thread for each call of an async view.

    def __call__(self, request: HttpRequest) -> Any:
        """Return the caller or, on the event loop, an awaitable of it."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return long_poll.with_database(partial(self._caller, request))
        return self._caller(request)

    def _caller(self, request: HttpRequest) -> access.Caller:
        if caller := getattr(request, "auth", None) or super().__call__(request):
            return caller
        raise Unauthenticated(
            "missing_token", "Send the header `Authorization: Bearer TOKEN`. `hivecenter token` prints the owner's."
        )

    def authenticate(self, request: HttpRequest, token: str) -> access.Caller:
        rate.charge(token.strip(), REQUESTS_PER_SECOND)
        caller = access.authenticate(token.strip())
        match = request.resolver_match
        if match and "slug" in match.kwargs:
            caller = access.acting_in(caller, match.kwargs["slug"])
        return caller


bearer = Bearer()


def as_action(run: Callable[..., Any]) -> Callable[..., Any]:
    if iscoroutinefunction(run):  # These only read, except a claim, which keeps its key on the step.
        return run

    @wraps(run)
    def call(request: HttpRequest, **parameters: Any) -> HttpResponse:
        try:
            return run(request, **parameters) if request.method == "GET" else _write(run, request, parameters)
        finally:
            # A view that shares its path with a long-poll runs on a thread that is not told when a request ends.
            release_connection()

    return call


def _write(run: Callable[..., Any], request: HttpRequest, parameters: dict[str, Any]) -> HttpResponse:
    def act() -> HttpResponse:
        with screening(lambda: getattr(request, "auth", None)):
            return run(request, **parameters)

    # A receipt belongs to a caller, and a newcomer who accepts an invitation is none yet.
    has_token = "Authorization" in request.headers
    keyed = has_token and request.method == "POST" and KEY in request.headers
    if _route_of(request) in NEVER_QUEUED and not keyed:
        return act()
    try:
        # This may call Redis. In the transaction it would also hold the agent's row while it waits for the hive's.
        request.auth = caller = bearer(request) if has_token or "slug" in parameters else None  # type: ignore[attr-defined]
        key = _keyed(request, caller) if caller and keyed else None
        return receipts.carry_out(act, getattr(caller, "hive_id", None), key)
    except Exception as error:
        return problems.handle(request, error)


def _keyed(request: HttpRequest, caller: Caller) -> receipts.Keyed:
    return receipts.Keyed(caller, request.headers[KEY], _digest(request), _without_token, _replayed)


def _route_of(request: HttpRequest) -> str:
    """The route as the docs write it, such as `H/ask`."""
    route = request.resolver_match.route if request.resolver_match else ""
    return route.removeprefix("api/v1/").replace("hives/<slug:slug>", "H")


def _digest(request: HttpRequest) -> str:
    return hashlib.sha256(f"{request.get_full_path()}\n".encode() + _canonical_body(request)).hexdigest()


def _canonical_body(request: HttpRequest) -> bytes:
    """The same JSON is the same request, however it is spaced or ordered."""
    if _route_of(request) in FILE_ROUTES:
        return hashlib.file_digest(body_file(request), "sha256").digest()  # type: ignore[call-overload]
    try:
        return json.dumps(json.loads(request.body), sort_keys=True).encode()
    except (ValueError, RecursionError):
        return request.body


def _without_token(response: HttpResponse) -> str:
    body = json.loads(response.content or "{}")
    return json.dumps(body | {"token": None}) if "token" in body else response.content.decode()


def _replayed(receipt: Receipt) -> HttpResponse:
    return HttpResponse(receipt.body, "application/json", receipt.status, headers={"Idempotent-Replayed": "true"})
