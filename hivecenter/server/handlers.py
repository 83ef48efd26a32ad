"""Django's ASGI handler, without most of its trips between threads.

By itself it starts a thread for each request, and goes there and back for every hook of every middleware. That costs
more than most views do: docs/performance.md has the figures. No other module uses Django's private attributes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.conf import settings
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.db import connections
from django.http import HttpRequest, HttpResponseBase
from django.urls import Resolver404, ResolverMatch, resolve
from django.utils.module_loading import import_string

from apps.core import pools

Respond = Callable[[HttpRequest], Awaitable[HttpResponseBase]]


_resolved = lru_cache(4096)(resolve)


class Handler(ASGIHandler):
    def resolve_request(self, request: HttpRequest) -> ResolverMatch:
        """Django would try some hundreds of patterns for each request."""
        request.resolver_match = _resolved(request.path_info)
        return request.resolver_match


class OneTripHandler(Handler):
    """For a view that is not async: the middleware and the view run in one go, on a thread of the pool."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        response = await pools.run(partial(self._respond, scope, body))
        try:
            await self.send_response(response, send)
        finally:
            if response.streaming:
                pools.run(response.close)

    def _respond(self, scope: Any, body: Any) -> HttpResponseBase:
        with body:
            signals.request_started.send(sender=type(self), scope=scope)
            request, refusal = self.create_request(scope, body)
            response = self.get_response(request) if request else refusal
            assert response is not None
            if response.streaming:  # Its file must stay open, and its connection must not.
                connections.close_all()
            else:
                response.close()
            return response


class LongPollHandler(Handler):
    """For the async views of the REST API. They give back their own connections, so no signal needs a thread."""

    def load_middleware(self, is_async: bool = True) -> None:
        self._view_middleware = self._template_response_middleware = self._exception_middleware = []  # type: ignore[var-annotated]
        respond: Any = convert_exception_to_response(self._get_response_async)  # type: ignore[attr-defined]
        for name in reversed(settings.LONG_POLL_MIDDLEWARE):
            respond = convert_exception_to_response(_on_the_loop(import_string(name)(respond), respond))
        self._middleware_chain = respond

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        with body:
            request, response = self.create_request(scope, body)
            if request:
                response = await _unless_hung_up(self.get_response_async(request), receive)
        if response is not None:
            await self.send_response(response, send)


async def _unless_hung_up(responding: Awaitable[HttpResponseBase], receive: Any) -> HttpResponseBase | None:
    """A caller that has gone must stop waiting, or it would claim a step for nobody."""
    response, hung_up = asyncio.ensure_future(responding), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([response, hung_up], return_when=asyncio.FIRST_COMPLETED)
        return response.result() if response.done() else None
    finally:
        response.cancel()
        hung_up.cancel()


def _on_the_loop(middleware: Any, inner: Respond) -> Any:
    async def respond(request: HttpRequest) -> HttpResponseBase:
        early = middleware.process_request(request) if hasattr(middleware, "process_request") else None
        return middleware.process_response(request, early or await inner(request))

    return respond


_one_trip, _long_polls = OneTripHandler(), LongPollHandler()


def for_path(path: str) -> ASGIHandler:
    try:
        return _long_polls if path.startswith("/api/") and iscoroutinefunction(_resolved(path).func) else _one_trip
    except Resolver404:
        return _one_trip
