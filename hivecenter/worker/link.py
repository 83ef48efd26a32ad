"""The worker's link to the server: the runs and steps that it reads, and its lease on a step."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import BaseModel

import hivecenter_client.lease
import hivecenter_client.steps
from hivecenter.step_log import LogKind
from hivecenter.text import printable
from hivecenter.worker.agent.usage import Meter
from hivecenter.worker.log import Log
from hivecenter_client.cancellation import in_thread
from hivecenter_client.errors import Refused
from hivecenter_client.rest import AsyncClient, Client

WAIT_SECONDS = 30
PATIENCE_SECONDS = 60


def patient(client: Client) -> AsyncClient:
    """A call is repeated while the server is away."""
    return AsyncClient(replace(client, patience=PATIENCE_SECONDS))


@dataclass(frozen=True)
class WorkerSeat:
    name: str
    link: AsyncClient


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
    prompt: str | None
    input: dict[str, Any]
    output_schema: dict[str, Any]
    changes_files: bool
    last_note: int
    work_so_far: dict[str, Any] | None = None

    @property
    def lease_seconds(self) -> float:
        """Both times are the server's, so this machine's clock does not matter."""
        return (self.lease_until - self.lineage[-1].started_at).total_seconds()

    @property
    def may_return_diff(self) -> bool:
        return "diff" in self.output_schema["properties"]


class Subtask(BaseModel):
    after: list[int] | None


class StepName(BaseModel):
    id: str
    key: str
    kind: str
    status: str


class Check(BaseModel):
    name: str
    command: str


class Run(BaseModel):
    id: str
    label: str
    objective: str
    plan: list[Subtask] | None
    steps: list[StepName]
    diff: str | None
    finished_at: datetime | None
    repository: str | None
    base: str | None
    base_commit: str | None
    branch: str | None
    commit_message: str | None
    checks: list[Check]
    merged: dict[str, Any] | None

    @property
    def branch_name(self) -> str:
        """The worker derives it, because a name from the server could point at any of the user's branches."""
        return f"hivecenter/{self.label}-{self.id[:8]}"

    @property
    def is_merging(self) -> bool:
        return any(step.kind == "merge" and step.status in ("pending", "running") for step in self.steps)


class Mailbox:
    """Holds messages for the agent. An agent reads only between turns, so an urgent message ends the turn."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self.urgent = asyncio.Event()

    def put(self, message: str, *, urgent: bool = False) -> None:
        self.messages.append(message)
        if urgent:
            self.urgent.set()

    def take(self) -> list[str]:
        messages, self.messages = self.messages, []
        self.urgent.clear()
        return messages


class Lease:
    def __init__(self, link: AsyncClient, step: Step) -> None:
        self.link = link
        self.step = step
        self._held = hivecenter_client.lease.Lease(
            link.client, hivecenter_client.steps.Step(step.model_dump(mode="json"))
        )
        self.mailbox = Mailbox()
        self.meter = Meter(self._held.step.spend)
        once = replace(link.client, patience=0)  # The log tries again by itself.
        self.log = Log(lambda items: once.post_repeatable(f"/steps/{step.id}/log", attempt=step.attempt, items=items))
        self.progress: Callable[[], str] = lambda: "Starting"
        self.completed = False
        self._completing = asyncio.Lock()
        # The question that it handed in, in place of a result.
        self.question: str | None = None

    async def keep(self) -> None:
        """Never returns. Raises once the server refuses a heartbeat, or has been away too long."""
        while True:
            await asyncio.sleep(self._held.beat_seconds)
            try:
                await self.beat()
            except Refused:
                async with self._completing:  # The server also refuses a heartbeat that the result has overtaken.
                    if not self.completed:
                        raise

    async def beat(self) -> None:
        self._held.step.progress = self.progress()
        await in_thread(self._held.beat)
        for note in self._held.step.new_notes():
            self.mailbox.put(f"A steering note from {note.author}. Follow it:\n{note.text}", urgent=True)

    async def complete(self, output: dict[str, Any]) -> None:
        await self.log.flush()
        async with self._completing:
            await in_thread(partial(self._held.complete, output))
            self.completed, self.question = True, output.get("question")

    async def fail(self, cause: str) -> None:
        self.log.add(LogKind.ERROR, cause)
        await self.log.flush()
        await in_thread(partial(self._held.fail, printable(cause)))

    async def release(self, reason: str, rest_seconds: float) -> None:
        self.log.add(LogKind.STATUS, f"The step is handed back. {reason}")
        await self.log.flush()
        await in_thread(partial(self._held.release, reason, rest_seconds))


async def first_of(*rivals: Awaitable[Any]) -> Any:
    """Returns or raises as the first of them to end does, once the others have been cancelled."""
    tasks = [asyncio.ensure_future(rival) for rival in rivals]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await end(*tasks)
    return next(task for task in tasks if task in done).result()


async def end(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
