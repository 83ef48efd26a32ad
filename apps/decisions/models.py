from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q

from apps.decisions.rules.tally import Preset, Rule, Status
from apps.hives.models import Agent, Numbered
from apps.hives.vocabulary import Strategy, Word
from apps.memory.models import Entry
from hivecenter.text import clip

PENDING = ["open", "awaiting_sign_off"]


class Proposal(Numbered):
    PREFIX = "D"

    question = models.TextField()
    value = models.JSONField(null=True)
    type = models.TextField(null=True)
    cites = ArrayField(models.UUIDField(), default=list)
    proposer = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    proposer_name = models.TextField()
    created_at = models.DateTimeField()

    # The rule, frozen when it opens.
    options = ArrayField(models.TextField())
    strategy = models.TextField()
    preset = models.TextField(null=True)
    workers = models.IntegerField()
    term = models.BigIntegerField(null=True)
    sealed = models.BooleanField(default=False)
    sign_off = models.BooleanField(default=False)
    # For a council's vote: where the seats are split, the option that the queen chooses wins.
    casting_vote = models.BooleanField(default=False, db_default=False)
    # Null for a run's vote: its workers vote together as it opens, and only the queen can follow.
    deadline = models.DateTimeField(null=True)
    round_seconds = models.FloatField()
    # Why its result only advises; null if it binds.
    advisory_reason = models.TextField(null=True)

    status = models.TextField(default=Status.OPEN.value)
    round = models.IntegerField(default=0)
    round_ends_at = models.DateTimeField(null=True)
    changed_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)
    # Every worker has voted, and only a human in the queen's seat can still decide it.
    awaits_queen = models.BooleanField(default=False)
    winner = models.TextField(null=True)
    absent_at_close = ArrayField(models.TextField(), null=True)
    exhausted = models.BooleanField(default=False)
    closed_at = models.DateTimeField(null=True)
    # Who ratified, vetoed or cancelled it, and why.
    closed_by = models.TextField(null=True)
    reason = models.TextField(null=True)

    ratified = models.BooleanField(default=False)
    entry = models.OneToOneField(Entry, models.SET_NULL, null=True, related_name="+")
    # The disputed entry that it keeps or retracts.
    settles = models.ForeignKey(Entry, models.SET_NULL, null=True, related_name="+")
    supersedes = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    superseded_by = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = [
            *Numbered.Meta.constraints,
            models.UniqueConstraint("hive", "term", condition=Q(status__in=PENDING), name="one_open_proposal_per_term"),
        ]
        indexes = [
            models.Index("due_at", condition=Q(due_at__isnull=False), name="proposal_due"),
            models.Index("hive", "status", "number", name="proposal_by_status"),
            GinIndex(fields=["cites"]),
        ]

    @property
    def rule(self) -> Rule:
        return Rule(
            Strategy(self.strategy), self.workers, tuple(self.options), Preset(self.preset) if self.preset else None
        )

    @property
    def excerpt(self) -> str:
        return clip(self.question, 200)

    @property
    def secret(self) -> bool:
        """A cancelled proposal stays sealed. Otherwise its proposer could cancel it, look, and ask again."""
        return self.sealed and self.status in (Status.OPEN, Status.CANCELLED)

    def secret_from(self, reader: Agent) -> bool:
        return self.secret and not reader.human

    @property
    def needs_human(self) -> bool:
        return self.status == Status.AWAITING_SIGN_OFF or (self.status == Status.OPEN and self.awaits_queen)


class Seat(models.Model):
    proposal = models.ForeignKey(Proposal, models.CASCADE, related_name="seats", db_index=False)
    # Null for a queen's seat that no human has taken yet.
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="+")
    name = models.TextField(null=True)
    weight = models.IntegerField(default=1)
    queen = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint("proposal", "agent", name="one_seat_per_agent"),
            models.UniqueConstraint("proposal", condition=Q(queen=True), name="one_queen_per_proposal"),
        ]


class BallotStatus(Word):
    COUNTED = "counted"
    LATE = "late"
    VOID = "void"


class Vote(models.Model):
    proposal = models.ForeignKey(Proposal, models.CASCADE, related_name="votes")
    seat = models.ForeignKey(Seat, models.CASCADE, related_name="votes")
    choice = models.TextField()
    rationale = models.TextField(null=True)
    version = models.BigIntegerField(null=True)
    # The queen who cast it for a seat that has no token.
    relayed_by = models.TextField(null=True)
    standing = models.TextField()
    at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint("seat", "standing", condition=~Q(standing="void"), name="one_ballot_per_seat")
        ]
