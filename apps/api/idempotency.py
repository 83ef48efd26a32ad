"""The Idempotency-Key header."""

import hashlib
import json
from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from django.http import HttpRequest, HttpResponse

from apps.api import problems
from apps.api.auth import bearer
from apps.hives import receipts


def idempotent(run: Callable[..., Any]) -> Callable[..., Any]:
    """Only successes are kept: a refused request may be corrected and sent under the same key."""
    if iscoroutinefunction(run):  # These only read.
        return run

    @wraps(run)
    def once(request: HttpRequest, **parameters: Any) -> HttpResponse:
        key = request.headers.get("Idempotency-Key")
        if key is None or request.method != "POST":
            return run(request, **parameters)
        try:
            # Before the transaction, which would otherwise hold the agent's row while it waits for the hive's.
            request.auth = caller = bearer(request)  # type: ignore[attr-defined]
            with receipts.receipt_for(getattr(caller, "person", None) or caller, key, _digest(request)) as receipt:
                if receipt.status is not None:
                    return HttpResponse(
                        receipt.body, "application/json", receipt.status, headers={"Idempotent-Replayed": "true"}
                    )
                response = run(request, **parameters)
                if response.status_code < 300:
                    receipt.status, receipt.body = response.status_code, _without_token(response.content)
                return response
        except Exception as error:
            return problems.handle(request, error)

    return once


def _digest(request: HttpRequest) -> str:
    """The same JSON is the same request, however it is spaced or ordered."""
    try:
        body = json.dumps(json.loads(request.body), sort_keys=True).encode()
    except (ValueError, RecursionError):
        body = request.body
    return hashlib.sha256(f"{request.get_full_path()}\n".encode() + body).hexdigest()


def _without_token(content: bytes) -> str:
    body = json.loads(content)
    return json.dumps(body | {"token": None}) if "token" in body else content.decode()
