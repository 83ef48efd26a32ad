"""Django's ASGI handler, without most of its trips between threads.

By itself it starts a thread for each request and goes there and back for every hook of every middleware, which costs
more than most views do.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.conf import settings
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.db import connections
from django.http import HttpRequest, HttpResponseBase
from django.urls import Resolver404, resolve
from django.utils.module_loading import import_string

# Threads are started as they are needed, and reused. A writer that waits for its hive keeps one.
MOST_THREADS = 1000

Respond = Callable[[HttpRequest], Awaitable[HttpResponseBase]]


class OneTripHandler(ASGIHandler):
    """For a view that is not async: the middleware and the view run in one go, on a lasting thread."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        self.threads = ThreadPoolExecutor(MOST_THREADS, "requests")

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        loop = asyncio.get_running_loop()
        response = await loop.run_in_executor(self.threads, contextvars.Context().run, self._respond, scope, body)
        try:
            await self.send_response(response, send)
        finally:
            if response.streaming:
                loop.run_in_executor(self.threads, response.close)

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


class LongPollHandler(ASGIHandler):
    """For the async views of the REST API. They need no session, and their middleware runs on the event loop."""

    def load_middleware(self, is_async: bool = True) -> None:
        self._view_middleware = self._template_response_middleware = self._exception_middleware = []  # type: ignore[var-annotated]
        respond: Any = convert_exception_to_response(self._get_response_async)  # type: ignore[attr-defined]
        for name in reversed(settings.API_MIDDLEWARE):
            respond = convert_exception_to_response(_on_the_loop(import_string(name)(respond), respond))
        self._middleware_chain = respond


def _on_the_loop(middleware: Any, inner: Respond) -> Any:
    async def respond(request: HttpRequest) -> HttpResponseBase:
        early = middleware.process_request(request) if hasattr(middleware, "process_request") else None
        return middleware.process_response(request, early or await inner(request))

    return respond


@lru_cache(4096)
def is_long_poll(path: str) -> bool:
    try:
        return path.startswith("/api/") and iscoroutinefunction(resolve(path).func)
    except Resolver404:
        return False
