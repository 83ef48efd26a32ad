"""The Idempotency-Key header."""

import hashlib
import json
from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse

from apps.api import problems, uploads
from apps.api.auth import bearer
from apps.hives.database import receipts

# These wait on a model and must hold no lock meanwhile, or need a snapshot.
OUTSIDE_TRANSACTION = ("H/ask", "H/checkpoints")


def idempotent(run: Callable[..., Any]) -> Callable[..., Any]:
    """Only successes are kept: a refused request may be corrected and sent under the same key."""
    if iscoroutinefunction(run):  # These only read, except a claim, which keeps its key on the step.
        return run

    @wraps(run)
    def once(request: HttpRequest, **parameters: Any) -> HttpResponse:
        key = request.headers.get("Idempotency-Key")
        # A receipt belongs to a caller, and a newcomer who accepts an invitation is none yet.
        if key is None or request.method != "POST" or "Authorization" not in request.headers:
            return run(request, **parameters)
        try:
            # Before the transaction, which would otherwise hold the agent's row while it waits for the hive's.
            request.auth = caller = bearer(request)  # type: ignore[attr-defined]
            holder, hive_id = getattr(caller, "person", None) or caller, getattr(caller, "hive_id", None)
            slow = route_of(request) in OUTSIDE_TRANSACTION
            receipt_for = receipts.slow_receipt_for if slow else receipts.receipt_for
            with receipt_for(holder, key, _digest(request), hive_id) as receipt:
                if receipt.status is not None:
                    replayed = {"Idempotent-Replayed": "true"}
                    return HttpResponse(receipt.body, "application/json", receipt.status, headers=replayed)
                response = run(request, **parameters)
                if response.status_code < 300:
                    receipt.status, receipt.body = response.status_code, _without_token(response.content)
                elif response.status_code >= 500 and not slow:
                    transaction.set_rollback(True)  # The failure may have come after the write, and the caller retries.
                return response
        except Exception as error:
            return problems.handle(request, error)

    return once


def route_of(request: HttpRequest) -> str:
    """As the docs write it, such as `H/ask`."""
    route = request.resolver_match.route if request.resolver_match else ""
    return route.removeprefix("api/v1/").replace("hives/<slug:slug>", "H")


def _digest(request: HttpRequest) -> str:
    return hashlib.sha256(f"{request.get_full_path()}\n".encode() + _essence(request)).hexdigest()


def _essence(request: HttpRequest) -> bytes:
    """The same JSON is the same request, however it is spaced or ordered."""
    if route_of(request) in uploads.ROUTES:
        return hashlib.file_digest(uploads.body_file(request), "sha256").digest()  # type: ignore[call-overload]
    try:
        return json.dumps(json.loads(request.body), sort_keys=True).encode()
    except (ValueError, RecursionError):
        return request.body


def _without_token(content: bytes) -> str:
    body = json.loads(content)
    return json.dumps(body | {"token": None}) if "token" in body else content.decode()
