from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from apps.decisions.rules.tally import Preset
from apps.decisions.schemas import Options as OptionList
from apps.decisions.schemas import ProposalOut
from apps.hives.database.paging import PageQuery
from apps.hives.fields import (
    Amount,
    Content,
    Count,
    Input,
    Label,
    Line,
    Name,
    Output,
    Positive,
    Prose,
    Several,
    at_most,
    storable,
)
from apps.hives.vocabulary import QueenType, Strategy, Word, fold
from apps.llm.calls import Usage
from apps.runs.flows.index import FLOWS
from apps.runs.flows.result import FixRound
from apps.runs.flows.snapshot import Dimension, Group, NamedBallot
from apps.runs.models import RunStatus, StepStatus
from apps.runs.repositories.schemas import Merged, Repository
from apps.runs.review.checks import Check
from apps.runs.review.gate import Finding, Outcome, Rule
from apps.runs.steps.kinds import KINDS
from apps.runs.steps.outputs import Diff, Subtask, Subtasks
from apps.runs.steps.reports import Checks, Commit
from apps.runs.team.personas import RunSeat
from hivecenter.limits import MAX_DIFF_BYTES

# Giving one of these to a flow that ignores it misleads nobody about a safeguard, so it only earns a warning.
HARMLESS = ("rounds", "triage", "fix_rounds")
MAX_ATTACHMENTS, MAX_ATTACHED_BYTES = 20, MAX_DIFF_BYTES


def _flow(name: str) -> str:
    if found := next((flow for flow in FLOWS if fold(flow) == fold(name)), None):
        return found
    raise ValueError(f"must be one of: {', '.join(FLOWS)}")


def _kind(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"must be one of: {', '.join(KINDS)}")
    return str(name)


FlowName = Annotated[str, AfterValidator(_flow), WithJsonSchema({"type": "string", "enum": list(FLOWS)})]
KindName = Annotated[str, AfterValidator(_kind), WithJsonSchema({"type": "string", "enum": list(map(str, KINDS))})]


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


class AttachmentIn(Input):
    name: Line
    text: Annotated[str, BeforeValidator(storable)]

    @property
    def size(self) -> int:
        return len(self.text.encode())


class AttachmentOut(Output):
    name: str
    bytes: int


def _within_limit(files: list[AttachmentIn]) -> list[AttachmentIn]:
    at_most(MAX_ATTACHED_BYTES, "bytes in all")(range(sum(file.size for file in files)))
    return files


Attachments = Annotated[
    list[AttachmentIn], BeforeValidator(at_most(MAX_ATTACHMENTS, "files")), AfterValidator(_within_limit)
]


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
    open: bool = Field(False, description="A council's question has no options yet, and the seats' answers give them.")
    models: Annotated[list[Label], Field(min_length=1, max_length=100)] | None = Field(
        None, description="Each gets a seat of its own, and they take turns to fill the rest."
    )
    strategy: Strategy | None = Field(None, description="The hive's by default; `weighted` for an implementation.")
    preset: Preset | None = None
    sign_off: bool = False
    rounds: int = Field(1, ge=0, le=5, description="Of rebuttals.")
    seats: int | None = Field(None, ge=1, le=100, description="The fewest seats to have. `model` fills the rest.")
    devils_advocate: Name | None = None
    fix_rounds: Annotated[Count, Field(le=5)] | None = Field(
        None, description="How often what blocks the change goes back to a writer. 2 if it has checks, otherwise 0."
    )
    checks: Checks | None = Field(None, description="For a `review`: the checks that you have run on the diff.")
    wait_for_agents: bool = Field(False, description="A step that nobody comes for waits, instead of failing.")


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
    violations_block: bool = False
    part_chars: int | None = None
    # It takes a check step if a worker that runs checks turns up before its review begins; and one has.
    awaits_checker: bool = False
    checked: bool = False
    # It carries on the change of a run that was sent back, which these agents wrote.
    earlier_authors: list[str] | None = None
    # Lines for its commit message and its pull request, such as `Closes #12`.
    references: list[str] = []
    warnings: list[str] = []
    attachments: list[AttachmentOut] = []
    # It asks the council that it follows a new question.
    follow_up: bool = False


