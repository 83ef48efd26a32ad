"""The worker's line to the server, and the replies that it reads."""

import asyncio
import time
import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import httpx2
from pydantic import BaseModel

from hivecenter.cli.client import Client, ServerAway
from hivecenter.errors import CommandFailed

WAIT_SECONDS = 30
PATIENCE_SECONDS = 60


class Refused(CommandFailed):
    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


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
        headers = {"Authorization": f"Bearer {self.client.token}"} | ({"Idempotency-Key": key} if key else {})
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
        if reply.is_server_error or "json" not in reply.headers.get("content-type", ""):
            raise ServerAway(f"{url} answered {reply.status_code}.")
        problem = reply.json()
        if problem["code"] == "rate_limited":
            raise ServerAway(problem["detail"])
        raise Refused(reply.status_code, problem["code"], problem["detail"])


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
