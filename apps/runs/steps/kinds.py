"""The kinds of step: what each is given and returns, its events, and who may take it.

A kind's prompt is `prompts/steps/NAME.txt`. A flow may `declare` a kind of its own.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import Field, create_model

from apps.decisions.rules.tally import ABSTAIN
from apps.hives.fields import Input
from apps.hives.vocabulary import Word
from apps.runs import event_types as events
from apps.runs.steps import inputs, outputs, reports, speeches
from apps.runs.steps.outputs import StepKind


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
    input: type[inputs.StepInput]
    output: type[Input]
    taker: Taker = Taker.ANYONE
    # Its absence blocks a change.
    essential: bool = False
    # Its progress is hidden, because that would give away what it says.
    sealed: bool = False
    # In a run that was sent back, it is told what the first one did. A judge starts afresh.
    told_of_previous: bool = False
    started: type[events.StepEvent] = events.StepStarted
    done: type[events.StepEvent] = events.StepDone
    # The field of the output that the `done` event repeats.
    news: str | None = None


KINDS: dict[str, StepType] = {}


def declare(*kinds: StepType) -> None:
    KINDS.update((kind.name, kind) for kind in kinds)


_MAKING: dict[str, Any] = {
    "taker": Taker.MAKER,
    "essential": True,
    "started": events.WorkerStarted,
    "done": events.WorkerDone,
}
declare(
    StepType(StepKind.TRIAGE, inputs.StepInput, outputs.Triage, told_of_previous=True, news="simple"),
    StepType(
        StepKind.PLAN,
        inputs.PlanInput,
        outputs.Plan,
        essential=True,
        told_of_previous=True,
        done=events.PlanReady,
        news="subtasks",
    ),
    StepType(StepKind.DESIGN, inputs.DesignInput, outputs.Work, essential=True, told_of_previous=True),
    StepType(StepKind.WORK, inputs.WorkInput, outputs.Work, told_of_previous=True, **_MAKING),
    StepType(StepKind.INTEGRATE, inputs.IntegrationInput, outputs.Integration, **_MAKING),
    StepType(StepKind.CHECK, inputs.CheckInput, reports.CheckReport, Taker.MACHINE, essential=True),
    StepType(
        StepKind.REVIEW, inputs.ReviewInput, outputs.Review, Taker.JUDGE, essential=True, done=events.ReviewReported
    ),
    StepType(
        StepKind.VERIFY,
        inputs.VerificationInput,
        outputs.Verification,
        Taker.JUDGE,
        done=events.ReviewVerified,
        news="verdict",
    ),
    StepType(StepKind.CRITIQUE, inputs.StepInput, outputs.Critique, Taker.JUDGE, done=events.ReviewCritiqued),
    StepType(StepKind.ANSWER, inputs.SeatInput, speeches.Answer, sealed=True, told_of_previous=True),
    StepType(StepKind.FRAME, inputs.FrameInput, speeches.Frame),
    StepType(StepKind.POSITION, inputs.SeatInput, speeches.Position, sealed=True, told_of_previous=True),
    StepType(StepKind.REBUTTAL, inputs.SeatInput, speeches.Rebuttal),
    StepType(StepKind.BALLOT, inputs.BallotInput, speeches.Ballot, sealed=True),
    StepType(StepKind.SYNTHESIZE, inputs.SynthesisInput, outputs.Synthesis, started=events.SynthesisStarted),
    StepType(StepKind.MERGE, inputs.MergeInput, reports.MergeReport, Taker.MACHINE),
)


@lru_cache(maxsize=256)
def output_type(kind: str, options: tuple[str, ...] = ()) -> type[Input]:
    """With the options written into the schema, where a model that is held to it cannot miss them."""
    base = KINDS[kind].output
    choosing: dict[str, Any] = {
        "choice": (speeches.Choice, Field(json_schema_extra={"enum": [*options, ABSTAIN]})),
        "stance": (speeches.Stance, Field(json_schema_extra={"enum": list(options)})),
    }
    fields = {name: field for name, field in choosing.items() if options and name in base.model_fields}
    return create_model(base.__name__, __base__=base, __doc__=base.__doc__, **fields) if fields else base


@lru_cache(maxsize=256)
def schema(output: type[Input]) -> dict[str, Any]:
    return output.model_json_schema()
