from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Func, Q
from django.db.models.functions import Upper
from django.utils import timezone

from apps.core import fast_sql
from apps.hives.models import Agent, Hive, Numbered
from apps.hives.vocabulary import HUMANS, Kind, Word
from hivecenter import credentials
from hivecenter.text import clip

# The `session` of an entry from a file of notes starts so. A correction inherits the key and the tags, but not that.
LEARNING = "learn-"


class EntryStatus(Word):
    ACTIVE = "active"
    UNCONFIRMED = "unconfirmed"
    DISPUTED = "disputed"
    SUPERSEDED = "superseded"
    EXPIRED = "expired"
    CONSOLIDATED = "consolidated"
    RETRACTED = "retracted"


class Pin(Word):
    AUTOMATIC = "automatic"
    AGENT = "agent"
    HUMAN = "human"


LIVE = ["active", "unconfirmed", "disputed"]
# A lapsed entry keeps its key until a later write takes it, so that an older observation cannot slip in behind it.
HOLDS_KEY = ["active", "disputed", "expired", "consolidated"]
MAY_GO_STALE = Q(summarisable=True, pin=None, status__in=["active", "expired"])
CORRECTION = "a human's correction"
# Tasks, signals, metrics and questions state nothing that lasts.
STATING = [Kind.FACT, Kind.DECISION, Kind.RESULT, Kind.SYSTEM, Kind.CONTEXT, Kind.ERROR]


def is_human_word(entry: Any) -> bool:
    """A human stated it herself. What was learned from a file under her name does not count."""
    return bool(entry.author_human and entry.kind in STATING and not (entry.session or "").startswith(LEARNING))


