"""Hold a claimed step: heartbeats out, notes in, and one report at the end."""

import asyncio
from collections.abc import Callable
from typing import Any

from hivecenter.rest import AsyncClient
from hivecenter.worker.agent.usage import Meter
from hivecenter.worker.link import Step
from hivecenter.worker.mailbox import Mailbox
from hivecenter.worker.text import printable

# A stop reaches the agent with the next heartbeat.
LONGEST_BEAT = 2
LONGEST_CAUSE = 2000


class Lease:
    def __init__(self, link: AsyncClient, step: Step) -> None:
        self.link = link
        self.step = step
        self.mailbox = Mailbox()
        self.meter = Meter()
        self.progress: Callable[[], str] = lambda: "Starting"
        self.completed = False
        # One report at a time, so that no usage is sent twice.
        self._reporting = asyncio.Lock()

    async def keep(self) -> None:
        """Never returns. Raises once the server refuses a heartbeat, or has been away too long."""
        while True:
            await asyncio.sleep(min(LONGEST_BEAT, self.step.lease_seconds / 4))
            await self.beat()

    async def beat(self) -> None:
        pulse = await self._report("heartbeat", progress=self.progress(), last_note=self.step.last_note)
        for note in (note for note in pulse["notes"] if int(note["id"]) > self.step.last_note):
            self.step.last_note = int(note["id"])
            self.mailbox.put(f"A steering note from {note['author']}. Follow it:\n{note['text']}", urgent=True)

    async def complete(self, output: dict[str, Any]) -> None:
        await self._report("complete", output=output)
        self.completed = True

    async def fail(self, cause: str) -> None:
        await self._report("fail", error=printable(cause)[:LONGEST_CAUSE])

    async def release(self, reason: str, rest_seconds: float) -> None:
        await self._report("release", reason=reason, rest_seconds=rest_seconds)

    async def _report(self, verb: str, **body: Any) -> Any:
        async with self._reporting:
            usage, totals = self.meter.unreported()
            post = self.link.post_repeatable if verb == "heartbeat" and not usage else self.link.post
            reply = await post(f"/steps/{self.step.id}/{verb}", attempt=self.step.attempt, usage=usage, **body)
            self.meter.reported = totals
        return reply
