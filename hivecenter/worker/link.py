"""The worker's line to the server, and the replies that it reads."""

import asyncio
import time
import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import httpx2
from pydantic import BaseModel

from hivecenter.rest import Client, Refused, ServerAway, failure

WAIT_SECONDS = 30
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Link:
    """One caller in one hive. A call is repeated while the server is away, under one Idempotency-Key."""

    http: httpx2.AsyncClient
    client: Client

    async def get(self, path: str, **query: Any) -> Any:
        return await self._call("GET", path, params=query)

    async def post(self, path: str, /, **body: Any) -> Any:
        return await self._call("POST", path, json=body, key=uuid.uuid4().hex)

    async def post_repeatable(self, path: str, /, **body: Any) -> Any:
        """For what is harmless twice, and too frequent to leave a receipt."""
        return await self._call("POST", path, json=body)

    async def _call(self, method: str, path: str, key: str | None = None, **options: Any) -> Any:
        headers = self.client.headers | ({"Idempotency-Key": key} if key else {})
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return await self._once(method, path, headers=headers, **options)
            except ServerAway:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(1)

    async def _once(self, method: str, path: str, **options: Any) -> Any:
        url = self.client.url
        try:
            reply = await self.http.request(method, f"{url}/api/v1{self.client.prefix}{path}", **options)
        except httpx2.TransportError as error:
            raise ServerAway(f"Cannot reach {url}: {error}") from error
        if reply.is_success:
            return reply.json() if reply.content else None
        failed = failure(url, reply.status_code, reply.headers.get("content-type", ""), reply.content)
        if isinstance(failed, Refused) and failed.status < 500 and failed.code != "rate_limited":
            raise failed
        raise ServerAway(str(failed))


class Attempt(BaseModel):
    started_at: datetime


class Step(BaseModel):
    id: str
    run: str
    key: str
    kind: str
    attempt: int
    lineage: list[Attempt]
    lease_until: datetime
    prompt: str
    input: dict[str, Any]
    output_schema: dict[str, Any]
    changes_files: bool
    last_note: int

    @property
    def lease_seconds(self) -> float:
        """By the server's clock alone."""
        return (self.lease_until - self.lineage[-1].started_at).total_seconds()

    @property
    def may_return_diff(self) -> bool:
        return "diff" in self.output_schema["properties"]


class Subtask(BaseModel):
    after: list[int] | None


class StepName(BaseModel):
    id: str
    key: str


class Run(BaseModel):
    id: str
    label: str
    objective: str
    plan: list[Subtask] | None
    steps: list[StepName]
    diff: str | None
    finished_at: datetime | None
