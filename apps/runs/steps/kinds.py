"""The kinds of step: what each is given and returns, its events, and who may take it.

A kind's prompt is `prompts/steps/NAME.txt`. A flow may `declare` a kind of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, SkipJsonSchema

from apps.core.fields import Input
from apps.decisions.rules.tally import ABSTAIN
from apps.hives.vocabulary import Word
from apps.runs.events import (
    PlanReady,
    ReviewCritiqued,
    ReviewReported,
    ReviewVerified,
    StepDone,
    StepEvent,
    StepStarted,
    SynthesisStarted,
    WorkerDone,
    WorkerStarted,
)
from apps.runs.steps import outputs, speeches
from apps.runs.steps.outputs import StepKind

Records = list[dict[str, Any]]


class StepInput(BaseModel):
    """What a step is given. Its stored input holds the fields that its flow set, and no others."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    objective: str
    diff: str | None = None
    text: str | None = None
    # In place of `diff` and `text`: the key of the step that holds them.
    material_of: str | None = None


class GoalInput(StepInput):
    """For those who plan, make or review the result."""

    done_when: list[str] = []


class PlanInput(GoalInput):
    queen_type: str
    design: str | None = None


class DesignInput(GoalInput):
    rejected_design: str | None = None
    objections: Records = []


class WorkInput(GoalInput):
    task: str
    dependencies: Records
    # Its task is the whole objective.
    alone: bool = False
    progress_wanted: bool = False
    design: str | None = None
    # A fix round has these.
    problems: list[str] = []
    findings: Records = []
    failed_checks: Records = []


class IntegrationInput(StepInput):
    diffs: Records


class CheckInput(StepInput):
    round: int
    proof: str | None = None
    # The earlier base that the diff applies to. The step then only moves the change to the run's base.
    written_on: str | None = None


class ReviewInput(GoalInput):
    dimension: str
    focus: str
    # It is the only review of this change.
    alone: bool = False
    # It also judges whether the change does what the objective asks, and nothing else.
    judges_objective: bool = False
    # Such as "2 of 3", if the diff is too large to be read at once.
    part: str | None = None
    files_not_shown: list[str] = []
    earlier_findings: Records = []
    # What its pull request has asked for since.
    requested_changes: list[str] = []
    test_evidence: str | None = None
    passed_checks: list[str] = []


class VerificationInput(StepInput):
    finding: dict[str, Any]
    other_findings: Records
    passed_checks: list[str] = []


class SeatInput(StepInput):
    persona: str | None = None
    method: str | None = None
    devils_advocate: bool = False
    protocol: str | None = None
    options: list[str] = []
    positions: Records = []
    rebuttals: Records = []
    round: int | None = None
    # Every seat gave the same answer, and this one is to argue against it.
    unanimous: bool = False


class FrameInput(StepInput):
    answers: Records


class BallotInput(SeatInput):
    """Besides the question, it has whatever that vote is about."""

    model_config = ConfigDict(extra="allow")

    question: str


class SynthesisInput(StepInput):
    """It has whatever its flow has produced."""

    model_config = ConfigDict(extra="allow")


class MergeInput(StepInput):
    base: str | None
    base_commit: str | None
    branch: str | None
    pull_request: bool
    message: str
    body: str
    diff_sha256: str | None = None
    unattended: bool = False
    # A revert has no `diff`, so that no program takes it for a merge. It undoes this commit, which brought `change`.
    reverts: str | None = None
    change: str | None = None
    # The pull request to add to, and the commit of its branch that the diff accounts for.
    url: str | None = None
    onto: str | None = None


class Taker(Word):
    ANYONE = "anyone"
    # It has a hand in the result, and so may not judge it.
    MAKER = "maker"
    JUDGE = "judge"
    # A program whose claim lists the kind in `abilities`, and never a model.
    MACHINE = "machine"


@dataclass(frozen=True)
class StepType:
    name: str
    input: type[StepInput]
    output: type[Input]
    taker: Taker = Taker.ANYONE
    # Its absence blocks a change.
    essential: bool = False
    # Its progress is hidden, because that would give away what it says.
    sealed: bool = False
    # In a run that was sent back, it is told what the first one did. A judge starts afresh.
    told_of_previous: bool = False
    started: type[StepEvent] = StepStarted
    done: type[StepEvent] = StepDone
    # The field of the output that the `done` event repeats.
    news: str | None = None


KINDS: dict[str, StepType] = {}


def declare(*kinds: StepType) -> None:
    KINDS.update((kind.name, kind) for kind in kinds)


