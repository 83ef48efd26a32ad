"""/mcp as an ASGI application: it admits the caller, then hands the request to the SDK."""

import asyncio
from http import HTTPStatus
from importlib import import_module

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from apps.hives.errors import Refusal
from apps.hives.events import waiting
from apps.mcp import replies
from apps.mcp.admission import admit, as_refusal


async def mcp(scope: Scope, receive: Receive, send: Send) -> None:
    try:
        admission = await waiting.with_database(lambda: admit(Request(scope)), in_request=False)
    except Exception as error:
        await _problem(as_refusal(error))(scope, receive, send)
        return
    # The SDK takes a second to import, which should neither delay every start nor hold up other requests.
    protocol = await asyncio.to_thread(import_module, "apps.mcp.protocol")
    await protocol.serve(admission, scope, receive, send)


def _problem(refusal: Refusal) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if refusal.status == HTTPStatus.UNAUTHORIZED else {}
    if refusal.retry_after is not None:
        headers["Retry-After"] = str(refusal.retry_after)
    body = {"title": HTTPStatus(refusal.status).phrase, **replies.refusal(refusal)}
    return JSONResponse(body, refusal.status, headers, "application/problem+json")
