import builtins
import uuid
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from apps.core.fields import Input
from apps.decisions.models import Proposal
from apps.hives.models import Agent, Hive, Numbered
from apps.hives.vocabulary import Word
from apps.runs.steps import kinds
from hivecenter.text import clip


class RunStatus(Word):
    RUNNING = "running"
    PAUSED = "paused"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class StepStatus(Word):
    PENDING = "pending"
    RUNNING = "running"
    # It has asked the human a question.
    WAITING = "waiting"
    DONE = "done"
    ABSENT = "absent"
    CANCELLED = "cancelled"


ACTIVE = ["running", "paused", "waiting"]
OPEN = ["pending", "running", "waiting"]


class Run(Numbered):
    PREFIX = "R"

    flow = models.TextField()
    objective = models.TextField()
    diff = models.TextField(null=True)
    text = models.TextField(null=True)
    # A `Settings`, frozen at the start.
    settings = models.JSONField()
    starter = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    starter_name = models.TextField()
    # Null for all the hive's workers.
    named_agents = ArrayField(models.BigIntegerField(), null=True)
    temporary_agents = ArrayField(models.BigIntegerField(), default=list)
    # The run that was sent back or followed up to make this one, and what came of that one.
    follows = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    previous = models.JSONField(null=True)
    # Each `Question` that the queen put to its seats.
    questions = models.JSONField(default=list)
    approved_plan = models.JSONField(null=True)
    # Each `ModeChange` that was asked for, and the mode in force.
    mode_changes = models.JSONField(default=list)
    mode = models.TextField(null=True)

    repository = models.TextField(null=True)
    # The branch that the change is meant for, and the commit of it that the change builds on.
    base = models.TextField(null=True)
    base_commit = models.TextField(null=True)
    branch = models.TextField(null=True)
    # Each `MergeRequest`, and the `Merged` that the last one led to.
    merge_requests = models.JSONField(default=list)
    merged = models.JSONField(null=True)
    # The `Reverted` that undid the merge, which is then no longer in `merged`.
    reverted = models.JSONField(null=True)
    # Why nobody wants its change any more.
    set_aside = models.TextField(null=True)
    # A `DeliveryState` and why it holds. Only `delivery.refresh` writes them.
    delivery = models.TextField(null=True)
    delivery_reason = models.TextField(null=True)
    # A `RunResult`, once it has ended.
    result = models.JSONField(null=True)
    # A text was erased from its diff, which is therefore no longer the change that was written.
    diff_erased = models.BooleanField(default=False, db_default=False)

    status = models.TextField(default=RunStatus.RUNNING.value)
    # The vote that only a human can finish. A waiting run with none waits on a step's question or on its plan.
    awaited = models.ForeignKey(Proposal, models.SET_NULL, null=True, related_name="+")
    # Which cap paused it; null if someone paused it by hand.
    spent_budget = models.TextField(null=True)
    budget = models.JSONField()
    calls = models.BigIntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    priced_usd = models.DecimalField(max_digits=20, decimal_places=8, default=0)
    unpriced_calls = models.BigIntegerField(default=0)
    running_seconds = models.FloatField(default=0)
    # By endpoint id: why it is not called again in this run, and until when it asked to be left alone.
    refusing = models.JSONField(default=dict)
    cooling = models.JSONField(default=dict)

    # Its verdict is blocked, and no human has dealt with it.
    blocked = models.BooleanField(default=False)
    created_at = models.DateTimeField()
    swept_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = Numbered.Meta.constraints
        indexes = [
            models.Index("hive", condition=Q(status__in=ACTIVE), name="run_active"),
            models.Index("hive", condition=Q(blocked=True), name="run_blocked"),
            models.Index("hive", "delivery", condition=Q(delivery__isnull=False), name="run_delivery"),
        ]

    @property
    def excerpt(self) -> str:
        return clip(self.objective, 200)

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def needs_human(self) -> bool:
        return self.blocked or self.status == RunStatus.WAITING or self.spent_budget is not None

    def why_held(self, *, hive_paused: bool) -> str | None:
        """Why none of its steps starts now, if a pause is the cause."""
        if self.status == RunStatus.PAUSED:
            both = " So is the hive." * hive_paused
            return f"{self.label} is paused{' for its budget' * bool(self.spent_budget)}.{both}"
        return "The hive is paused." if hive_paused and self.active else None

    def why_no_progress(self, words: str) -> str:
        """Adds to these words why a step that waits for an agent was last handed back, if one was."""
        causes = self.steps.filter(status=StepStatus.PENDING).exclude(cause=None).values_list("cause", flat=True)
        return f"{words} {causes.first() or ''}".rstrip()

    @classmethod
    def with_earlier(cls, run_id: uuid.UUID) -> list[uuid.UUID]:
        """This id, and those of the runs that it follows."""
        runs = [run_id]
        while (earlier := cls.objects.values_list("follows", flat=True).get(id=runs[-1])) and earlier not in runs:
            runs.append(earlier)
        return runs


