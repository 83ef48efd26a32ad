"""The REST client behind the client commands and the hooks. It uses the standard library, which imports quickly."""

import json
import os
from dataclasses import dataclass, replace
from http.client import HTTPException, InvalidURL
from pathlib import Path
from typing import Any
from urllib import request
from urllib.parse import quote, urlencode

from hivecenter.errors import CommandFailed
from hivecenter.home import Home

# Names a file that `hivecenter connect` wrote. It outranks the other variables, so a hook acts as its own agent.
CONNECTION = "HIVECENTER_CONNECTION"


class ServerAway(CommandFailed):
    """Worth trying again."""


class Refused(CommandFailed):
    def __init__(self, status: int, code: str | None, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


def failure(url: str, status: int, content_type: str, content: bytes) -> CommandFailed:
    """What a reply means that is not the one hoped for. A proxy answers 502 or 504 while the server restarts."""
    problem = json.loads(content) if "json" in content_type else None
    detail = problem.get("detail") if isinstance(problem, dict) else None
    if status in (502, 503, 504):
        return ServerAway(detail or f"{url} answered {status}.")
    if problem and detail:
        return Refused(status, problem.get("code"), detail)
    return CommandFailed(f"{url} answered {status}, and not as Hivecenter does. Check HIVECENTER_URL.")


@dataclass(frozen=True)
class Client:
    url: str
    token: str
    prefix: str = ""

    @classmethod
    def from_environment(cls) -> "Client":
        if path := os.environ.get(CONNECTION):
            return cls._from_connection(Path(path))
        home = Home.locate()
        url = home.url()
        if token := os.environ.get("HIVECENTER_TOKEN", "").strip():
            return cls(url, token)
        server = home.server()
        if server is None and not os.environ.get("HIVECENTER_URL"):
            raise CommandFailed("No server is running here. Start one with `hivecenter up`, or set HIVECENTER_URL.")
        # The owner's local token goes to the local server alone.
        if server is None or server.url.replace("localhost", "127.0.0.1") != url.replace("localhost", "127.0.0.1"):
            raise CommandFailed(f"Set HIVECENTER_TOKEN to a token for {url}.")
        return cls(url, home.token_file.read_text())

    @classmethod
    def _from_connection(cls, path: Path) -> "Client":
        try:
            connection = json.loads(path.read_text())
            return cls(connection["url"], connection["token"]).in_hive(connection["hive"])
        except (OSError, ValueError, KeyError) as error:
            raise CommandFailed(f"Cannot read the connection {path}. Run `hivecenter connect` again.") from error

    def in_hive(self, slug: str | None) -> "Client":
        if self.prefix:  # A connection has its hive, whatever the shell around it names.
            return self
        if not slug:
            slugs = [hive["slug"] for hive in self.get("/hives")["items"]]
            if len(slugs) != 1:
                known = (
                    f"This token can use: {', '.join(slugs)}."
                    if slugs
                    else "There is none yet; create one in the panel."
                )
                raise CommandFailed(f"Name a hive with --hive or HIVECENTER_HIVE. {known}")
            slug = slugs[0]
        return replace(self, prefix=f"/hives/{quote(slug.strip(), safe='')}")

    @property
    def slug(self) -> str:
        """As it goes into an address. Empty outside a hive."""
        return self.prefix.removeprefix("/hives/")

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def get(self, path: str, **query: Any) -> Any:
        return self._call("GET", f"{path}?{urlencode(_given(query), doseq=True)}".rstrip("?"))

    def post(self, path: str, **body: Any) -> Any:
        return self._call("POST", path, _given(body))

    def patch(self, path: str, **body: Any) -> Any:
        return self._call("PATCH", path, _given(body))

    def delete(self, path: str) -> Any:
        return self._call("DELETE", path)

    def _call(self, method: str, path: str, body: object = None) -> Any:
        return self.send(method, f"/api/v1{self.prefix}{path}", body)

    def send(self, method: str, path: str, body: object = None) -> Any:
        """To any path on the server."""
        status, content_type, content = self._exchange(method, path, body)
        if status == 204:
            return None
        if status < 300 and "json" in content_type:
            return json.loads(content)
        raise failure(self.url, status, content_type, content)

    def _exchange(self, method: str, path: str, body: object) -> tuple[int, str, bytes]:
        if not self.url.lower().startswith(("http://", "https://")):
            raise CommandFailed(f"Cannot call {self.url}: the address must start with http:// or https://.")
        if not (self.token.isascii() and self.token.isprintable()):
            raise CommandFailed("The token holds characters that no token has. Copy it again.")
        headers = self.headers | {"Content-Type": "application/json", "Accept": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        try:
            sent = request.Request(self.url + quote(path, safe="/?&=%+"), data, headers, method=method)
            with _opener(sent.type).open(sent, timeout=90) as reply:
                return reply.status, reply.headers.get("Content-Type", ""), reply.read()
        except (InvalidURL, ValueError) as error:
            raise CommandFailed(f"Cannot call {self.url}: {error}") from error
        except (OSError, HTTPException) as error:
            raise ServerAway(f"Cannot reach {self.url}: {getattr(error, 'reason', error)}") from error


def _opener(scheme: str) -> request.OpenerDirector:
    """Without the usual handlers an error is a reply like any other, and no redirect takes the token elsewhere."""
    opener = request.OpenerDirector()
    opener.add_handler(request.ProxyHandler())
    opener.add_handler(request.HTTPSHandler() if scheme == "https" else request.HTTPHandler())
    opener.add_handler(request.UnknownHandler())
    return opener


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def connect(hive: str | None) -> Client:
    return Client.from_environment().in_hive(hive)
