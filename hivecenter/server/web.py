"""daphne, with a limit on request bodies. By itself it takes a body of any size, and queues all of it in memory."""

import json
import re
import socket
from asyncio import Queue
from io import BytesIO
from typing import IO, Any

from daphne import cli, server  # isort: skip  (it must install Twisted's reactor before anything else does)
from daphne import http_protocol
from twisted.internet.endpoints import AdoptedStreamServerEndpoint, serverFromString

from hivecenter.limits import MAX_ARCHIVE_BYTES, MAX_BODY_BYTES

ARCHIVE_UPLOAD = re.compile(rb"(/api/v1/imports|/hives/import/|/h/[^/]+/settings/archives/import/)(\?|$)")
CHUNK = 2**18
# Closing at once would reset the connection of a client that is still sending, and it would never read the refusal.
DRAIN_SECONDS = 30


class BoundedRequest(http_protocol.WebRequest):
    refused = False
    received = 0
    body: IO[bytes] | None = None

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        self.limit = MAX_ARCHIVE_BYTES if ARCHIVE_UPLOAD.match(self.channel._path) else MAX_BODY_BYTES
        if (length or 0) > self.limit:
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        if not self.refused and self.received > self.limit:
            self._refuse()
        if not self.refused:
            super().handleContentChunk(data)

    def requestReceived(self, *line: bytes) -> None:
        if self.refused:
            self.transport.loseConnection()
        else:
            super().requestReceived(*line)

    def process(self) -> Any:
        if self.received > CHUNK:  # Twisted has it in a temporary file, and there it stays until it is asked for.
            self.body, self.content = self.content, BytesIO()  # type: ignore[has-type]
            self.body.seek(0)
        return super().process()

    def _refuse(self) -> None:
        self.refused = True
        detail = f"The request is too large: this body may hold {self.limit // 2**20} MiB. Send less at a time."
        problem = json.dumps({"title": "Content Too Large", "status": 413, "code": "too_large", "detail": detail})
        head = "HTTP/1.1 413 Content Too Large\r\nContent-Type: application/problem+json\r\nConnection: close"
        self.transport.write(f"{head}\r\nContent-Length: {len(problem)}\r\n\r\n{problem}".encode())
        self.channel.callLater(DRAIN_SECONDS, self.transport.loseConnection)


class Server(server.Server):
    def __init__(self, application: Any, **options: Any) -> None:
        async def reading_lazily(scope: dict[str, Any], receive: Any, send: Any) -> None:
            await application(scope, _from_file(body, receive) if (body := scope.pop("body", None)) else receive, send)

        super().__init__(reading_lazily, **options)

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Queue[Any] | None:
        body = protocol.body if isinstance(protocol, BoundedRequest) else None
        return super().create_application(protocol, scope | {"body": body})


def _from_file(body: IO[bytes], receive: Any) -> Any:
    """The file's chunks, and then daphne's own messages, the first of which ends the body."""

    async def next_message() -> dict[str, Any]:
        if not body.closed and (chunk := body.read(CHUNK)):
            return {"type": "http.request", "body": chunk, "more_body": True}
        body.close()
        return await receive()

    return next_message


def _endpoint(reactor: Any, description: str) -> Any:
    """daphne takes every socket that it inherits for one of IPv4."""
    if not description.startswith("fd:"):
        return serverFromString(reactor, description)
    inherited = socket.socket(fileno=int(description.rpartition("=")[2]))
    family = inherited.family
    return AdoptedStreamServerEndpoint(reactor, inherited.detach(), family)


class Command(cli.CommandLineInterface):
    server_class = Server


if __name__ == "__main__":
    http_protocol.WebRequest = BoundedRequest
    http_protocol.HTTPFactory.log = lambda factory, request: None  # Twisted would format a line that nobody reads.
    server.serverFromString = _endpoint
    Command.entrypoint()
