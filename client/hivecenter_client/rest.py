"""JSON calls to the REST API, under the commands, the hooks, the worker and `Hive`."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, urlencode

from hivecenter_client import cancellation, settings, transport
from hivecenter_client.errors import HiveError, failure, is_passing
from hivecenter_client.settings import CONNECTION, SavedConnection, SavedProject

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2


@dataclass(frozen=True)
class Client:
    url: str
    token: str = field(repr=False)
    prefix: str = ""
    # For this many seconds a call is repeated while the server is away, and a POST keeps one Idempotency-Key.
    patience: float = 0

    @classmethod
    def from_environment(cls) -> "Client":
        if path := os.environ.get(CONNECTION):
            return cls._of(SavedConnection.read(Path(path)))
        return cls(*settings.server_and_token())

    @classmethod
    def _of(cls, connection: SavedConnection) -> "Client":
        return cls(connection.url, connection.token).in_hive(connection.hive)

    def in_hive(self, slug: str | None) -> "Client":
        """Without a slug: the only hive, or the one that the project around the working folder uses."""
        if self.prefix:  # A connection has its hive, whatever the shell around it names.
            return self
        return replace(self, prefix=f"/hives/{quote((slug or self._obvious_hive()).strip(), safe='')}")

    def _obvious_hive(self) -> str:
        slugs: list[str] = [hive["slug"] for hive in self.get("/hives", limit=500)["items"]]
        if len(slugs) == 1:
            return slugs[0]
        for here in (SavedProject.around(), settings.connection_here()):
            if here and here.hive in slugs:
                return here.hive
        known = (
            f"This token can use: {', '.join(slugs)}." if slugs else "There is none yet; `hivecenter init` makes one."
        )
        raise HiveError(f"Name a hive with --hive or HIVECENTER_HIVE. {known}")

    @property
    def slug(self) -> str:
        """As it goes into an address. Empty outside a hive."""
        return self.prefix.removeprefix("/hives/")

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def get(self, path: str, **query: Any) -> Any:
        return self.send("GET", self.address(path, **query))

    def post(self, path: str, **body: Any) -> Any:
        return self.send("POST", self.address(path), _given(body))

    def post_repeatable(self, path: str, /, **body: Any) -> Any:
        """Without an Idempotency-Key: for what is harmless twice, and too frequent to leave a receipt."""
        return self.post_under(None, path, **body)

    def post_under(self, key: str | None, path: str, /, **body: Any) -> Any:
        """Under the caller's own Idempotency-Key."""
        return self._repeated("POST", self.address(path), _given(body), {"Idempotency-Key": key} if key else {})

    def patch(self, path: str, **body: Any) -> Any:
        return self.send("PATCH", self.address(path), _given(body))

    def delete(self, path: str) -> Any:
        return self.send("DELETE", self.address(path))

    def address(self, path: str, /, **query: Any) -> str:
        """The server's path for a route of this client's hive."""
        return f"/api/v1{self.prefix}{path}?{urlencode(_given(query), doseq=True)}".rstrip("?")

    def send(self, method: str, path: str, body: object = None) -> Any:
        """To any path on the server."""
        key = {"Idempotency-Key": new_key()} if self.patience and method == "POST" else {}
        return self._repeated(method, path, body, key)

    def request(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = 90,
    ) -> AbstractContextManager[transport.Reply]:
        """One try, with the reply as it comes: for files, and for what is not the REST API."""
        if not (self.token.isascii() and self.token.isprintable()):
            raise HiveError("The token holds characters that no token has. Copy it again.")
        return transport.request(method, self.url, path, {**self.headers, **(headers or {})}, body, timeout)

    def _repeated(self, method: str, path: str, body: object, headers: dict[str, str]) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = headers | {"Content-Type": "application/json", "Accept": "application/json"}
        pause, first_failure = FIRST_PAUSE_SECONDS, None
        while True:
            try:
                with self.request(method, path, data, headers) as reply:
                    return read_json(reply)
            except HiveError as error:
                first_failure = first_failure or time.monotonic()
                if not is_passing(error) or time.monotonic() + pause > first_failure + self.patience:
                    raise
            cancellation.current().sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


@dataclass(frozen=True)
class AsyncClient:
    """The same calls for asyncio. Cancelling one closes its connection, so a cancelled wait claims no step."""

    client: Client

    async def get(self, path: str, **query: Any) -> Any:
        return await cancellation.in_thread(partial(self.client.get, path, **query))

    async def post(self, path: str, /, **body: Any) -> Any:
        return await cancellation.in_thread(partial(self.client.send, "POST", self.client.address(path), _given(body)))

    async def post_repeatable(self, path: str, /, **body: Any) -> Any:
        return await cancellation.in_thread(partial(self.client.post_repeatable, path, **body))


def new_key() -> str:
    """A fresh Idempotency-Key."""
    return os.urandom(16).hex()


def read_json(reply: transport.Reply) -> Any:
    content = reply.read()
    if reply.status == 204:
        return None
    if reply.status < 300 and "json" in reply.content_type:
        return json.loads(content)
    raise failure(reply.url, reply.status, reply.content_type, content)


def connect(hive: str | None) -> Client:
    """As the settings say. With none, a project that is connected to a server elsewhere uses that connection."""
    told = os.environ.get(CONNECTION) or settings.variable("URL") or settings.variable("TOKEN")
    here = None if told else settings.connection_here()
    if here and hive in (None, "", here.hive) and not (settings.local_url() and transport.is_loopback(here.url)):
        return Client._of(here)
    # If the project's hive is gone, its work must not land in the only other one.
    project = None if told or hive else SavedProject.around()
    return Client.from_environment().in_hive(project.hive if project else hive)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