class Step(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    key = models.TextField()
    position = models.IntegerField()
    kind = models.TextField()
    role = models.TextField()
    title = models.TextField()
    input = models.JSONField()
    # For a verification: the key of the review that reported the finding.
    verifies = models.TextField(null=True)
    # The name of the one agent that may take it.
    seat = models.TextField(null=True)

    status = models.TextField(default=StepStatus.PENDING.value)
    # The fencing token: each claim raises it, and a report with an older one is refused.
    attempt = models.IntegerField(default=0)
    # Every `Attempt` so far.
    lineage = models.JSONField(default=list)
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="+")
    agent_name = models.TextField(null=True)
    claim_key = models.TextField(null=True)
    ready_at = models.DateTimeField()
    # Null while a model-backed agent holds it and no worker process has picked it up.
    lease_until = models.DateTimeField(null=True)
    extended = models.BooleanField(default=False)
    # Up to its quoted material, which `prompts.as_sent` adds from the input. Without `material_room` it is whole.
    prompt = models.TextField(null=True)
    # How many bytes of material the prompt had room for, and the names of what was cut to fit.
    material_room = models.BigIntegerField(null=True)
    cut = ArrayField(models.TextField(), default=list)
    last_note = models.BigIntegerField(default=0)
    progress = models.TextField(null=True)
    output = models.JSONField(null=True)
    cause = models.TextField(null=True)

    # The inputs of the run's other steps that are loaded already.
    inputs_by_key: Mapping[str, dict[str, Any]] = {}

    class Meta:
        constraints = [models.UniqueConstraint("run", "key", name="one_step_per_key")]
        indexes = [models.Index("status", condition=Q(status__in=OPEN), name="step_open")]

    @cached_property
    def whole_input(self) -> dict[str, Any]:
        """With what is stored elsewhere, so that no long text is stored once for each step."""
        given = dict(self.input)
        if key := given.pop("material_of", None):
            source = Step.objects.only("input", "run").get(run_id=self.run_id, key=key).whole_input
            given |= {name: source[name] for name in ("diff", "text")}
        if shared := given.pop("shared_with", None):
            key = shared["step"]
            source = self.inputs_by_key.get(key) or Step.objects.only("input").get(run_id=self.run_id, key=key).input
            given |= {name: source[name] for name in shared["fields"]}
        if names := given.pop("from_run", None):
            given |= Run.objects.values(*{"diff", "text"}.intersection(names)).get(id=self.run_id)
        if given.pop("attached", False):
            given["attachments"] = list(Attachment.of(self.run_id).values("name", "text"))
        return given

    @property
    def type(self) -> kinds.StepType:
        return kinds.KINDS[self.kind]

    @property
    def counted_attempts(self) -> list[dict[str, Any]]:
        """All but those that were handed back."""
        return [attempt for attempt in self.lineage if not attempt.get("released")]

    @property
    def has_asked(self) -> bool:
        return any(attempt.get("question") for attempt in self.lineage)

    @property
    def output_type(self) -> builtins.type[Input]:
        return kinds.output_for(self.kind, self.input)


class StepQuestion(Numbered):
    """What a step asked the human, with its work so far. It is open while its step is waiting."""

    PREFIX = "Q"

    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    step = models.ForeignKey(Step, models.CASCADE, related_name="+")
    asker_name = models.TextField()
    text = models.TextField()
    options = ArrayField(models.TextField())
    diff = models.TextField(null=True)
    notes = models.JSONField(null=True)
    created_at = models.DateTimeField()
    answer = models.TextField(null=True)
    answered_by = models.TextField(null=True)
    answered_at = models.DateTimeField(null=True)


