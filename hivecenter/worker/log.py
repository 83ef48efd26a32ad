"""A step's log on its way to the server. Adding to it never waits, and the rest happens on a thread of its own."""

import asyncio
import codecs
import os
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from hivecenter import credentials
from hivecenter.credentials import Credential
from hivecenter.step_log import HEAD_SIZE, LATE_SECONDS, MOST_PER_BATCH, OVERHEAD, TAIL_SIZE, LogKind
from hivecenter.text import plain_text, without_unsafe
from hivecenter.worker.causes import cause_of
from hivecenter.worker.sandbox.environment import is_credential
from hivecenter_client.cancellation import in_thread
from hivecenter_client.errors import HiveError, is_passing

# A longer entry keeps half of this from its start, and half from its end.
LONGEST = 8000
LEFT_OUT = " characters left out …]\n"
# A credential is looked for in this much text beyond each cut, so that no cut hides one.
MARGIN = 12_000
BATCH_SIZE = 60_000
SEND_EVERY_SECONDS = 0.5
# Unfinished text is sent once it has waited this long.
HOLD_SECONDS = 1.5
# A step's report waits at most this long for its last entries, and not at all if the last batch failed.
FLUSH_SECONDS = 1
LAST_WORD_OF_A_SENTENCE = re.compile(r"[^\W\d_]{1,12}[.!?:…]{1,3}")

# It gets the entries of one batch, and raises if they were not stored.
Send = Callable[[list[dict[str, Any]]], object]


def cleaned(text: str) -> str:
    return without_unsafe(plain_text(text)).encode(errors="replace").decode()


def masked(text: str, before: str = "", after: str = "", *, for_server: bool = False) -> str:
    """The text as plain text, without credentials or parts of those that reach into its neighbours.

    `for_server` masks only those at a cut, and leaves the whole ones to the server, which names them in the inbox.
    """
    # They are cleaned together, because a cut may also fall inside a terminal's code.
    whole, start, end = cleaned(before + text + after), len(cleaned(before)), len(cleaned(before + text))
    found = credentials.find(whole) if before or after or not for_server else []
    # The keys that this process was given are known, whatever their format.
    for name, value in os.environ.items():
        if len(value) >= 8 and value in whole and not value.startswith("/") and is_credential(name, value):
            found += [Credential(name, value, *copy.span()) for copy in re.finditer(re.escape(value), whole)]
    inside = [each for each in credentials.merged(whole, found) if each.start < end and each.end > start]
    inside = [each for each in inside if not for_server or each.start < start or each.end > end]
    return credentials.masked(
        whole[start:end], [replace(each, start=max(0, each.start - start), end=each.end - start) for each in inside]
    )


def decoder() -> codecs.IncrementalDecoder:
    """For bytes that arrive in chunks, which may divide a character."""
    return codecs.getincrementaldecoder("utf-8")("replace")


@dataclass
class Excerpt:
    """Both ends of a text of any length. No cut leaves a part of a credential, which nothing would recognise later."""

    # What came just before it, and what follows. They only serve to recognise credentials.
    before: str = ""
    after: str = ""
    head: str = ""
    tail: str = ""
    length: int = 0
    # So many characters are shown of its start, and of its end.
    first: int = LONGEST // 2
    last: int = LONGEST // 2

    def add(self, text: str) -> "Excerpt":
        room, most = self.first + self.last + 2 * MARGIN - len(self.head), self.last + MARGIN
        self.head, self.tail = self.head + text[:room], (self.tail + text[room:][-most:])[-most:]
        self.length += len(text)
        return self

    @property
    def kept(self) -> str:
        return self.head + self.tail

    def shown(self, *, for_server: bool = False) -> str:
        text, first, last, mask = self.kept, self.first, self.last, partial(masked, for_server=for_server)
        if self.length <= first + last:
            return mask(text, self.before, self.after)
        start = mask(text[:first], self.before, (text[first:] + self.after)[:MARGIN])
        end = mask(text[-last:], (self.before + text[:-last])[-MARGIN:], self.after)
        return f"{start}\n[… {self.length - first - last:,}{LEFT_OUT}{end}"


@dataclass(frozen=True)
class Entry:
    serial: int
    at: datetime
    kind: LogKind
    size: int
    # It gives the masked text. An entry that is left out is never worked out.
    text: Callable[[], str]

    def sendable(self) -> dict[str, Any]:
        try:
            text = self.text().strip("\n")[: 2 * LONGEST]  # A mask can be longer than what it hides.
        except Exception as error:  # One entry that cannot be masked must not cost the others.
            text = "[This entry could not be shown.] " + cause_of(error)
        return {"serial": self.serial, "at": self.at.isoformat(), "kind": self.kind, "text": text}