class Entry(Numbered):
    PREFIX = "M"

    kind = models.TextField()
    key = models.TextField(null=True)
    content = models.TextField()
    data = models.JSONField(null=True)
    tags = ArrayField(models.TextField(), default=list)
    thread = models.TextField(null=True)
    confidence = models.FloatField(default=1)
    cites = ArrayField(models.UUIDField(), default=list)

    # Null for what the server writes.
    author = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="+", db_index=False)
    author_name = models.TextField()
    author_human = models.BooleanField(default=False)
    session = models.TextField(default="")
    # Its place among its author's entries of that session, which makes a quota two index look-ups.
    ordinal = models.BigIntegerField(default=0)

    to = ArrayField(models.TextField(), default=list)
    audience = ArrayField(models.TextField())
    # Other groups may find it with a federated recall.
    federated = models.BooleanField(default=False)

    status = models.TextField(default=EntryStatus.ACTIVE.value)
    # False while it waits for confirmations, even if it is disputed meanwhile.
    trusted = models.BooleanField(default=True)
    ratified = models.BooleanField(default=False)
    # Who disputed or retracted it, and why.
    objector = models.TextField(null=True)
    objection = models.TextField(null=True)
    # Everyone who disputes it, as {by, reason}. They stay until a human settles the dispute, whatever its status.
    objections = models.JSONField(default=list)
    confirmed_by = ArrayField(models.BigIntegerField(), default=list)
    cited_by = ArrayField(models.BigIntegerField(), default=list)
    superseded_by = models.UUIDField(null=True)
    # The entries that its writer named as outdated.
    supersedes = ArrayField(models.UUIDField(), default=list)
    # `correction`: a human wrote it to replace a wrong entry. `overruled`: a human replaced this one.
    correction = models.BooleanField(default=False)
    overruled = models.BooleanField(default=False)
    answered_by = models.UUIDField(null=True)

    observed_at = models.DateTimeField()
    created_at = models.DateTimeField()
    renewed_at = models.DateTimeField()
    ttl_seconds = models.FloatField(null=True)
    expires_at = models.DateTimeField(null=True)
    # A decision cites it, so it is never purged.
    kept = models.BooleanField(default=False)

    pin = models.TextField(null=True)
    pinned_by = models.TextField(null=True)
    pinned_at = models.DateTimeField(null=True)
    # The pin that a retraction took away, and that a restore gives back.
    former_pin = models.TextField(null=True)

    # The kind of credential that it seems to hold, and whether a human has said that it is none.
    secret = models.TextField(null=True)
    secret_dismissed = models.BooleanField(default=False)

    summarisable = models.BooleanField(default=False)
    consolidated_into = models.UUIDField(null=True)
    sources = ArrayField(models.UUIDField(), default=list)

    # Hashes of what makes a write a repeat, and of what makes it the same claim as a retracted one.
    fingerprint = models.UUIDField()
    claim = models.UUIDField()

    class Meta:
        constraints = [
            *Numbered.Meta.constraints,
            models.UniqueConstraint(
                "hive",
                "key",
                "audience",
                condition=Q(key__isnull=False, trusted=True, status__in=HOLDS_KEY),
                name="one_entry_per_key",
            ),
            models.CheckConstraint(condition=Q(pin=None) | Q(expires_at=None), name="pins_never_decay"),
        ]
        indexes = [
            models.Index("hive", "kind", "number", name="entry_by_kind"),
            # It holds all that a count of the live entries needs.
            models.Index(
                "hive",
                "number",
                condition=Q(status__in=LIVE),
                include=["expires_at", "trusted", "author", "audience"],
                name="entry_live",
            ),
            models.Index("hive", "number", condition=~Q(to=[]), name="entry_addressed"),
            models.Index("hive", "number", condition=Q(author_human=True), name="entry_by_humans"),
            models.Index("hive", "number", condition=Q(author=None), name="entry_by_the_server"),
            models.Index("hive", "number", condition=Q(session__startswith=LEARNING), name="entry_learned"),
            models.Index("hive", Upper("author_name"), "number", name="entry_by_author_name"),
            GinIndex(fields=["tags"], fastupdate=False, name="entry_by_tag"),
            models.Index("fingerprint", name="entry_by_fingerprint"),
            models.Index("author", "session", "ordinal", name="entry_by_author"),
            models.Index("hive", "key", "status", condition=Q(key__isnull=False), name="entry_by_key"),
            models.Index("hive", "thread", "number", condition=Q(thread__isnull=False), name="entry_by_thread"),
            models.Index("claim", condition=Q(status="retracted"), name="entry_retracted"),
            models.Index("claim", condition=Q(overruled=True), name="entry_overruled"),
            models.Index("hive", "number", condition=Q(secret__isnull=False), name="entry_with_secret"),
            models.Index("hive", "status", "number", condition=~Q(status="active"), name="entry_by_status"),
            models.Index("hive", "pinned_at", condition=Q(pin__isnull=False), name="entry_pinned"),
            models.Index("expires_at", condition=Q(expires_at__isnull=False, status__in=LIVE), name="entry_decaying"),
            models.Index("cites", condition=Q(kind="signal", author=None, status="active"), name="entry_signals"),
            models.Index("hive", "renewed_at", condition=MAY_GO_STALE, name="entry_may_go_stale"),
        ]

    @property
    def pinned(self) -> bool:
        return self.pin is not None

    @cached_property
    def warnings(self) -> list[str]:
        """What the call in progress has to say about it. They are not stored."""
        return []

    @property
    def protection(self) -> str | None:
        """Why only a queen may supersede or retract it."""
        if self.ratified:
            return "a ratified decision"
        if self.pin == Pin.HUMAN:
            return "pinned by a human"
        return CORRECTION if self.correction and self.is_live(timezone.now()) else None

    @property
    def protected(self) -> bool:
        return self.protection is not None

    @property
    def learned(self) -> bool:
        return (self.session or "").startswith(LEARNING)

    @property
    def human_word(self) -> bool:
        return is_human_word(self)

    @property
    def asks_humans(self) -> bool:
        return self.kind == Kind.QUESTION and HUMANS in self.to

    @property
    def excerpt(self) -> str:
        """The text is masked before it is cut, since half a credential is no longer recognised."""
        return clip(credentials.mask(clip(self.content, 2400)), 200)

    def status_at(self, now: datetime) -> EntryStatus:
        """An entry is expired from the moment its time is up, whether or not beat has marked it."""
        lapsed = self.status in LIVE and self.expires_at is not None and self.expires_at <= now
        return EntryStatus.EXPIRED if lapsed else EntryStatus(self.status)

    def is_live(self, now: datetime) -> bool:
        return self.status_at(now) in LIVE

    def observed_after(self, other: "Entry") -> bool:
        """Unless it was repeated, an entry was observed before the next was written, even if the clock went back."""
        written_first = self.number < other.number and self.observed_at <= self.created_at
        return (min(self.observed_at, other.created_at) if written_first else self.observed_at) > other.observed_at

    def restart_clock(self, now: datetime) -> None:
        self.renewed_at = now
        self.expires_at = None if self.pinned or self.ttl_seconds is None else now + timedelta(seconds=self.ttl_seconds)

    def unpin(self, now: datetime) -> None:
        if self.pinned:
            self.pin = self.pinned_by = self.pinned_at = None
            self.restart_clock(now)

    def end_dispute(self) -> None:
        self.objector, self.objection, self.objections = None, None, []

    def save_if_stored(self, *fields: str) -> None:
        """The new entries of a batch are inserted together at its end."""
        if not self._state.adding:
            fast_sql.save(self, *fields)


THIS_TRANSACTION = Func(template="pg_current_xact_id()::text::bigint", output_field=models.BigIntegerField())


