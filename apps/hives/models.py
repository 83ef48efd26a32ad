import json
import uuid
from datetime import timedelta
from functools import cached_property, lru_cache
from typing import Self

from django.contrib.auth.models import AbstractUser
from django.contrib.postgres.fields import ArrayField
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Q
from django.db.models.functions import Upper
from django.utils import timezone

from apps.core import fast_sql
from apps.core.errors import Conflict, Forbidden
from apps.hives.agents.audience import Member
from apps.hives.agents.control_loop import Control
from apps.hives.policy import Policy, WritePolicy
from apps.hives.vocabulary import Kind, QueenType, Rank, Strategy, Topology


class Person(AbstractUser):
    """Someone who signs in. In each of their hives they act as an `Agent`."""

    @property
    def is_owner(self) -> bool:
        return self.is_superuser


@lru_cache(1024)
def _policy(departures: str) -> Policy:
    """Every request needs it, and building one takes a twentieth of a write."""
    return Policy.model_validate(json.loads(departures))


@lru_cache(1024)
def _write_policy(given: str, of_a_queen: bool) -> WritePolicy:
    return WritePolicy.model_validate(({"kinds": list(Kind)} if of_a_queen else {}) | json.loads(given))


class Hive(models.Model):
    slug = models.TextField(unique=True)
    name = models.TextField()
    topology = models.TextField(default=Topology.MESH.value)
    strategy = models.TextField(default=Strategy.WEIGHTED.value)
    queen_type = models.TextField(default=QueenType.STRATEGIC.value)
    max_agents = models.BigIntegerField(default=100)
    paused = models.BooleanField(default=False)
    archived_at = models.DateTimeField(null=True)
    # Archiving pauses a hive. One that was working until then resumes when it comes back.
    paused_by_archiving = models.BooleanField(default=False)
    policy_departures = models.JSONField(default=dict)
    control_state = models.JSONField(default=dict)
    # The last number handed out to events, entries and so on. It changes only under this row's lock.
    counters = models.JSONField(default=dict)
    # The SHA-256 of each value that looks like a credential, and that a human admin has said is none.
    dismissed_secrets = ArrayField(models.TextField(), default=list, db_default=[])
    created_at = models.DateTimeField(default=timezone.now)

    @cached_property
    def policy(self) -> Policy:
        return _policy(json.dumps(self.policy_departures))

    @property
    def lease(self) -> timedelta:
        return timedelta(seconds=self.policy.lease_seconds)

    @property
    def control(self) -> Control:
        return Control.model_validate(self.control_state)

    @property
    def topology_in_force(self) -> Topology:
        return self.control.resolved if self.topology == Topology.ADAPTIVE else Topology(self.topology)

    @property
    def last_seq(self) -> int:
        return self.counters.get("event", 0)

    @property
    def archived(self) -> bool:
        return self.archived_at is not None

    def require_in_use(self) -> None:
        if self.archived:
            raise Conflict(
                "hive_archived", f"The hive {self.slug} is archived, so it is read-only. An admin can unarchive it."
            )


class AgentQuerySet(models.QuerySet["Agent"]):
    def present(self) -> "AgentQuerySet":
        return self.filter(removed_at=None).order_by("id")

    def workers(self) -> "AgentQuerySet":
        return self.present().filter(rank=Rank.WORKER, temporary=False)


class Agent(models.Model):
    hive = models.ForeignKey(Hive, models.CASCADE, related_name="agents")
    name = models.TextField()
    rank = models.TextField(default=Rank.WORKER.value)
    role = models.TextField(null=True)
    group = models.TextField(null=True)
    persona = models.TextField(null=True)
    endpoint = models.ForeignKey("llm.Endpoint", models.PROTECT, null=True, related_name="agents")
    person = models.ForeignKey(Person, models.PROTECT, null=True, related_name="agents")
    # A model-backed agent that the server adds for one run, or while work is piling up. It has no vote in the hive.
    temporary = models.BooleanField(default=False)
    # For a seat with no token: the queen who made it, and who may relay its ballots.
    # A token, a model or another rank makes it an agent like any other, for good.
    spawned_by = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    write_policy_given = models.JSONField(default=dict)
    joined_at = models.DateTimeField(default=timezone.now)
    last_seen_at = models.DateTimeField(null=True)
    removed_at = models.DateTimeField(null=True)

    objects = AgentQuerySet.as_manager()
    # The token behind the call in progress, if it is the agent's own.
    token_digest: str | None = None

    class Meta:
        constraints = [
            models.UniqueConstraint("hive", Upper("name"), condition=Q(removed_at=None), name="one_agent_per_name"),
            models.UniqueConstraint("hive", "person", condition=Q(removed_at=None), name="one_agent_per_person"),
        ]

    @property
    def human(self) -> bool:
        return self.person_id is not None

    @property
    def is_worker(self) -> bool:
        return self.rank == Rank.WORKER and not self.temporary

    @property
    def is_queen(self) -> bool:
        return self.has(Rank.QUEEN)

    @property
    def member(self) -> Member:
        return Member(self.id, self.group, self.is_queen, self.human)

    @property
    def write_policy(self) -> WritePolicy:
        return _write_policy(json.dumps(self.write_policy_given), self.is_queen)

    @property
    def visible(self) -> Q:
        """The one filter for whatever has an `audience` column: this hive's rows that this agent may see."""
        member = self.member
        return Q(hive_id=self.hive_id) & (Q() if member.sees_all else Q(audience__overlap=sorted(member.scopes)))

    def has(self, rank: Rank) -> bool:
        return Rank(self.rank).covers(rank)

    def require(self, rank: Rank, action: str, *, human: bool = False) -> None:
        if human and not self.human:
            raise Forbidden(
                "humans_only", f"Only a human may {action}, and {self.name} is an agent. Use a personal token."
            )
        if not self.has(rank):
            raise Forbidden(
                "rank_too_low", f"It takes the rank {rank} to {action}, and {self.name} has the rank {self.rank}."
            )


