from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from apps.hives.fields import Amount, Content, Count, Input, Label, Line, Name, Output, Positive, Prose, Several
from apps.hives.paging import PageQuery
from apps.hives.vocabulary import Word
from apps.llm.calls import Usage
from apps.runs.flows.index import Flow
from apps.runs.gate import Finding, Outcome, Rule
from apps.runs.models import RunStatus, StepStatus
from apps.runs.outputs import Diff, StepKind, Subtask, Subtasks


class ReviewMode(Word):
    GATE = "gate"
    CRITIC = "critic"


class DimensionIn(Input):
    name: Label
    focus: Prose | None = Field(None, description="Goes into the reviewer's prompt word for word.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


def _distinct(dimensions: list[DimensionIn]) -> list[DimensionIn]:
    if len({dimension.name for dimension in dimensions}) < len(dimensions):
        raise ValueError("names a dimension twice")
    return dimensions


class Budget(Input):
    model_calls: Positive = 100
    tokens: Positive = 1_000_000
    usd: Annotated[Amount, Field(gt=0)] = 5
    minutes: Annotated[Amount, Field(gt=0)] = 60


class Options(Input):
    model: Label | None = Field(None, description="Fills missing seats with agents backed by this model.")
    dimensions: Annotated[list[DimensionIn], Field(min_length=1, max_length=12), AfterValidator(_distinct)] | None = (
        None
    )
    triage: bool = True
    review: ReviewMode = ReviewMode.GATE
    approve_plan: bool = False
    max_parallel: int = Field(8, ge=1, le=100)


class Settings(Options):
    trigger_paths: dict[str, list[str]]


class RunIn(Options):
    flow: Flow
    objective: Content
    agents: Several[Name] | None = Field(None, description="All the hive's workers by default.")
    diff: Diff | None = None
    text: Content | None = Field(
        None, description="What `review` judges if there is no diff. By default the objective."
    )
    budget: Budget = Budget()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.diff is not None and not self.diff.strip():
            raise ValueError("the diff is empty, so there is nothing to review")
        if self.flow == Flow.REVIEW and (self.approve_plan or self.review == ReviewMode.CRITIC):
            raise ValueError("approve_plan and the critic belong to the queen flow")
        return self


class RunQuery(PageQuery):
    status: RunStatus | None = None


class Resumption(Input):
    budget: Budget | None = Field(None, description="Caps to change. Only a human may.")


class Approval(Input):
    subtasks: Subtasks | None = Field(None, description="Replaces the plan.")


class NoteIn(Input):
    text: Content
    to: Several[Name] | None = None


class Waiver(Input):
    reason: Content
    block: Line | None = Field(None, description="Such as B-3. By default every block of the verdict.")


class UsageIn(Input):
    """What was used since this attempt's last report."""

    calls: Count = 1
    input_tokens: Count = 0
    output_tokens: Count = 0
    cost_usd: Amount | None = Field(None, description="Unknown if left out.")


class Report(Input):
    attempt: Count
    usage: UsageIn | None = None

    @property
    def used(self) -> Usage | None:
        if (usage := self.usage) is None:
            return None
        cost = None if usage.cost_usd is None else Decimal(str(usage.cost_usd))
        return Usage(usage.calls, usage.input_tokens, usage.output_tokens, cost)


class Heartbeat(Report):
    progress: (
        Annotated[Prose, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)] | None
    ) = None


class Completion(Report):
    output: Any


class Failure(Report):
    error: Content


class Attempt(Output):
    attempt: int
    agent: str | None = Field(description="Null if nobody came for it.")
    started_at: datetime
    ended_at: datetime | None = None
    cause: str | None = Field(None, description="Why it failed, if it did.")


class NoteOut(Output):
    id: str
    run: UUID
    text: str
    author: str
    to: list[str]
    status: str = Field(description="`queued`, then `delivered`.")
    delivered_to: list[str]
    created_at: datetime


class StepOut(Output):
    id: UUID
    run: UUID
    key: str
    kind: StepKind
    role: str
    title: str
    status: StepStatus
    agent: str | None
    attempt: int
    lineage: list[Attempt]
    lease_until: datetime | None
    progress: str | None
    cause: str | None


class StepDetail(StepOut):
    prompt: str | None
    input: dict[str, Any] | None
    output: dict[str, Any] | None
    output_schema: dict[str, Any]
    changes_files: bool


class Pulse(StepOut):
    notes: list[NoteOut] = Field(description="Notes that this attempt has not been given yet.")
    paused: bool


class BlockOut(Output):
    label: str
    run: str
    rule: Rule
    text: str
    findings: list[str]
    waived_by: str | None
    waiver: str | None


class VerdictOut(Output):
    run: UUID = Field(validation_alias="run_id")
    outcome: Outcome
    winner: str | None = None
    summary: str
    reasons: list[str] = Field(description="What blocks it.")
    blocks: list[BlockOut]
    waivers: list[str]
    notes: list[str]
    absent: list[str]
    dimensions: list[str]
    diff_sha256: str | None
    created_at: datetime


class UsageOut(Output):
    calls: int
    input_tokens: int
    output_tokens: int
    tokens: int
    cost_usd: float | None = Field(description="Null when a price is unknown.")
    running_seconds: float


class RunBrief(Output):
    id: UUID
    label: str
    flow: Flow
    objective: str
    status: RunStatus
    needs_human: bool
    spent_budget: str | None
    starter: str
    follows: UUID | None
    steps: list[StepOut]
    usage: UsageOut
    budget: Budget
    verdict: VerdictOut | None
    created_at: datetime
    finished_at: datetime | None


class RunOut(RunBrief):
    plan: list[Subtask] | None
    findings: list[Finding]
    critique: str | None
    notes: list[NoteOut]
    earlier_verdicts: list[VerdictOut]
    merged_text: str | None
    diff: str | None
    wall_seconds: float | None = Field(description="From the first step's start to the last one's end.")