class SearchRow(models.Model):
    """When an entry last changed for the search indexes, and whether it is filed on its shard, embedded and linked.

    The write makes this row, so it never waits for a shard.
    """

    entry = models.OneToOneField(Entry, models.CASCADE, primary_key=True, related_name="search")
    hive_id = models.BigIntegerField()
    number = models.BigIntegerField()
    # The transaction that last changed what an index holds of the entry. A trigger on the entry keeps it.
    changed = models.BigIntegerField(db_default=THIS_TRANSACTION)
    # A trigger on the entry's status keeps this, and has the row filed again. Shards hold only what is live.
    live = models.BooleanField()
    filed = models.BooleanField(default=False)
    embedded_with = models.TextField(default="")
    # The version of the indexing rules that made the row. A background task indexes older rows again.
    edition = models.SmallIntegerField(db_default=0)
    # The embedding model, or "words", by which it was compared with other entries. It is empty until then.
    linked_with = models.TextField(db_default="")

    class Meta:
        indexes = [
            models.Index("hive_id", "number", condition=Q(filed=False), name="search_unfiled"),
            models.Index("embedded_with", condition=Q(filed=True, live=True), name="search_by_model"),
            models.Index("hive_id", "changed", name="search_by_change"),
            models.Index("edition", name="search_by_edition"),
            models.Index("linked_with", "hive_id", "number", condition=Q(live=True), name="search_by_linking"),
        ]


class Relation(Word):
    SAME = "same"
    CONFLICT = "conflict"
    COMPATIBLE = "compatible"


# A pair that the model has failed on so often is not put to it again.
MAX_JUDGINGS = 3


class Link(models.Model):
    """Two entries that are about one topic. Which is the later can change, since a repeat is a new observation."""

    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    # The one with the lower number, and the other.
    first = models.ForeignKey(Entry, models.CASCADE, related_name="+", db_index=False)
    second = models.ForeignKey(Entry, models.CASCADE, related_name="+")
    # Whether the two may count as one: a `Likeness`.
    likeness = models.TextField()
    # What the later does to the earlier: a `Bearing`.
    bearing = models.TextField(default="close", db_default="close")

    # What the hive's model, or after it a human, has said of the two.
    relation = models.TextField(null=True)
    reason = models.TextField(null=True)
    judged_at = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    # The proposal that is deciding their conflict.
    vote = models.UUIDField(null=True)
    # The transaction that last changed it, which a trigger keeps for the search indexes. They do not see a deletion,
    # so a link goes only with one of its entries, or in the transaction that links the same two anew.
    changed = models.BigIntegerField(default=0, db_default=0)

    class Meta:
        constraints = [models.UniqueConstraint("first", "second", name="one_link_per_pair")]
        indexes = [
            models.Index("hive", "id", condition=Q(relation=None, attempts__lt=MAX_JUDGINGS), name="link_unjudged"),
            models.Index("hive", "id", condition=Q(relation="conflict"), name="link_in_conflict"),
            models.Index("hive", "changed", name="link_by_change"),
        ]

    @property
    def by_age(self) -> tuple[Entry, Entry]:
        return (self.second, self.first) if self.first.observed_after(self.second) else (self.first, self.second)


class NoteOrigin(models.Model):
    """A repository from which notes were learned. It keeps its name, so another with that name cannot retire them."""

    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    name = models.TextField()
    # `hivecenter/notes.py` recognises its clones by these.
    marks = ArrayField(models.TextField(), default=list)

    class Meta:
        constraints = [models.UniqueConstraint("hive", "name", name="one_origin_per_name")]


class ShardFault(models.Model):
    """Why a shard did not answer. The row goes away once it does."""

    table = models.TextField(primary_key=True)
    cause = models.TextField()
    at = models.DateTimeField()


class Telling(models.Model):
    """A record that an agent was given an entry."""

    entry = models.ForeignKey(Entry, models.CASCADE, related_name="tellings", db_index=False)
    # An agent is deleted only with its hive, and so with the entry. A constraint would be checked on each recall.
    agent = models.ForeignKey(Agent, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    via = models.TextField()
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint("entry", "agent", name="one_telling_per_agent")]


class Progress(Word):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    UNDONE = "undone"


UNFINISHED = ["queued", "running"]


class Consolidation(Numbered):
    PREFIX = "S"

    status = models.TextField(default=Progress.QUEUED.value)
    trigger = models.TextField()
    requested_by = models.TextField()
    dry_run = models.BooleanField(default=False)
    model = models.TextField(null=True)
    summaries = ArrayField(models.UUIDField(), default=list)
    # What a dry run would write: content, tags, sources and audience of each summary.
    preview = models.JSONField(default=list)
    detail = models.TextField(null=True)
    # The fencing token: a worker whose lease lapsed finds it raised, and stops.
    attempt = models.IntegerField(default=0)
    lease_until = models.DateTimeField(null=True)
    created_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = Numbered.Meta.constraints
        indexes = [models.Index("hive", condition=Q(status__in=UNFINISHED), name="consolidation_unfinished")]

    @cached_property
    def warnings(self) -> list[str]:
        """What the call in progress has to say about it. They are not stored."""
        return []

    @property
    def method(self) -> str:
        return "model" if self.model else "extractive"
