"""Claim steps and have a function do them, while their leases are kept."""

import json
import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from hivecenter_client.cancelling import Cancellation, Cancelled
from hivecenter_client.errors import HiveError, Refused
from hivecenter_client.records import Note
from hivecenter_client.rest import Client
from hivecenter_client.steps import Step

logger = logging.getLogger("hivecenter_client")

WAIT_SECONDS = 30
LONGEST_BEAT_SECONDS = 2
MOST_REFUSALS = 3
LONGEST_CAUSE = 2000

Handler = Callable[[Step], Any]


def work(client: Client, handler: Handler, max_steps: int | None) -> int:
    client.get("")  # With the usual patience, so that a wrong address is an error and not a wait without end.
    client, taken = replace(client, patience=math.inf), 0
    while max_steps is None or taken < max_steps:
        if claimed := client.post("/steps/claim", wait=WAIT_SECONDS):
            Lease(client, Step(claimed)).carry_out(handler)
            taken += 1
    return taken


class Lease:
    def __init__(self, client: Client, step: Step) -> None:
        self.client, self.step = client, step

    def carry_out(self, handler: Handler) -> None:
        """Whatever goes wrong with one step, the worker goes on to the next."""
        try:
            with self._kept():
                self._until_accepted(handler)
        except Exception as error:
            if self.step.stopped.is_set():
                logger.warning("The step %s is no longer ours, so its output is dropped.", self.step.key)
            else:
                logger.exception("The step %s failed.", self.step.key)
                self._give_up("fail", error=_printable(f"{type(error).__name__}: {error}"))
        except BaseException:
            self._give_up("release", reason="The worker was stopped.")
            raise

    def _until_accepted(self, handler: Handler) -> None:
        step, refusals, notes = self.step, 0, []
        while True:
            output = _as_json(handler(step))
            self._beat()  # A note may have come since the last heartbeat.
            step.refusal = None
            if unread := step.new_notes():
                notes += unread
            else:
                try:
                    self._report("complete", output=output)
                    return
                except Refused as refusal:
                    if refusal.status not in (413, 422) or (refusals := refusals + 1) == MOST_REFUSALS:
                        raise
                    step.refusal = str(refusal)
            step.prompt = _asked_again(step, output, notes)

    @contextmanager
    def _kept(self) -> Iterator[None]:
        cancellation = Cancellation()

        def keep() -> None:
            with cancellation.in_force(), suppress(Cancelled, HiveError):
                while True:
                    cancellation.sleep(min(LONGEST_BEAT_SECONDS, self.step.lease_seconds / 4))
                    self._beat(with_usage=False)

        threading.Thread(target=keep, daemon=True).start()
        try:
            yield
        finally:
            cancellation.cancel()

    def _beat(self, with_usage: bool = True) -> None:
        """Usage goes only from the handler's thread, whose calls are never cut off."""
        step, usage = self.step, self.step._take_usage() if with_usage else None
        progress = step.progress and _printable(step.progress)
        reply = self._report("heartbeat", progress=progress, last_note=step._last_note, usage=usage)
        step._receive([Note.of(note) for note in reply["notes"]])

    def _report(self, verb: str, **body: Any) -> Any:
        post = self.client.post_repeatable if verb == "heartbeat" and not body["usage"] else self.client.post
        try:
            return post(f"/steps/{self.step.id}/{verb}", attempt=self.step.attempt, **body)
        except Refused as refusal:
            if refusal.status not in (413, 422):
                self.step.stopped.set()
            raise

    def _give_up(self, verb: str, **body: Any) -> None:
        """If this does not arrive, the lease lapses by itself."""
        with Cancellation().in_force(), suppress(HiveError):
            path, usage = f"/steps/{self.step.id}/{verb}", self.step._take_usage()
            replace(self.client, patience=2).post(path, attempt=self.step.attempt, usage=usage, **body)


def _as_json(output: Any) -> Any:
    """A handler may return JSON values, a pydantic model or JSON text."""
    if hasattr(output, "model_dump"):
        return output.model_dump(mode="json")
    if isinstance(output, str):
        with suppress(ValueError):
            return json.loads(output)
    return {} if output is None else output


def _asked_again(step: Step, output: Any, notes: list[Note]) -> str:
    parts = [step.raw["prompt"], f"# Your last output\n\n{json.dumps(output, ensure_ascii=False)}"]
    if notes:
        quoted = (f"From {note.author}:\n> " + "\n> ".join(note.text.splitlines()) for note in notes)
        parts += ["# Steering notes that came while you worked\n\nRevise your output to follow them.", *quoted]
    if step.refusal:
        schema = json.dumps(step.output_schema)
        parts.append(f"# Why it was refused\n\n{step.refusal}\n\nAnswer with JSON that fits this schema:\n{schema}")
    return "\n\n".join(parts)


def _printable(text: str) -> str:
    return str(text).replace("\0", "").encode(errors="backslashreplace").decode()[:LONGEST_CAUSE]
