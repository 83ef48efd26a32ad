"""A hive's event log. Each process reads new events once, and hands them to its waiters by audience."""

import asyncio
import contextvars
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from django.db import DatabaseError, InterfaceError

from apps.core import fast_sql
from apps.core.errors import BadCursor
from apps.core.paging import position
from apps.core.pools import writers_at_work
from apps.hives import long_poll
from apps.hives.agents import access
from apps.hives.events import event_type
from apps.hives.models import Agent, Event, Hive
from apps.hives.schemas import EventOut, Feed

BATCH = 2000
AFTER = "WHERE hive_id = %s AND seq > %s ORDER BY seq LIMIT %s"
# Events stay in memory long enough for a reader to come back with its cursor. Anyone further behind reads the database.
KEPT_SECONDS = 10
# While events keep coming, the log is read at most this often, and so much less often for each writer at work.
BREATH_SECONDS = 0.02
# The replies to a hive's long-polls are this far apart for each writer at work in it. Each then holds more events, and
# a crowd of readers leaves time to the writers.
GAP_SECONDS = 0.015
# The gap shrinks so that every reader has its turn within a round, but not below about twice what a reply costs.
ROUND_SECONDS, LEAST_GAP_SECONDS = 0.6, 0.003
# After a quiet spell, this many replies go out at once.
BURST = 40


def read(reader: Agent, after: str | None, limit: int, *, own: bool = True) -> Feed:
    """Without `own`, the events that the reader caused are passed over."""
    # Read first: every event up to this number has committed, so the cursor can safely pass those that are hidden.
    last = Hive.objects.only("counters").get(id=reader.hive_id).last_seq
    start = position(after or "0", last)
    later = Event.objects.filter(reader.visible, seq__gt=start, seq__lte=last).order_by("seq")
    events = list((later if own else later.exclude(actor=reader.name))[:limit])
    if after and start < last and not (events and events[0].seq == start + 1):
        _require_kept(reader, start + 1)
    cursor = events[-1].seq if len(events) == limit else last
    return Feed(items=[EventOut.model_validate(event) for event in events], cursor=str(cursor))


def _require_kept(reader: Agent, seq: int) -> None:
    """Old events are dropped only from the start of the log. Called after a read, this notices a drop during it too."""
    if not Event.objects.filter(hive_id=reader.hive_id, seq=seq).exists():
        raise BadCursor("cursor_too_old", "The events after this cursor are no longer kept. Start over without it.")


def about(reader: Agent, subject: object, limit: int = 50) -> list[Event]:
    """The latest events about one thing, newest first."""
    return list(Event.objects.filter(reader.visible, subject=str(subject)).order_by("-seq")[:limit])


@dataclass(frozen=True)
class Kept:
    event: EventOut
    audience: list[str]
    read_at: float


@dataclass(frozen=True)
class Condition:
    """Something about a hive that must hold before a waiter is woken. All who share a `read` share its result."""

    read: Callable[[int], Any]
    holds: Callable[[Any], bool]


States = dict[Callable[[int], Any], Any]


@dataclass(eq=False)
class Follower:
    reader: Agent
    wants: Callable[[EventOut], bool]
    condition: Condition | None = None
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    woken_at: float = field(default_factory=time.monotonic)
    must_check: bool = False

    def pick(self, news: Iterable[Kept]) -> Iterator[EventOut]:
        sees = self.reader.member.sees
        return (each.event for each in news if sees(each.audience) and self.wants(each.event))

    def is_due(self, news: list[Kept], states: States) -> bool:
        """A step's head start can end without an event, so a follower whose condition holds also wakes on a timer."""
        wanted = any(self.pick(news))
        if self.condition is None or self.condition.read not in states:
            return wanted
        rested = time.monotonic() - self.woken_at >= long_poll.RECHECK_SECONDS
        return (wanted or rested) and self.condition.holds(states[self.condition.read])