class Attachment(models.Model):
    """A file that a run was given. A linked run reads those of the run that it follows."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="attachments")
    name = models.TextField()
    text = models.TextField()

    @classmethod
    def of(cls, run_id: uuid.UUID) -> "models.QuerySet[Attachment]":
        return cls.objects.filter(run__in=Run.with_earlier(run_id)).order_by("id")


class RunVote(models.Model):
    """One vote of a run, and the proposal that tallies it."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="divisions", db_index=False)
    key = models.TextField()
    proposal = models.OneToOneField(Proposal, models.CASCADE, related_name="division")

    class Meta:
        constraints = [models.UniqueConstraint("run", "key", name="one_division_per_key")]


class Record(models.Model):
    """How an agent's attempts have gone, over all runs."""

    agent = models.OneToOneField(Agent, models.CASCADE, primary_key=True, related_name="record")
    done = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    failed_in_a_row = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    priced_usd = models.DecimalField(max_digits=20, decimal_places=8, default=0)
    unpriced_calls = models.BigIntegerField(default=0)
    # The end of its claim that is waiting for a step.
    waits_until = models.DateTimeField(null=True)
    # Its last claim: when it came, and what it listed.
    claimed_at = models.DateTimeField(null=True)
    abilities = ArrayField(models.TextField(), default=list)
    repositories = ArrayField(models.TextField(), default=list)
    # It handed a step back, and takes none until then.
    rests_until = models.DateTimeField(null=True)
    rest_reason = models.TextField(null=True)
    # Evidence for and against its work, from checks and findings.
    credits = models.BigIntegerField(default=0)
    faults = models.BigIntegerField(default=0)


class Note(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="notes")
    text = models.TextField()
    author = models.TextField()
    author_human = models.BooleanField()
    to = ArrayField(models.TextField(), default=list)
    created_at = models.DateTimeField()


class Delivery(models.Model):
    note = models.ForeignKey(Note, models.CASCADE, related_name="deliveries", db_index=False)
    agent = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint("note", "agent", name="one_delivery_per_agent")]


class Block(Numbered):
    """One reason why a run is blocked, and its waiver if a human gave one."""

    PREFIX = "B"

    run = models.ForeignKey(Run, models.CASCADE, related_name="blocks")
    rule = models.TextField()
    text = models.TextField()
    findings = ArrayField(models.TextField())
    # Set for a block by a finding or a check, which holds for that diff in every run until it is waived.
    diff_sha256 = models.TextField(null=True, db_index=True)
    waived_by = models.TextField(null=True)
    waiver = models.TextField(null=True)


class Verdict(models.Model):
    """Never changed. A waiver adds another."""

    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="verdicts")
    outcome = models.TextField()
    winner = models.TextField(null=True)
    summary = models.TextField()
    # Each `NamedBallot` against the winner, word for word.
    dissent = models.JSONField(default=list)
    # Each `BlockOut` as it stood then.
    blocks = models.JSONField()
    notes = ArrayField(models.TextField())
    absent = ArrayField(models.TextField())
    dimensions = ArrayField(models.TextField())
    # Which checks ran on the change and how they ended, in one sentence. Null where there was nothing to check.
    checks = models.TextField(null=True)
    diff_sha256 = models.TextField(null=True, db_index=True)
    created_at = models.DateTimeField()

    @property
    def reasons(self) -> list[str]:
        return [block["text"] for block in self.blocks if not block["waived_by"]]

    @property
    def waivers(self) -> list[str]:
        return [
            f"{block['waived_by']} waived {block['label']}: {block['waiver']}"
            for block in self.blocks
            if block["waived_by"]
        ]


class BaseCheck(models.Model):
    """How a repository's checks last ended on its base, with no change applied."""

    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    repository = models.TextField()
    base = models.TextField()
    commit = models.TextField()
    # Each `Check` that failed twice. They stay here until a later report clears them.
    failed = models.JSONField(default=list)
    # A worker is running the checks. After this time it is taken to have died.
    checking_until = models.DateTimeField(null=True)
    # When the checks began to fail, or to pass.
    since = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint("hive", "repository", name="one_base_check_per_repository")]


class LogEntry(models.Model):
    """One thing that a step's agent said, ran or edited. Only humans may read it."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    step = models.ForeignKey(Step, models.CASCADE, related_name="log", db_index=False)
    # It counts the step's entries over all attempts, with those that were left out.
    position = models.BigIntegerField()
    # The size of the log up to and including this entry, with what has been deleted from its middle.
    total_size = models.BigIntegerField()
    attempt = models.IntegerField()
    # The sender counts each attempt's entries, so that a batch that is sent again is recognised.
    serial = models.IntegerField()
    at = models.DateTimeField()
    kind = models.TextField()
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint("step", "position", name="one_log_entry_per_position")]