class RunIn(Options):
    flow: FlowName
    objective: Content
    agents: Several[Name] | None = Field(None, description="All the hive's workers by default.")
    diff: Diff | None = None
    text: Content | None = Field(
        None, description="What `review` judges if there is no diff. By default the objective."
    )
    attachments: Attachments | None = Field(None, description="Text files for its agents: up to 20, and 2 MiB in all.")
    budget: Budget = Budget()
    repository: Repository | None = Field(None, description="By default the only one that the workers serve.")
    base: Line | None = Field(None, description="For a `review`: the branch that the diff is meant for.")
    base_commit: Commit | None = Field(None, description="For a `review`: the commit that the diff applies to.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.diff is not None and not self.diff.strip():
            raise ValueError("the diff is empty, so there is nothing to review")
        if self.open and self.options:
            raise ValueError("an open question has no options yet; leave out `options` or `open`")
        # Ignoring one of these would leave the caller relying on a safeguard or a choice that is not there.
        misplaced = {
            name: getattr(self, name) != type(self).model_fields[name].default
            for name in self._ignored
            if name not in HARMLESS
        }
        if names := [name for name, wrong in misplaced.items() if wrong]:
            raise ValueError(f"{', '.join(names)} does not apply to the flow {self.flow}; leave it out")
        return self

    @property
    def _ignored(self) -> list[str]:
        given = (name for name in (*Options.model_fields, "base", "base_commit") if name in self.model_fields_set)
        return [name for name in given if getattr(self, name) is not None and not FLOWS[self.flow].takes(name)]

    @property
    def warnings(self) -> list[str]:
        return [f"{name} does not apply to the flow {self.flow}, and was ignored." for name in self._ignored]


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
    to: Several[Line] | None = None


class Waiver(Input):
    reason: Content
    block: Line | None = Field(None, description="Such as B-3. By default every block of the verdict.")


class UsageIn(Input):
    """What was used since this attempt's last report."""

    calls: Count = 1
    input_tokens: Count = 0
    output_tokens: Count = 0
    cost_usd: Amount | None = Field(None, description="Unknown if left out.")
    model: Line | None = None


class Report(Input):
    attempt: Count
    usage: UsageIn | None = None

    @property
    def used(self) -> Usage | None:
        if (usage := self.usage) is None:
            return None
        cost = None if usage.cost_usd is None else Decimal(str(usage.cost_usd))
        return Usage(usage.calls, usage.input_tokens, usage.output_tokens, cost, model=usage.model)


class Heartbeat(Report):
    progress: (
        Annotated[Prose, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)] | None
    ) = None
    last_note: Count | None = Field(None, description="The id of the last note received, so a lost reply loses none.")


class Completion(Report):
    output: Any


class Failure(Report):
    error: Content


class Release(Report):
    reason: Content
    rest_seconds: Annotated[Amount, Field(le=7 * 86_400)] = Field(0, description="How long the agent takes no step.")


class Attempt(Output):
    attempt: int
    agent: str | None = Field(description="Null if nobody came for it.")
    score: float | None = Field(None, description="The agent's fitness for the step when it took it, from 0 to 1.")
    started_at: datetime
    ended_at: datetime | None = None
    cause: str | None = Field(None, description="Why it failed, if it did.")
    released: bool = Field(False, description="It was handed back, and does not count as an attempt.")
    model: str | None = None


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
    kind: KindName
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
    cut: list[str] = Field([], description="What was cut short in its prompt, to fit its model's window.")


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
    checks: str | None = Field(None, description="Which checks ran and how they ended, or that none ran.")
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
    flow: FlowName
    objective: str
    status: RunStatus
    needs_human: bool
    spent_budget: str | None
    awaited: UUID | None = Field(description="The proposal on which it waits for a human.")
    mode: QueenType | None
    starter: str
    follows: UUID | None
    queued: bool = Field(False, description="It is running, and every open step waits for a free agent.")
    repository: str | None = None
    base: str | None = Field(None, description="The branch that the change is meant for.")
    base_commit: str | None = None
    branch: str | None = Field(None, description="Where a worker has put the change.")
    merged: Merged | None = None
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
    model: str | None = None
    answer: Speech | None = Field(None, description="To an open question. Once framed, `said.stance` is its option.")
    position: Speech | None = Field(description="For an open question, only the case against an answer that all gave.")
    rebuttals: list[Speech]
    ballot: Speech | None
    replaced_ballots: list[Speech] = Field([], description="Those that it changed after the queen's questions.")


class QuestionOut(Output):
    number: int
    text: str
    by: str
    to: list[str]
    at: datetime
    answers: dict[str, Speech] = Field(description="By seat. `said.rationale` is the answer.")


class ScoreOut(Output):
    agent: str
    score: float = Field(description="For a step in its own role, from 0 to 1.")
    done: int
    failed: int
    credits: int = 0
    faults: int = 0
    tokens: int
    cost_usd: float | None


class RunOut(RunBrief):
    queen_type: QueenType
    open: bool = False
    follow_up: bool = Field(False, description="It asks the council that it `follows` a new question.")
    attachments: list[AttachmentOut] = []
    brief: str | None = Field(
        None, description="A council's, in Markdown, once the seats have voted. Null while sealed."
    )
    questions: list[QuestionOut] = []
    options: list[str] | None = Field(description="Null until an open question's answers have been framed.")
    rule: str | None = Field(description="The rule of its votes, in words.")
    seats: list[SeatOut]
    proposal: UUID | None = Field(description="That of its latest vote.")
    votes: list[ProposalOut]
    synthesis: str | None
    plan: list[Subtask] | None
    findings: list[Finding]
    dimensions: list[Dimension] = Field([], description="What its reviewers were told to look at.")
    checks: list[Check] = []
    checked_by: str | None = None
    rounds: list[FixRound] = []
    commit_message: str | None = None
    merge_error: str | None = Field(None, description="Why the last merge that was asked for did not happen.")
    warnings: list[str] = []
    attachments: list[AttachmentOut] = []
    # It asks the council that it follows a new question.
    follow_up: bool = False
    critique: str | None
    notes: list[NoteOut]
    earlier_verdicts: list[VerdictOut]
    merged_text: str | None
    diff: str | None
    wall_seconds: float | None = Field(description="From the first step's start to the last one's end.")
