"""Link new entries to those on the same topic, in the background."""

import math
import re
import threading
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.db.models.functions import MD5, Left, Length
from more_itertools import chunked
from pydantic_core import to_json

from apps.core import fast_sql
from apps.core.failures import for_each
from apps.hives.agents import audience
from apps.hives.models import Hive
from apps.hives.vocabulary import Kind
from apps.llm import embeddings
from apps.memory.links import challenges, topics
from apps.memory.links.announcements import Announcements
from apps.memory.links.topics import OPENING, Bearing, Likeness, Nearby, Wording
from apps.memory.models import LEARNING, LIVE, STATING, THIS_TRANSACTION, Entry, SearchRow, is_human_word
from apps.memory.search import indexes

# An entry is compared with this many of the nearest.
NEAREST = 32

BY_WORDS = "words"
CHUNK = 200
SECONDS = 30
# An entry gets this many links to entries that share its readers, and as many to those that only queens see with it.
# Of those, this many may go to entries with its own words, so that a series leaves room for where it began.
MOST_LINKS, MOST_ALIKE = 6, 4
# Of the server's entries, only summaries state something.
STATES_SOMETHING = Q(kind__in=STATING) & (Q(author__isnull=False) | ~Q(sources=[]))

# An entry that was erased or purged meanwhile gets no link. A link that has been judged keeps its likeness.
STORE = """
    INSERT INTO memory_link (hive_id, first_id, second_id, likeness, bearing, attempts)
    SELECT %s, one.id, other.id, pair.likeness, pair.bearing, 0
    FROM json_to_recordset(%s) AS pair (first uuid, second uuid, likeness text, bearing text),
        LATERAL (SELECT id FROM memory_entry WHERE id = pair.first LIMIT 1) AS one,
        LATERAL (SELECT id FROM memory_entry WHERE id = pair.second LIMIT 1) AS other
    ON CONFLICT (first_id, second_id) DO UPDATE SET bearing = excluded.bearing,
        likeness = CASE WHEN memory_link.relation IS NULL THEN excluded.likeness ELSE memory_link.likeness END
    WHERE memory_link.bearing <> excluded.bearing
        OR memory_link.relation IS NULL AND memory_link.likeness <> excluded.likeness
"""

_linking = threading.Lock()


def link_new(seconds: float = SECONDS, *, wait: bool = False) -> int:
    """Returns how many entries were compared. Doing it twice is harmless."""
    if not _linking.acquire(blocking=wait):
        return 0
    try:
        return _link_waiting(seconds)
    finally:
        _linking.release()


def _link_waiting(seconds: float) -> int:
    model = None if embeddings.trouble() else embeddings.model_name()
    if model:
        waiting = SearchRow.objects.filter(Q(linked_with__lt=model) | Q(linked_with__gt=model), embedded_with=model)
    else:
        waiting = SearchRow.objects.filter(linked_with="")
    waiting = waiting.filter(live=True)
    hives = list(waiting.values_list("hive_id", flat=True).distinct())
    done = []

    def link_hive(hive_id: int) -> None:
        linker, deadline = Linker(hive_id, model), time.monotonic() + seconds / len(hives)
        ours = waiting.filter(hive_id=hive_id)
        numbers = list(ours.order_by("-number").values_list("number", flat=True))
        for chunk in chunked(numbers, CHUNK):
            if not linker.link(chunk):
                break
            done.append(len(chunk))
            if time.monotonic() > deadline:
                break
        if linker.contested and not Hive.objects.get(id=hive_id).policy.model:
            challenges.raise_unjudged(hive_id)

    for_each(hives, link_hive)
    return sum(done)


class Pair(NamedTuple):
    first: UUID
    second: UUID
    likeness: Likeness
    bearing: Bearing


