from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, WithJsonSchema, model_validator

from apps.core.fields import Amount, Content, Count, Input, Json, Line, Output, Prose, Several, at_most
from apps.core.paging import PageQuery
from apps.decisions.schemas import ProposalOut
from apps.hives.schemas import Priced
from apps.hives.vocabulary import QueenType
from apps.llm.usage import Usage
from apps.runs.flows import decision
from apps.runs.flows.script import FixRound
from apps.runs.flows.snapshot import Dimension
from apps.runs.models import RunStatus, StepStatus
from apps.runs.options import AttachmentOut, Budget, FlowName
from apps.runs.repositories.schemas import DeliveryOut, Merged, Reverted
from apps.runs.review.gate import Check, Criterion, Finding, Outcome, Rule
from apps.runs.steps.kinds import KINDS
from apps.runs.steps.outputs import Diff, Evidence, Subtask, Subtasks
from hivecenter.durations import WEEK


def _kind(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"must be one of: {', '.join(KINDS)}")
    return str(name)


KindName = Annotated[str, AfterValidator(_kind), WithJsonSchema({"type": "string", "enum": list(map(str, KINDS))})]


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
        return Usage.of(usage.calls, usage.input_tokens, usage.output_tokens, cost, model=usage.model)


class Heartbeat(Report):
    progress: (
        Annotated[Prose, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)] | None
    ) = None
    last_note: Count | None = Field(None, description="The id of the last note received, so a lost reply loses none.")


class Completion(Report):
    verbatim = ("output",)  # It is masked when it is read by the schema of its step.

    output: Any


class Failure(Report):
    error: Content


class Release(Report):
    reason: Content
    rest_seconds: Annotated[Amount, Field(le=WEEK)] = Field(0, description="How long the agent takes no step.")


class WorkSoFar(Input):
    diff: Diff | None = None
    notes: Json = None


def _diff_and_notes(output: Any) -> dict[str, Any]:
    if not isinstance(output, dict):
        return {"notes": output}
    return {"diff": output.get("diff"), "notes": {key: part for key, part in output.items() if key != "diff"} or None}


class Asking(Input):
    question: Content = Field(description="What the human must decide, or why the task cannot be done.")
    options: Annotated[Several[Content], BeforeValidator(at_most(20, "options"))] | None = None
    output: Annotated[WorkSoFar, BeforeValidator(_diff_and_notes), WithJsonSchema({"type": "object"})] | None = Field(
        None, description="The work so far, which need not fit the step's schema."
    )


class QuestionReport(Asking, Report):
    pass


class StepAnswer(Input):
    content: Content


class StepQuestionOut(Output):
    id: UUID
    label: str
    step: UUID = Field(validation_alias=AliasChoices("step_id", "step"))
    asker: str = Field(validation_alias=AliasChoices("asker_name", "asker"))
    text: str
    options: list[str]
    created_at: datetime
    open: bool = Field(False, description="Its step waits for the answer.")
    answer: str | None
    answered_by: str | None
    answered_at: datetime | None


class Attempt(Output):
    attempt: int
    agent: str | None = Field(description="Null if nobody came for it.")
    score: float | None = Field(None, description="The agent's fitness for the step when it took it, from 0 to 1.")
    started_at: datetime
    ended_at: datetime | None = None
    cause: str | None = Field(None, description="Why it failed, if it did.")
    released: bool = Field(False, description="It was handed back, and does not count as an attempt.")
    question: str | None = Field(None, description="The label of the question with which it ended.")
    model: str | None = None


class NoteOut(Output):
    id: str
    run: UUID
    text: str
    author: str
    to: list[str]
    status: str = Field(description="`queued`, then `delivered`.")
    delivered_to: list[str]
    in_words: str = Field(description="Who got it, and who may still get it.")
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
    asked: list[StepQuestionOut] = Field([], description="Its questions to the human.")
    work_so_far: dict[str, Any] | None = Field(None, description="The `diff` and `notes` that came with them.")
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


class DissentOut(Output):
    agent: str
    choice: str
    rationale: str | None
    weight: int = 1
    in_words: str = Field("", description="How the ballot stands to the winner.")


