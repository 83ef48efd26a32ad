"""What a run is started with, and the settings that it keeps."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from apps.core.fields import (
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
from apps.core.messages import Message, Term, mention
from apps.decisions.rules.tally import Preset
from apps.decisions.schemas import OptionList
from apps.hives.vocabulary import QueenType, Strategy, Word, fold
from apps.runs.flows.registry import FLOWS
from apps.runs.flows.snapshot import Group, Size
from apps.runs.repositories.schemas import Repository
from apps.runs.steps.outputs import BaseSecrets, Checks, Commit, Diff, Evidence
from apps.runs.team.personas import RunSeat
from hivecenter.limits import MAX_DIFF_BYTES

# Giving one of these to a flow that ignores it misleads nobody about a safeguard, so it only earns a warning.
HARMLESS = ("rounds", "triage", "fix_rounds")
MAX_SENTENCES = 20
MAX_ATTACHMENTS, MAX_ATTACHED_BYTES = 20, MAX_DIFF_BYTES


def _flow(name: str) -> str:
    if found := next((flow for flow in FLOWS if fold(flow) == fold(name)), None):
        return found
    raise ValueError(f"must be one of: {', '.join(FLOWS)}")


FlowName = Annotated[str, AfterValidator(_flow), WithJsonSchema({"type": "string", "enum": list(FLOWS)})]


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


def _sentences(value: Any) -> Any:
    """A form sends one text with a sentence on each line, and nothing if it is blank."""
    if value is None or isinstance(value, str):
        return [line for line in (value or "").splitlines() if line.strip()]
    return value


DoneWhen = Annotated[
    list[Annotated[Content, AfterValidator(lambda text: " ".join(text.split()))]],
    Field(max_length=MAX_SENTENCES, description="Sentences that must be true afterwards. A reviewer answers each."),
    BeforeValidator(_sentences),
]


class Budget(Input):
    model_calls: Positive = 100
    tokens: Positive = 1_000_000
    usd: Annotated[Amount, Field(gt=0)] = 5
    minutes: Annotated[Amount, Field(gt=0)] = 60


class Options(Input):
    model: Label | None = Field(None, description="Fills missing seats with agents backed by this model.")
    dimensions: Annotated[list[DimensionIn], Field(min_length=1, max_length=12), AfterValidator(_distinct)] | None = (
        Field(None, description="What the reviewers look at, one each.")
    )
    done_when: DoneWhen = []
    small: bool = Field(False, description="One writer and, unless the change turns out large, one reviewer.")
    triage: bool = Field(True, description="A first step decides whether it is a small change.")
    review: ReviewMode = Field(
        ReviewMode.GATE, description="`gate` is the full review, and `critic` one advisory critique."
    )
    approve_plan: bool = Field(False, description="The run waits for a human to approve or edit its plan.")
    max_parallel: int = Field(8, ge=1, le=100)
    vote_severity: bool = Field(
        False, description="The reviewers vote on each finding's severity, which can only raise it."
    )
    options: OptionList | None = Field(None, description="What a council or a decision chooses from.")
    open: bool = Field(False, description="A council's question has no options yet, and the seats' answers give them.")
    models: Annotated[list[Label], Field(min_length=1, max_length=100)] | None = Field(
        None, description="Each gets a seat of its own, and they take turns to fill the rest."
    )
    strategy: Strategy | None = Field(None, description="The hive's by default; `weighted` for an implementation.")
    preset: Preset | None = None
    sign_off: bool = Field(False, description="A winning tally waits for a human to ratify or veto it.")
    rounds: int = Field(1, ge=0, le=5, description="Of rebuttals.")
    seats: int | None = Field(None, ge=1, le=100, description="The fewest seats to have. `model` fills the rest.")
    devils_advocate: Name | None = Field(None, description="The name of the agent that must argue against the others.")
    fix_rounds: Annotated[Count, Field(le=5)] | None = Field(
        None,
        description="How often a blocked change goes back to a writer. 2 with checks or `done_when`, or else 0.",
    )
    checks: Checks | None = Field(None, description="For a `review`: the checks that you have run on the diff.")
    evidence: Evidence | None = Field(None, description="For a `review`: what you found by swapping the tests.")
    base_secrets: BaseSecrets = []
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
    # The largest change that one reviewer judges alone. Runs of 0.2.0 and earlier have none.
    small_limits: Size | None = None
    # Otherwise its dimensions are its flow's, and give way to those that suit the change.
    dimensions_named: bool = True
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
            raise ValueError(
                Message("an open question has no options yet; leave out ", mention("options"), " or ", mention("open"))
            )
        if self.small and self.approve_plan:
            raise ValueError(
                Message(
                    "a small change has no plan to approve; leave out ",
                    mention("small"),
                    " or ",
                    mention("approve_plan"),
                )
            )
        if self.done_when and self.review == ReviewMode.CRITIC:
            raise ValueError(
                Message("a critic only advises, and answers no ", mention("done_when"), "; leave out one of them")
            )
        # Ignoring one of these would leave the caller relying on a safeguard or a choice that is not there.
        misplaced = {
            name: getattr(self, name) != type(self).model_fields[name].default
            for name in self._ignored
            if name not in HARMLESS
        }
        if names := [name for name, wrong in misplaced.items() if wrong]:
            fields = Term(", ".join(names), ", ".join(mention(name).words for name in names))
            raise ValueError(Message(fields, f" does not apply to the flow {self.flow}; leave it out"))
        return self

    @property
    def _ignored(self) -> list[str]:
        given = (name for name in (*Options.model_fields, "base", "base_commit") if name in self.model_fields_set)
        return [name for name in given if getattr(self, name) is not None and not FLOWS[self.flow].takes(name)]

    @property
    def warnings(self) -> list[str]:
        return [f"{name} does not apply to the flow {self.flow}, and was ignored." for name in self._ignored]