class Token(models.Model):
    """An agent's token or a person's. Only its hash is kept."""

    digest = models.TextField(unique=True)
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="tokens")
    person = models.ForeignKey(Person, models.CASCADE, null=True, related_name="tokens")
    label = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(agent=None) ^ Q(person=None), name="token_has_one_holder")]


class LoginLink(models.Model):
    digest = models.TextField(unique=True)
    person = models.ForeignKey(Person, models.CASCADE)
    expires_at = models.DateTimeField()
    # Made to be sent to someone. A chat opens links to preview them, so only a click on its page uses it.
    handed_on = models.BooleanField(default=False)


class Event(models.Model):
    pk = models.CompositePrimaryKey("hive", "seq")
    hive = models.ForeignKey(Hive, models.CASCADE, related_name="events", db_index=False)
    seq = models.BigIntegerField()
    type = models.TextField()
    at = models.DateTimeField()
    actor = models.TextField()
    subject = models.TextField()
    data = models.JSONField(encoder=DjangoJSONEncoder)
    audience = ArrayField(models.TextField())

    class Meta:
        indexes = [
            models.Index(fields=["subject"]),
            models.Index("hive", "actor", "seq", name="event_by_actor"),
            models.Index("hive", "type", "seq", name="event_by_type"),
        ]


class Receipt(models.Model):
    """The first reply to a request with an Idempotency-Key."""

    caller = models.TextField()
    # The hive that the request went to. A receipt quotes the reply, so it goes when the hive does.
    hive = models.ForeignKey(Hive, models.CASCADE, null=True, related_name="+", db_index=False)
    key = models.TextField()
    request_digest = models.TextField()
    status = models.SmallIntegerField(null=True)
    body = models.TextField(null=True)
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint("caller", "key", name="one_receipt_per_key")]


class Undo(models.Model):
    """What an action changed, kept so that it can be put back."""

    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    actor = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    # The entry or item that the action was about. Only the latest action on it can be undone.
    subject = models.UUIDField(unique=True)
    # In order: the table and id of a row, and its status and changed columns before and after.
    updates = models.JSONField()
    created_at = models.DateTimeField()


class Spending(models.Model):
    """What a hive's model calls used on one day (UTC)."""

    hive = models.ForeignKey(Hive, models.CASCADE, db_index=False)
    day = models.DateField()
    calls = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    priced_usd = models.DecimalField(max_digits=20, decimal_places=8, default=0)
    unpriced_calls = models.BigIntegerField(default=0)
    # Why the latest call failed; null once one succeeds.
    failure = models.TextField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint("hive", "day", name="one_ledger_row_per_day")]


class Charge(models.Model):
    """One report of usage. A day's charges add up to its `Spending`, except for what release 0.1.0 booked."""

    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    at = models.DateTimeField()
    # Null for the server's own calls.
    agent = models.TextField(null=True)
    # Null if an outside agent did not say.
    model = models.TextField(null=True)
    calls = models.BigIntegerField()
    tokens = models.BigIntegerField()
    # Null when it is unknown.
    cost_usd = models.DecimalField(max_digits=20, decimal_places=8, null=True)

    class Meta:
        indexes = [models.Index("hive", "at", name="charge_by_time")]


class Numbered(models.Model):
    """Something in a hive with an opaque id for programs and a short label, such as M-231, for people."""

    PREFIX: str

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    number = models.BigIntegerField()

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint("hive", "number", name="%(class)s_number")]

    @property
    def label(self) -> str:
        return f"{self.PREFIX}-{self.number}"

    @classmethod
    def called(cls, reference: str | uuid.UUID) -> Q:
        """Matches by id or by label, and matches nothing if the reference is neither."""
        key = cls._key(reference)
        return Q(key) if key else Q(id__in=[])

    @classmethod
    def in_hive(cls, hive_id: int, reference: str | uuid.UUID) -> Self | None:
        """The whole row, by id or by label."""
        key = cls._key(reference)
        found = fast_sql.select(cls, f"WHERE hive_id = %s AND {key[0]} = %s", hive_id, key[1]) if key else []
        return found[0] if found else None

    @classmethod
    def _key(cls, reference: str | uuid.UUID) -> tuple[str, int | uuid.UUID] | None:
        prefix, _, number = str(reference).strip().upper().partition("-")
        if prefix == cls.PREFIX and number.isdecimal() and len(number) < 18:
            return "number", int(number)
        try:
            return "id", uuid.UUID(str(reference).strip())
        except ValueError:
            return None


class Secret(Numbered):
    """A credential that was found outside an entry. The row goes once a human erases or dismisses it."""

    PREFIX = "K"

    kind = models.TextField()
    credential = models.TextField()
    digest = models.TextField()
    # Where it was first found, and the words around it there.
    place = models.TextField()
    excerpt = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        constraints = [
            *Numbered.Meta.constraints,
            models.UniqueConstraint("hive", "digest", name="one_secret_per_value"),
        ]
