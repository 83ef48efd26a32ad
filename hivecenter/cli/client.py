"""The REST client behind the client commands."""

import os
from dataclasses import dataclass, replace
from typing import Annotated, Any
from urllib.parse import quote

import httpx2
import typer

from hivecenter.errors import CommandFailed
from hivecenter.home import Home

HiveOption = Annotated[
    str | None,
    typer.Option("--hive", envvar="HIVECENTER_HIVE", help="The hive's slug. Not needed if there is only one."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the server's reply as JSON.")]


class ServerAway(CommandFailed):
    """Worth trying again."""


@dataclass(frozen=True)
class Client:
    url: str
    token: str
    prefix: str = ""

    @classmethod
    def from_environment(cls) -> "Client":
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

    def in_hive(self, slug: str | None) -> "Client":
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

    def get(self, path: str, **query: Any) -> Any:
        return self._call("GET", path, params=_given(query))

    def post(self, path: str, **body: Any) -> Any:
        return self._call("POST", path, json=_given(body))

    def _call(self, method: str, path: str, **options: Any) -> Any:
        address = f"{self.url}/api/v1{self.prefix}{path}"
        try:
            reply = httpx2.request(
                method, address, headers={"Authorization": f"Bearer {self.token}"}, timeout=90, **options
            )
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError) as error:
            raise CommandFailed(f"Cannot call {self.url}: {error}") from error
        except httpx2.TransportError as error:
            raise ServerAway(f"Cannot reach {self.url}: {error}") from error
        if reply.status_code == 204:
            return None
        if "json" not in reply.headers.get("content-type", ""):
            raise CommandFailed(
                f"{self.url} answered {reply.status_code}, and not as Hivecenter does. Check HIVECENTER_URL."
            )
        if reply.is_error:
            raise (ServerAway if reply.status_code == 503 else CommandFailed)(reply.json().get("detail", reply.text))
        return reply.json()


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def connect(hive: str | None) -> Client:
    return Client.from_environment().in_hive(hive)