@dataclass(frozen=True)
class Stated:
    """What an entry states, as far as linking reads it."""

    id: UUID
    number: int
    audience: list[str]
    key: str | None
    thread: str | None
    session: str | None
    kind: str
    author_human: bool
    author_id: int | None
    observed_at: datetime
    # This hash and `text_hash` are both equal only for entries with equal text and data.
    claim: UUID
    # It has data, or text past its opening, which the comparison does not read.
    says_more: bool
    text_hash: str
    text: str

    @cached_property
    def wording(self) -> Wording:
        return topics.read(self.text)

    @property
    def age(self) -> tuple[datetime, int]:
        return self.observed_at, self.number

    @property
    def file(self) -> str | None:
        return self.key.rpartition("#")[0] if self.key and (self.session or "").startswith(LEARNING) else None

    def may_follow(self, other: "Stated") -> bool:
        """Sections that were learned together, or from one file, share their headings, and none updates another.

        Turns of conversations come back to a topic without revising it, unless both hold a figure, or each holds half
        of the other's words.
        """
        if self.file and other.file and (self.file == other.file or self.session == other.session):
            return False
        ours, theirs = self.wording, other.wording
        if None in (self.thread, other.thread) or (ours.figures and theirs.figures):
            return True
        return 2 * len(ours.words & theirs.words) >= max(len(ours.words), len(theirs.words))


COLUMNS = ("id", "number", "audience", "key", "thread", "session", "kind", "author_human", "author_id", "observed_at")


def stated(entries: QuerySet[Entry]) -> dict[int, Stated]:
    more = ExpressionWrapper(Q(data__isnull=False) | Q(size__gt=OPENING), BooleanField())
    live = entries.filter(STATES_SOMETHING, status__in=LIVE).alias(size=Length("content"))
    rows = live.values_list(*COLUMNS, "claim", more, MD5("content"), Left("content", OPENING))
    return {row[1]: Stated(*row) for row in rows}


def among(entries: Sequence[Entry], new: Collection[UUID], replica: indexes.Replica) -> list[Pair]:
    """The links that the new ones among a search's results will get to the others. It reads nothing more."""
    known = [
        Stated(*attrgetter(*COLUMNS, "claim")(entry), True, entry.content, entry.content[:OPENING])  # type: ignore[call-arg]
        for entry in entries
        if entry.kind in STATING and (entry.author_id or entry.sources)
    ]
    numbers, floor = [each.number for each in known], embeddings.floor()
    vectors, announcing = replica.vectors(numbers), _announcing(replica, numbers)

    def cosine(one: int, other: int) -> float | None:
        if vectors is None or math.isnan(value := float(vectors[one] @ vectors[other])):
            return None
        return (value - floor) / (1 - floor)

    def others(place: int) -> list[tuple[Stated, float | None]]:
        return [(other, cosine(place, at)) for at, other in enumerate(known) if at != place]

    fresh = [(place, entry) for place, entry in enumerate(known) if entry.id in new]
    return [link for place, entry in fresh for link in links_of(entry, others(place), announcing)]


def _announcing(replica: indexes.Replica, numbers: Sequence[int]) -> Announcements:
    return Announcements(numbers, replica.vectors(numbers) if len(numbers) > 1 and not replica.embedder_fault else None)


