from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from apps.decisions.rules.tally import Preset
from apps.decisions.schemas import Options as OptionList
from apps.decisions.schemas import ProposalOut
from apps.hives.database.paging import PageQuery
from apps.hives.fields import Amount, Content, Count, Input, Label, Line, Name, Output, Positive, Prose, Several
from apps.hives.vocabulary import QueenType, Strategy, Word
from apps.llm.calls import Usage
from apps.runs.flows.index import FLOWS, Flow
from apps.runs.flows.script import Group, NamedBallot
from apps.runs.models import RunStatus, StepStatus
from apps.runs.review.gate import Finding, Outcome, Rule
from apps.runs.steps.outputs import Diff, StepKind, Subtask, Subtasks
from apps.runs.team.personas import RunSeat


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
    vote_severity: bool = False
    options: OptionList | None = Field(None, description="What a council or a decision chooses from.")
    strategy: Strategy | None = Field(None, description="The hive's by default; `weighted` for an implementation.")
    preset: Preset | None = None
    sign_off: bool = False
    rounds: int = Field(1, ge=0, le=5, description="Of rebuttals.")
    seats: int | None = Field(None, ge=1, le=100, description="The fewest seats to have. `model` fills the rest.")
    devils_advocate: Name | None = None


class Settings(Options):
    """The options, and what the run takes from its hive when it starts."""

    trigger_paths: dict[str, list[str]]
    queen_type: QueenType = QueenType.STRATEGIC
    protocol: str | None = None
    groups: list[Group] = []
    seating: list[RunSeat] = []
    # Nobody was named, so the seats were frozen from all the hive's workers.
    seats_by_default: bool = False
    advisory_reason: str | None = None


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
        shape = FLOWS[self.flow]
        # Ignoring one of these would leave the caller relying on a safeguard or a choice that is not there.
        misplaced = {
            "approve_plan": self.approve_plan and not shape.plans,
            "review": self.review == ReviewMode.CRITIC and self.flow != Flow.QUEEN,
            "vote_severity": self.vote_severity and not shape.dimensions,
            "sign_off": self.sign_off and not shape.fewest_seats,
            "options": self.options and shape.dimensions,
            "seats": self.seats and shape.dimensions,
            "dimensions": self.dimensions and not shape.dimensions,
            "strategy": self.strategy and not shape.fewest_seats,
            "preset": self.preset and not shape.fewest_seats,
            "devils_advocate": self.devils_advocate and self.flow != Flow.COUNCIL,
        }
        if names := [name for name, wrong in misplaced.items() if wrong]:
            raise ValueError(f"{', '.join(names)} does not apply to the flow {self.flow}; leave it out")
        return self


class RunQuery(PageQuery):
    status: RunStatus | None = None


class Resumption(Input):
    budget: Budget | None = Field(None, description="Caps to change. Only a human may.")


class Approval(Input):
    subtasks: Subtasks | None = Field(None, description="Replaces the plan.")


class ModeIn(Input):
    mode: QueenType
    reason: Content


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
    last_note: Count | None = Field(None, description="The id of the last note received, so a lost reply loses none.")


class Completion(Report):
    output: Any


class Failure(Report):
    error: Content


class Attempt(Output):
    attempt: int
    agent: str | None = Field(description="Null if nobody came for it.")
    score: float | None = Field(None, description="The agent's fitness for the step when it took it, from 0 to 1.")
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
    seat: str | None = Field(description="The one agent that may take it.")
    agent: str | None
    score: float | None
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
    last_note: str = Field(description="The id of the last note that it was given; 0 for none.")


class HeartbeatReply(StepOut):
    notes: list[NoteOut] = Field(description="Notes that this attempt has not been given yet.")
    paused: bool
    progress_wanted: bool = Field(description="A tactical queen asks for `progress` in every heartbeat.")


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
    winner: str | None
    summary: str
    dissent: list[NamedBallot]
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
    awaited: UUID | None = Field(description="The proposal on which it waits for a human.")
    mode: QueenType | None
    starter: str
    follows: UUID | None
    steps: list[StepOut]
    usage: UsageOut
    budget: Budget
    verdict: VerdictOut | None
    created_at: datetime
    finished_at: datetime | None


class Speech(Output):
    """One step of a seat. What is sealed has no `said`, except for humans and the seat itself."""

    step: UUID
    status: StepStatus
    said: dict[str, Any] | None
    cause: str | None
    at: datetime | None


class SeatOut(Output):
    agent: str
    persona: str | None
    method: str | None
    devils_advocate: bool
    position: Speech | None
    rebuttals: list[Speech]
    ballot: Speech | None


class ScoreOut(Output):
    agent: str
    score: float = Field(description="For a step in its own role, from 0 to 1.")
    done: int
    failed: int
    tokens: int
    cost_usd: float | None


class RunOut(RunBrief):
    queen_type: QueenType
    options: list[str] | None
    rule: str | None = Field(description="The rule of its votes, in words.")
    seats: list[SeatOut]
    proposal: UUID | None = Field(description="That of its latest vote.")
    votes: list[ProposalOut]
    synthesis: str | None
    plan: list[Subtask] | None
    findings: list[Finding]
    critique: str | None
    notes: list[NoteOut]
    earlier_verdicts: list[VerdictOut]
    merged_text: str | None
    diff: str | None
    wall_seconds: float | None = Field(description="From the first step's start to the last one's end.")