class VerdictOut(Output):
    run: UUID = Field(validation_alias="run_id")
    outcome: Outcome
    winner: str | None
    summary: str
    dissent: list[DissentOut] = Field(
        description="The ballots against the winner, and that of a devil's advocate who holds its objection."
    )
    reasons: list[str] = Field(description="What blocks it.")
    blocks: list[BlockOut]
    waivers: list[str]
    notes: list[str]
    absent: list[str]
    dimensions: list[str]
    checks: str | None = Field(None, description="Which checks ran and how they ended, or that none ran.")
    diff_sha256: str | None
    created_at: datetime

    @model_validator(mode="after")
    def _word_dissent(self) -> Self:
        for voice in self.dissent:
            voice.in_words = decision.stand(voice.choice, self.winner)
        return self


class UsageOut(Priced):
    calls: int
    input_tokens: int
    output_tokens: int
    tokens: int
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
    held: str | None = Field(None, description="Why no step starts now: the run or its hive is paused.")
    queued: bool = Field(False, description="It is running, and every open step waits for a free agent.")
    repository: str | None = None
    base: str | None = Field(None, description="The branch that the change is meant for.")
    base_commit: str | None = None
    branch: str | None = Field(None, description="Where a worker has put the change.")
    delivery: DeliveryOut | None = Field(None, description="Whether its change is merged, and why not.")
    merged: Merged | None = None
    reverted: Reverted | None = Field(None, description="Set once its merge is undone. `merged` is then null.")
    steps: list[StepOut]
    usage: UsageOut
    budget: Budget
    verdict: VerdictOut | None
    created_at: datetime
    finished_at: datetime | None

    @property
    def summing_up(self) -> str:
        """For a council whose vote has closed, until its verdict."""
        working = (step.agent for step in self.steps if step.kind == "synthesize" and step.status == StepStatus.RUNNING)
        if agent := next(working, None):
            return f"{agent} is summing it up."
        if self.held:
            return f"{self.held} The vote stands, and the verdict follows once it is resumed."
        return (
            "The summing-up waits for an answer from you."
            if self.needs_human
            else "The summing-up waits for a free agent."
        )

    @property
    def waits_on_plan(self) -> bool:
        asks = any(step.status == StepStatus.WAITING for step in self.steps)
        return self.status == RunStatus.WAITING and not (self.awaited or asks)


class Speech(Output):
    """One step of a seat. What is sealed has no `said`, except for humans and the seat itself."""

    step: UUID
    status: StepStatus
    said: dict[str, Any] | None
    cause: str | None
    at: datetime | None


class CouncilSeat(Output):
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


class ScoreOut(Priced):
    agent: str
    score: float = Field(description="For a step in its own role, from 0 to 1.")
    done: int
    failed: int
    credits: int = 0
    faults: int = 0
    tokens: int


class RunOut(RunBrief):
    queen_type: QueenType
    open: bool = False
    follow_up: bool = Field(False, description="It asks the council that it `follows` a new question.")
    attachments: list[AttachmentOut] = []
    brief: str | None = Field(
        None, description="A council's, in Markdown, once the seats have voted. Null while sealed."
    )
    questions: list[QuestionOut] = []
    asked: list[StepQuestionOut] = Field([], description="Its steps' questions to the human.")
    options: list[str] | None = Field(description="Null until an open question's answers have been framed.")
    rule: str | None = Field(description="The rule of its votes, in words.")
    seats: list[CouncilSeat]
    proposal: UUID | None = Field(description="That of its latest vote.")
    votes: list[ProposalOut]
    synthesis: str | None
    plan: list[Subtask] | None
    findings: list[Finding]
    done_when: list[str] = []
    criteria: list[Criterion] = Field([], description="What the reviewers of its latest change said of `done_when`.")
    dimensions: list[Dimension] = Field([], description="What its reviewers were told to look at.")
    checks: list[Check] = []
    evidence: Evidence = Evidence.model_validate({})
    checked_by: str | None = None
    rounds: list[FixRound] = []
    commit_message: str | None = None
    merge_error: str | None = Field(None, description="Why the last merge that was asked for did not happen.")
    warnings: list[str] = []
    critique: str | None
    notes: list[NoteOut]
    earlier_verdicts: list[VerdictOut]
    merged_text: str | None
    diff: str | None
    diff_erased: bool = Field(False, description="A text was erased from `diff`, so it cannot be merged.")
    wall_seconds: float | None = Field(description="From the first step's start to the last one's end.")