def links_of(entry: Stated, nearest: Sequence[tuple[Stated, float | None]], announcing: Announcements) -> list[Pair]:
    """Its links to the nearest entries on its topic. One to a human's word is always kept."""

    def announces(older: Stated, later: Stated) -> bool:
        return older.age < later.age and announcing.announces(older.number, later.number)

    def is_aside(other: Stated) -> bool:
        return announces(other, entry) and announcing.is_aside(other.number, entry.number, other.wording, entry.wording)

    # A later announcement chooses by itself what it changes.
    others = [
        (other, cosine)
        for other, cosine in nearest
        if entry.may_follow(other) and not (other.number > entry.number and announces(entry, other))
    ]
    # Of entries that are equally near, those that were written next to it are taken, so versions form a chain.
    others.sort(key=lambda it: abs(it[0].number - entry.number))
    best = max((cosine or 0 for other, cosine in others if other.age < entry.age), default=0)
    nearby = [
        Nearby(
            other.wording,
            cosine,
            other.number < entry.number,
            announces(other, entry) and topics.is_changed(entry.wording, other.wording, cosine, best),
        )
        for other, cosine in others
    ]
    taken: Counter[bool] = Counter()
    links, alike, ours = [], 0, set(entry.audience)
    for place in topics.same_topic(entry.wording, nearby):
        other, near = others[place][0], nearby[place]
        first, second = sorted((entry, other), key=lambda each: each.number)
        link = Pair(first.id, second.id, likeness(first, second, near), topics.bearing(entry.wording, near))
        shared = audience.PUBLIC in entry.audience + other.audience or not ours.isdisjoint(other.audience)
        same_words = other.wording.words == entry.wording.words
        alike += same_words
        if link.likeness == Likeness.CONTESTING:
            links.append(link)
        elif taken[shared] < MOST_LINKS and not (same_words and alike > MOST_ALIKE):
            taken[shared] += 1
            links.append(link._replace(bearing=Bearing.ASIDE) if is_aside(other) else link)
    return links


def likeness(one: Stated, other: Stated, near: Nearby) -> Likeness:
    """Entries under two keys, or two jobs' results, are never one, even if their text is equal."""
    apart = one.key != other.key or (one.thread != other.thread and {one.kind, other.kind} != {Kind.FACT})
    if (one.text_hash, one.claim) == (other.text_hash, other.claim):
        return Likeness.DIFFERING if apart else Likeness.SAME
    older, later = sorted((one, other), key=attrgetter("age"))
    by_an_agent = later.author_id and not later.author_human and not later.file
    if by_an_agent and is_human_word(older) and topics.contests(older.wording, replace(near, wording=later.wording)):
        return Likeness.CONTESTING
    ours, theirs = (set(re.findall(r"\d+", each.text)) for each in (one, other))
    return Likeness.DIFFERING if apart or one.says_more or other.says_more or ours != theirs else Likeness.RELATED


class Linker:
    """Keeps what it has read of one hive, so that no entry is read twice in a round."""

    def __init__(self, hive_id: int, model: str | None) -> None:
        self.hive_id, self.model = hive_id, model
        self.entries = Entry.objects.filter(hive_id=hive_id)
        self.contested = False
        self.known: dict[int, Stated | None] = {}

    def link(self, numbers: Sequence[int]) -> bool:
        """Returns False if a shard did not answer. The entries then wait for a later round."""
        new = self._read(numbers)
        if (nearest := indexes.nearest(self.hive_id, {entry.number: entry.text for entry in new}, NEAREST)) is None:
            return False
        compared = self._read({*nearest, *(number for found in nearest.values() for number in found)})
        announcing = _announcing(indexes.current(self.hive_id), [entry.number for entry in compared])
        new.sort(key=attrgetter("number"))  # Where two entries see their link differently, the later one's view stands.
        links = [link for entry in new for link in links_of(entry, self._known(nearest[entry.number]), announcing)]
        self.contested |= any(link.likeness == Likeness.CONTESTING for link in links)
        pairs = {(link.first, link.second): link._asdict() for link in links}
        fast_sql.fetch(STORE, self.hive_id, to_json(list(pairs.values())).decode())
        ours = SearchRow.objects.filter(entry__in=self.entries.filter(number__in=numbers))
        with transaction.atomic():
            free = ours.select_for_update(skip_locked=True, of=["self"]).values("entry_id")
            SearchRow.objects.filter(entry_id__in=free).update(
                linked_with=self.model or BY_WORDS, changed=THIS_TRANSACTION
            )
        return True

    def _read(self, numbers: Collection[int]) -> list[Stated]:
        if unread := [number for number in numbers if number not in self.known]:
            self.known |= dict.fromkeys(unread) | stated(self.entries.filter(number__in=unread))
        return [entry for number in numbers if (entry := self.known[number])]

    def _known(self, nearest: dict[int, float | None]) -> list[tuple[Stated, float | None]]:
        return [(other, cosine) for number, cosine in nearest.items() if (other := self.known[number])]
