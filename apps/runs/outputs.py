"""The kinds of step, and what each must return. Models and outside agents are held to the same schemas."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from apps.hives.fields import Content, Input, Line, Prose, Several, at_most, storable
from apps.hives.roles import ROLES, role_named
from apps.hives.vocabulary import QueenType, Word

MAX_SUBTASKS = 8
MAX_FINDINGS = 50
MAX_DIFF_BYTES = 2 * 2**20


def _within_diff_limit(diff: str) -> str:
    at_most(MAX_DIFF_BYTES, "bytes")(diff.encode())
    return diff


Diff = Annotated[str, BeforeValidator(storable), AfterValidator(_within_diff_limit)]


class StepKind(Word):
    TRIAGE = "triage"
    PLAN = "plan"
    WORK = "work"
    INTEGRATE = "integrate"
    REVIEW = "review"
    VERIFY = "verify"
    CRITIQUE = "critique"
    SYNTHESIZE = "synthesize"


# Whoever takes one of these has a hand in the result, and so may not judge it.
MAKING = (StepKind.WORK, StepKind.INTEGRATE)


class Category(Word):
    """In order of priority."""

    SAFETY = "safety"
    CORRECTNESS = "correctness"
    PERFORMANCE = "performance"
    STYLE = "style"


class Severity(Word):
    VIOLATION = "violation"
    WARNING = "warning"
    OBSERVATION = "observation"


class Check(Word):
    CONFIRMED = "confirmed"
    REFUTED = "refuted"
    UNCERTAIN = "uncertain"


class Triage(Input):
    """Whether one agent can do the whole task in one step."""

    simple: bool = Field(strict=True)


class Subtask(Input):
    role: Annotated[Line, AfterValidator(role_named)] = Field(json_schema_extra={"enum": list(ROLES)})
    task: Content
    after: Several[int] | None = Field(None, description="The sub-tasks that it needs first, counting from 1.")


def _ordered(subtasks: list[Subtask]) -> list[Subtask]:
    # A 0 can only mean that the whole plan counts from 0.
    shift = any(0 in (subtask.after or ()) for subtask in subtasks)
    for number, subtask in enumerate(subtasks, 1):
        subtask.after = [earlier + shift for earlier in subtask.after or ()]
        if any(not 1 <= earlier <= len(subtasks) or earlier == number for earlier in subtask.after):
            raise ValueError(f"sub-task {number}: `after` must name other sub-tasks, from 1 to {len(subtasks)}")
    try:
        TopologicalSorter({number: subtask.after or () for number, subtask in enumerate(subtasks, 1)}).prepare()
    except CycleError as cycle:
        raise ValueError(f"sub-tasks {', '.join(map(str, sorted(set(cycle.args[1]))))} wait for each other") from None
    return subtasks


Subtasks = Annotated[list[Subtask], Field(min_length=1, max_length=MAX_SUBTASKS), AfterValidator(_ordered)]


class Plan(Input):
    """The objective, split into sub-tasks."""

    subtasks: Subtasks
    rationale: Content
    mode: QueenType | None = None


class Work(Input):
    """The result of one sub-task."""

    result: Content
    diff: Diff | None = Field(None, description="A unified diff, if files change.")


class Integration(Input):
    """Several diffs as one."""

    diff: Diff
    conflicts: Several[Content] = Field(description="What could not be combined. Empty if all could.")

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.diff.strip() and not self.conflicts:
            raise ValueError("the diff is empty, and no conflict says why")
        return self


class Reported(Input):
    claim: Content
    category: Category
    severity: Severity
    path: Annotated[Prose, Field(max_length=1000)] | None = None
    line: int | None = Field(None, ge=0, le=10**9, description="In the new version of the file.")
    breaks_check: bool | None = Field(None, description="Whether it makes a test or a check fail.")
    recommendation: Prose | None = None


class Review(Input):
    """What one reviewer found. An empty list is a clean review."""

    findings: list[Reported] = Field(max_length=MAX_FINDINGS)


class Verification(Input):
    """Whether a finding holds."""

    verdict: Check
    reason: Content
    conflicts_with: Several[Line] | None = Field(None, description="Ids of other findings, such as F2.")

    @field_validator("conflicts_with")
    @classmethod
    def _other_findings(cls, labels: list[str] | None, info: ValidationInfo) -> list[str]:
        """The context is the step's input."""
        known = [other["id"] for other in (info.context or {}).get("other_findings", ())]
        if unknown := [label for label in labels or () if label.upper() not in known]:
            raise ValueError(f"{', '.join(unknown)} is not one of the other findings ({', '.join(known) or 'none'})")
        return [label.upper() for label in labels or ()]


class Critique(Input):
    """The flaws of the work."""

    critique: Content


class Synthesis(Input):
    """The run's result, for the person who asked."""

    summary: Content


OUTPUTS: dict[str, type[Input]] = {
    StepKind.TRIAGE: Triage,
    StepKind.PLAN: Plan,
    StepKind.WORK: Work,
    StepKind.INTEGRATE: Integration,
    StepKind.REVIEW: Review,
    StepKind.VERIFY: Verification,
    StepKind.CRITIQUE: Critique,
    StepKind.SYNTHESIZE: Synthesis,
}
SCHEMAS: dict[str, dict[str, Any]] = {kind: output.model_json_schema() for kind, output in OUTPUTS.items()}