class Tail:
    """Holds every event after `start`, up to `last`."""

    def __init__(self, hive: Hive) -> None:
        self.hive_id = hive.id
        self.start = self.last = hive.last_seq
        self.kept: deque[Kept] = deque()
        self.followers: set[Follower] = set()
        self.followed_at = time.monotonic()
        self.next_turn = 0.0
        self.changed, self.has_read = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._run(), context=contextvars.Context())

    def page(self, follower: Follower, after: int, limit: int) -> Feed:
        events = list(islice(follower.pick(islice(self.kept, after - self.start, None)), limit))
        return Feed(items=events, cursor=str(events[-1].seq if len(events) == limit else max(after, self.last)))

    async def take_turn(self, deadline: float) -> None:
        now, gap = time.monotonic(), GAP_SECONDS * writers_at_work(self.hive_id)
        gap = max(LEAST_GAP_SECONDS, min(gap, ROUND_SECONDS / len(self.followers)))
        self.next_turn = max(self.next_turn, now - BURST * gap) + gap
        if self.next_turn > now:
            await asyncio.sleep(min(self.next_turn, deadline) - now)

    async def catch_up(self, seq: int) -> None:
        """A read that is under way may have begun too early, so it takes up to two."""
        for _ in range(2):
            if self.last < seq:
                self.changed.set()
                await long_poll.next_look(self.has_read)

    async def _run(self) -> None:
        with long_poll.watching(self.hive_id) as self.changed:
            while self.followers or time.monotonic() - self.followed_at < KEPT_SECONDS:
                news, states = await long_poll.with_database(
                    partial(self._read, list(self.followers)), in_request=False
                )
                self._hand_out(news, states)
                self.has_read.set()
                self.has_read = asyncio.Event()
                if len(news or ()) < BATCH:
                    await asyncio.sleep(BREATH_SECONDS * (1 + writers_at_work(self.hive_id)) if news else 0)
                    await long_poll.next_look(self.changed)

    def _read(self, followers: list[Follower]) -> tuple[list[Kept] | None, States]:
        """The events are None if the database or the hive is gone. The states are at least as new as the events."""
        with suppress(DatabaseError, InterfaceError):
            access.heard_from([follower.reader for follower in followers])
            events = fast_sql.select(Event, AFTER, self.hive_id, self.last, BATCH)
            if events or fast_sql.fetch("SELECT 1 FROM hives_hive WHERE id = %s", self.hive_id):
                reads = {follower.condition.read for follower in followers if follower.condition}
                news = [Kept(EventOut.model_validate(event), event.audience, time.monotonic()) for event in events]
                return news, {read: read(self.hive_id) for read in reads}
        return None, {}

    def _hand_out(self, news: list[Kept] | None, states: States) -> None:
        unsettled = news is None or (
            bool(news)
            and (news[0].event.seq != self.last + 1 or any(event_type(each.event.type).changes_access for each in news))
        )
        if news:
            self.kept += news
            self.last = news[-1].event.seq
        too_old = time.monotonic() - KEPT_SECONDS
        while self.kept and (unsettled or len(self.kept) > BATCH or self.kept[0].read_at < too_old):
            self.start = self.kept.popleft().event.seq
        for follower in self.followers:
            follower.must_check |= unsettled
            if unsettled or (not follower.woken.is_set() and follower.is_due(news or [], states)):
                follower.woken_at = time.monotonic()
                follower.woken.set()


_tails: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[int, Tail]] = WeakKeyDictionary()


@contextmanager
def _joined(follower: Follower) -> Iterator[Tail]:
    tails, hive = _tails.setdefault(asyncio.get_running_loop(), {}), follower.reader.hive
    if hive.id not in tails or tails[hive.id].task.done():
        tails[hive.id] = Tail(hive)
    tail = tails[hive.id]
    tail.followers.add(follower)
    try:
        yield tail
    finally:
        tail.followers.discard(follower)
        tail.followed_at = time.monotonic()


@contextmanager
def watching_for(
    reader: Agent, wants: Callable[[EventOut], bool], condition: Condition | None = None
) -> Iterator[asyncio.Event]:
    """For `long_poll.until`. Only a change of access, or an event that the reader sees and `wants`, sets it."""
    follower = Follower(reader, wants, condition)
    with _joined(follower):
        yield follower.woken


async def follow(reader: Agent, after: str | None, limit: int, seconds: float, *, own: bool = True) -> Feed:
    """The events after the cursor, as soon as there are any. The reader must have been authenticated just now."""
    if not seconds or not after:
        look = partial(read, reader, after, limit, own=own)
        return await long_poll.until(reader, seconds, look, lambda page: bool(page.items))
    cursor = position(after, reader.hive.last_seq)
    deadline = time.monotonic() + seconds

    def read_as_member() -> Feed:
        access.confirm_membership(reader)
        return read(reader, str(cursor), limit, own=own)

    follower = Follower(reader, lambda event: own or event.actor != reader.name)
    with _joined(follower) as tail:
        while True:
            if 0 < max(tail.last, reader.hive.last_seq) - cursor < limit:
                await tail.take_turn(deadline)
            await tail.catch_up(reader.hive.last_seq)
            follower.woken.clear()
            # The reply must hold what was written before the request came, even if the tail has not read it yet.
            behind = tail.last < reader.hive.last_seq > cursor
            if follower.must_check or behind or cursor < tail.start:
                follower.must_check = False
                page = await long_poll.with_database(read_as_member)
            else:
                page = tail.page(follower, cursor, limit)
            if page.items or time.monotonic() >= deadline:
                return page
            cursor = int(page.cursor)
            with suppress(TimeoutError):
                await asyncio.wait_for(follower.woken.wait(), deadline - time.monotonic())
