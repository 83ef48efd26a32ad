"""Calls that carry a file, or take as long as the hive is large."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from hivecenter.rest import Client, ServerAway, failure


def post(client: Client, path: str, **options: Any) -> Any:
    with _reply(client, "POST", path, "application/json", **options) as reply:
        return json.loads(reply.read())


def download(client: Client, path: str, file: IO[bytes], **query: str) -> None:
    with _reply(client, "GET", path, "application/", params=query) as reply:
        file.writelines(reply.iter_bytes())


@contextmanager
def _reply(client: Client, method: str, path: str, expected: str, **options: Any) -> Iterator[Any]:
    import httpx2  # Here, so that the other commands start without it.

    address, headers = f"{client.url}/api/v1{client.prefix}{path}", client.headers
    try:
        with httpx2.stream(method, address, headers=headers, timeout=httpx2.Timeout(90, read=None), **options) as reply:
            kind = reply.headers.get("content-type", "")
            if not reply.is_success or not kind.startswith(expected):
                raise failure(client.url, reply.status_code, kind, reply.read())
            yield reply
    except (httpx2.InvalidURL, httpx2.TransportError, UnicodeError) as error:
        raise ServerAway(f"Cannot reach {client.url}: {error}") from error
