"""`notifications/cancelled`. A call is known by its caller's token, its session's id and its own id.

The server keeps nothing for a session. It hands out an id only to tell apart two clients that share a token.
A cancellation may reach another web process than its call did, so it is also sent to the others as a hint.
"""

import asyncio
import contextvars
import hashlib
import json
import logging
import uuid
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from channels.layers import get_channel_layer
from pydantic_core import from_json
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from apps.core.errors import Unavailable

logger = logging.getLogger(__name__)

GROUP = "mcp-cancellations"
SESSION = "mcp-session-id"
# A longer request is neither a cancellation nor a claim, and is left to the SDK to read.
LONGEST_BYTES = 65_536
PATIENCE_SECONDS = 1
RECONNECT_SECONDS = 2

Result = TypeVar("Result")


@dataclass(frozen=True)
class Preview:
    """A request's JSON, if it is short, and what it means for cancelling. `receive` still yields its whole body."""

    receive: Receive
    message: object = None
    call: str | None = None
    cancels: str | None = None
    starts_session: bool = False


async def preview(scope: Scope, receive: Receive) -> Preview:
    unread: list[Message] = [await receive()]
    while unread[-1].get("more_body") and sum(len(each.get("body", b"")) for each in unread) <= LONGEST_BYTES:
        unread.append(await receive())
    body = b"".join(each.get("body", b"") for each in unread)

    async def again() -> Message:
        return unread.pop(0) if unread else await receive()

    def named(request_id: object) -> str:
        headers = Headers(scope=scope)
        parts = [headers.get("authorization"), headers.get(SESSION), request_id]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    with suppress(ValueError):
        match message := from_json(body) if len(body) <= LONGEST_BYTES else None:
            case {"method": "tools/call", "id": request_id}:
                return Preview(again, message, call=named(request_id))
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                return Preview(again, cancels=named(request_id))
            case {"method": "initialize"}:
                return Preview(again, starts_session=True)
    return Preview(again)


def with_new_session(send: Send) -> Send:
    async def naming(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message)[SESSION] = uuid.uuid4().hex
        await send(message)

    return naming


class Calls:
    """The tool calls that one event loop is serving."""

    def __init__(self) -> None:
        self.name = uuid.uuid4().hex
        self.running: dict[asyncio.Event, str | None] = {}
        self.listener: asyncio.Task[None] | None = None

    @contextmanager
    def serving(self, call: str | None) -> Iterator[asyncio.Event]:
        """An event that is set once the call is cancelled."""
        cancelled = asyncio.Event()
        self.running[cancelled] = call
        try:
            yield cancelled
        finally:
            del self.running[cancelled]

    async def cancel(self, call: str) -> None:
        if not self._cancel_here(call):
            hint = {"type": "mcp.cancelled", "call": call, "sender": self.name}
            with suppress(Exception):  # Without Redis, the wait ends when its caller hangs up.
                await asyncio.wait_for(get_channel_layer().group_send(GROUP, hint), PATIENCE_SECONDS)

    def listen(self) -> None:
        if self.listener is None:
            self.listener = asyncio.create_task(self._listen(), context=contextvars.Context())

    def _cancel_here(self, call: str) -> bool:
        found = [cancelled for cancelled, name in self.running.items() if name == call]
        for cancelled in found:
            cancelled.set()
        return bool(found)

    async def _listen(self) -> None:
        layer, task = get_channel_layer(), asyncio.current_task()
        # The Redis client can swallow a cancellation that arrives while it connects.
        while task and not task.cancelling():
            try:
                channel = await layer.new_channel()
                await layer.group_add(GROUP, channel)
                while not task.cancelling():
                    if (hint := await layer.receive(channel))["sender"] != self.name:
                        self._cancel_here(hint["call"])
            except Exception as error:
                logger.debug("Cannot listen for cancellations: %r", error)
                await asyncio.sleep(RECONNECT_SECONDS)


_calls: WeakKeyDictionary[asyncio.AbstractEventLoop, Calls] = WeakKeyDictionary()


def calls() -> Calls:
    return _calls.setdefault(asyncio.get_running_loop(), Calls())


async def while_wanted(work: Coroutine[Any, Any, Result], receive: Receive, cancelled: asyncio.Event) -> Result:
    """A call that is cancelled, or whose caller has gone, must stop waiting, or it would claim a step for nobody."""
    ended = Unavailable("caller_gone", "The call was cancelled.")
    if cancelled.is_set():
        work.close()
        raise ended
    calls().listen()
    working = asyncio.ensure_future(work)
    racing = [working, asyncio.ensure_future(receive()), asyncio.ensure_future(cancelled.wait())]
    try:
        await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ended
        return working.result()
    finally:
        for task in racing:
            task.cancel()
