"""/mcp as an ASGI application: it admits the caller, then answers a plain call or hands the request to the SDK."""

import asyncio
from http import HTTPStatus
from importlib import import_module
from types import ModuleType

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from apps.hives.errors import Refusal
from apps.hives.events import waiting
from apps.hives.failures import as_refusal
from apps.mcp import cancelling, plain_calls, replies
from apps.mcp.admission import Admission, admit

_protocol: ModuleType | None = None


async def mcp(scope: Scope, receive: Receive, send: Send) -> None:
    global _protocol
    request, calls = await cancelling.preview(scope, receive), cancelling.calls()
    head = Request(scope)
    plain_call = plain_calls.recognise(head, request.message)

    def admit_and_try() -> tuple[Admission, Response | None]:
        admission = admit(head)
        return admission, plain_call.answer(admission) if plain_call else None

    # From the start, because a cancellation may overtake its call while that is being admitted.
    with calls.serving(request.call) as cancelled:
        try:
            admission, answer = await waiting.with_database(admit_and_try)
        except Exception as error:
            answer = _problem(as_refusal(error, doing="An MCP call"))
        if answer is not None:
            await answer(scope, request.receive, send)
            return
        if request.cancels:
            await calls.cancel(request.cancels)
        # The SDK takes a second to import, which should neither delay every start nor hold up other requests.
        _protocol = _protocol or await asyncio.to_thread(import_module, "apps.mcp.protocol")
        await _protocol.serve(admission, {**scope, "cancelled": cancelled}, request.receive, send)


def _problem(refusal: Refusal) -> JSONResponse:
    body = {"title": HTTPStatus(refusal.status).phrase, **replies.refusal(refusal)}
    return JSONResponse(body, refusal.status, refusal.headers, "application/problem+json")