_MAKING: dict[str, Any] = {
    "taker": Taker.MAKER,
    "essential": True,
    "started": WorkerStarted,
    "done": WorkerDone,
}
declare(
    StepType(StepKind.TRIAGE, StepInput, outputs.Triage, told_of_previous=True, news="simple"),
    StepType(
        StepKind.PLAN,
        PlanInput,
        outputs.Plan,
        essential=True,
        told_of_previous=True,
        done=PlanReady,
        news="subtasks",
    ),
    StepType(StepKind.DESIGN, DesignInput, outputs.Work, essential=True, told_of_previous=True),
    StepType(StepKind.WORK, WorkInput, outputs.Work, told_of_previous=True, **_MAKING),
    StepType(StepKind.INTEGRATE, IntegrationInput, outputs.Integration, **_MAKING),
    StepType(StepKind.CHECK, CheckInput, outputs.CheckReport, Taker.MACHINE, essential=True),
    StepType(StepKind.REVIEW, ReviewInput, outputs.Review, Taker.JUDGE, essential=True, done=ReviewReported),
    StepType(
        StepKind.VERIFY,
        VerificationInput,
        outputs.Verification,
        Taker.JUDGE,
        done=ReviewVerified,
        news="verdict",
    ),
    StepType(StepKind.CRITIQUE, StepInput, outputs.Critique, Taker.JUDGE, done=ReviewCritiqued),
    StepType(StepKind.ANSWER, SeatInput, speeches.Answer, sealed=True, told_of_previous=True),
    StepType(StepKind.FRAME, FrameInput, speeches.Frame),
    StepType(StepKind.POSITION, SeatInput, speeches.Position, sealed=True, told_of_previous=True),
    StepType(StepKind.REBUTTAL, SeatInput, speeches.Rebuttal),
    StepType(StepKind.BALLOT, BallotInput, speeches.Ballot, sealed=True),
    StepType(StepKind.SYNTHESIZE, SynthesisInput, outputs.Synthesis, started=SynthesisStarted),
    StepType(StepKind.MERGE, MergeInput, outputs.MergeReport, Taker.MACHINE),
)


# By a field of an output: the field of the input without which there is nothing to say in it.
ANSWERS = {"criteria": "done_when", "earlier": "earlier_findings", "conflicts_with": "other_findings"}


def output_for(kind: str, given: Mapping[str, Any]) -> type[Input]:
    unasked = tuple(name for name, question in ANSWERS.items() if not given.get(question))
    return output_type(kind, tuple(given.get("options", ())), unasked)


@lru_cache(maxsize=256)
def output_type(kind: str, options: tuple[str, ...] = (), unasked: tuple[str, ...] = ()) -> type[Input]:
    """With the options written into the schema, where a model that is held to it cannot miss them.

    The schema does not show the fields that are `unasked`, though they are still accepted.
    """
    base = KINDS[kind].output
    choosing: dict[str, Any] = {
        "choice": (speeches.Choice, Field(json_schema_extra={"enum": [*options, ABSTAIN]})),
        "stance": (speeches.Stance, Field(json_schema_extra={"enum": list(options)})),
    }
    fields = {name: field for name, field in choosing.items() if options and name in base.model_fields}
    for name in base.model_fields.keys() & set(unasked):
        fields[name] = Annotated[base.model_fields[name].annotation, SkipJsonSchema()], None
    return create_model(base.__name__, __base__=base, __doc__=base.__doc__, **fields) if fields else base


class Terse(GenerateJsonSchema):
    """Agents read these schemas, and learn nothing from a field's title or from a default of null."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return {name: value for name, value in super().default_schema(schema).items() if value is not None}


@lru_cache(maxsize=256)
def schema(output: type[Input]) -> dict[str, Any]:
    return output.model_json_schema(schema_generator=Terse)


class StepKey(str):
    """`NAME@ROUND#PART:SUBJECT`, such as `plan`, `work:2`, `review@1#3:security` or `rebuttal:1:ada`.

    All but the name may be left out. A key is a string, because it is stored and shown as one.
    """

    __slots__ = ()

    @classmethod
    def of(cls, name: str, *subject: str | int, round: int = 0, part: int = 0) -> Self:
        head = name + (f"@{round}" if round else "") + (f"#{part}" if part else "")
        return cls(":".join([head, *map(str, subject)]))

    def for_seat(self, agent: str) -> Self:
        return type(self)(f"{self}:{agent}")

    @property
    def name(self) -> str:
        return self._head[0]

    @property
    def round(self) -> int:
        """The fix round whose change it makes or judges; 0 for the first version."""
        return int(self.subject if self.name == "fix" else self._head[2] or 0)

    @property
    def subject(self) -> str:
        """What tells it from others of its name: a number, a finding, a dimension or a seat."""
        return self.partition(":")[2]

    @property
    def _head(self) -> tuple[str, str, str]:
        return self.partition(":")[0].partition("#")[0].partition("@")