class Log:
    """Without `send` it goes nowhere. All of its methods are for the event loop's thread."""

    def __init__(self, send: Send | None = None) -> None:
        self._send = send
        # These are called before each batch, to add what has been held back for long enough.
        self.polls: list[Callable[[], None]] = []
        self._head: deque[Entry] = deque()
        self._tail: deque[Entry] = deque()
        self._serial = self._size = self._tail_size = 0
        self._failing, self._deadline = False, float("inf")
        self._hurry, self._settled = asyncio.Event(), asyncio.Event()

    def add(self, kind: LogKind, text: str) -> None:
        self.add_later(kind, len(text), Excerpt().add(text).shown)

    def add_later(self, kind: LogKind, length: int, text: Callable[[], str]) -> None:
        """If entries come faster than they leave, those go that the server would not keep either."""
        if self._send is None:
            return
        self._serial += 1
        entry = Entry(self._serial, datetime.now(UTC), kind, min(length, LONGEST) + OVERHEAD, text)
        self._size += entry.size
        if self._size <= HEAD_SIZE:
            self._head.append(entry)
            return
        self._tail.append(entry)
        self._tail_size += entry.size
        while self._tail_size > TAIL_SIZE:
            self._tail_size -= self._tail.popleft().size

    def start(self) -> None:
        _senders.add(sender := asyncio.create_task(self._keep_sending()))
        sender.add_done_callback(_senders.discard)

    async def flush(self) -> None:
        """Whoever sees that the step has ended then finds its whole log."""
        self._settled.clear()
        self._hurry.set()
        if self._send and self._serial and not self._failing:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._settled.wait(), FLUSH_SECONDS)

    def close(self) -> None:
        """What is left is sent in the background, for as long as the server would take it."""
        self._deadline = time.monotonic() + LATE_SECONDS
        self._hurry.set()

    async def _keep_sending(self) -> None:
        batch: list[dict[str, Any]] = []
        while self._send and time.monotonic() < self._deadline:
            for poll in list(self.polls):
                poll()
            if not batch and (entries := self._take()):
                batch = await in_thread(partial(list, map(Entry.sendable, entries)))
            try:
                if batch:
                    await in_thread(partial(self._send, batch))
                batch, self._failing = [], False
            except HiveError as error:
                batch, self._failing = batch if is_passing(error) else [], True
            waiting = bool(batch or self._head or self._tail)
            if self._failing or not waiting:
                self._hurry.clear()
                self._settled.set()
            if not waiting and self._deadline < float("inf"):
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), SEND_EVERY_SECONDS * (4 if self._failing else 1))

    def _take(self) -> list[Entry]:
        entries: list[Entry] = []
        size = 0
        while (queue := self._head or self._tail) and len(entries) < MOST_PER_BATCH and size < BATCH_SIZE:
            entries.append(entry := queue.popleft())
            size += entry.size
            self._tail_size -= entry.size if queue is self._tail else 0
        return entries


# The event loop holds its tasks only weakly.
_senders: set[asyncio.Task[None]] = set()
_current: ContextVar[Log | None] = ContextVar("log", default=None)


def current() -> Log:
    """The log of the step that this task works on. Outside a step it goes nowhere."""
    return _current.get() or Log()


def make_current(log: Log | None) -> None:
    _current.set(log)


class Stream:
    """Text that arrives in chunks, such as a message or a command's output. The chunks are joined."""

    def __init__(self, log: Log, kind: LogKind) -> None:
        self.log, self.kind = log, kind
        self._text, self._since = Excerpt(), 0.0
        self._decoder = decoder()
        log.polls.append(self._poll)

    def write(self, chunk: str | bytes) -> None:
        # A message waits for a pause. A command may never make one.
        if chunk and (self.kind != LogKind.OUTPUT or not self._text.length):
            self._since = time.monotonic()
        self._text.add(chunk if isinstance(chunk, str) else self._decoder.decode(chunk))

    def close(self) -> None:
        self.log.polls.remove(self._poll)
        self._emit(self._text)

    def _poll(self) -> None:
        """An unfinished line of output or word of a message stays back, as it may be the start of a credential."""
        text, kept = self._text, self._text.kept
        if not kept or time.monotonic() - self._since < HOLD_SECONDS:
            return
        cut = max(map(kept.rfind, "\r\n" if self.kind == LogKind.OUTPUT else "\n ")) + 1
        if self.kind != LogKind.OUTPUT and LAST_WORD_OF_A_SENTENCE.fullmatch(kept, cut):
            cut = len(kept)
        rest = kept[cut:]
        # Where the middle is gone, a margin must remain between that gap and the part that is shown.
        if cut and (len(kept) == text.length or len(rest) < LONGEST // 2):
            self._emit(Excerpt(text.before, rest, kept[:cut], length=text.length - len(rest)))
            self._text, self._since = Excerpt((text.before + kept[:cut])[-MARGIN:]).add(rest), time.monotonic()

    def _emit(self, text: Excerpt) -> None:
        if text.kept.strip():
            self.log.add_later(self.kind, text.length, text.shown)
