"""What each kind of step must return. Models and outside agents are held to the same schemas."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from apps.core.fields import UNSTORABLE, Amount, Content, Input, Line, Prose, Several, at_most, storable
from apps.core.messages import Message, mention
from apps.hives.vocabulary import ROLES, QueenType, Word, role_named
from hivecenter.limits import MAX_DIFF_BYTES

MAX_SUBTASKS = 8
MAX_FINDINGS = 50
MAX_CHECKS = 50
MAX_PATHS = 100
MAX_OUTPUT = 16_000


def _within_diff_limit(diff: str) -> str:
    at_most(MAX_DIFF_BYTES, "bytes")(diff.encode())
    return diff


Diff = Annotated[str, BeforeValidator(storable), AfterValidator(_within_diff_limit)]
Proof = Annotated[
    Annotated[Prose, AfterValidator(lambda diff: diff.rstrip("\n") + "\n" if diff.strip() else None)] | None,
    Field(description="A unified diff, on top of the change, that adds a test which fails because of the finding."),
]


class StepKind(Word):
    """The names of the kinds that `kinds` declares."""

    TRIAGE = "triage"
    PLAN = "plan"
    DESIGN = "design"
    WORK = "work"
    INTEGRATE = "integrate"
    CHECK = "check"
    REVIEW = "review"
    VERIFY = "verify"
    CRITIQUE = "critique"
    ANSWER = "answer"
    FRAME = "frame"
    POSITION = "position"
    REBUTTAL = "rebuttal"
    BALLOT = "ballot"
    SYNTHESIZE = "synthesize"
    MERGE = "merge"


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


class Verified(Word):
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
            raise ValueError(
                Message(
                    f"sub-task {number}: ", mention("after"), f" must name other sub-tasks, from 1 to {len(subtasks)}"
                )
            )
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
    mode: QueenType | None = Field(None, description="An adaptive queen names strategic or tactical.")

    @model_validator(mode="after")
    def _fits_the_queen(self, info: ValidationInfo) -> Self:
        queen_type = (info.context or {}).get("queen_type", QueenType.STRATEGIC)
        if queen_type != QueenType.ADAPTIVE:
            self.mode = QueenType(queen_type)
        elif self.mode in (None, QueenType.ADAPTIVE):
            raise ValueError(
                Message(
                    "an adaptive queen must give ",
                    mention("mode"),
                    " as strategic or tactical, and say why in ",
                    mention("rationale"),
                )
            )
        if self.mode == QueenType.TACTICAL and any(subtask.after for subtask in self.subtasks):
            raise ValueError(
                Message("a tactical plan is flat: leave out ", mention("after"), ", and make each sub-task stand alone")
            )
        return self


class Work(Input):
    """A design, or the result of one sub-task."""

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
    proof: Proof = None


class Earlier(Input):
    id: Line = Field(description="That of an earlier finding, such as F2.")
    fixed: bool


class Judgement(Input):
    number: int = Field(description="That of the sentence, counting from 1.")
    met: bool | None = Field(description="Null if you cannot tell.")
    evidence: Content


class Review(Input):
    """What one reviewer found. An empty list is a clean review."""

    findings: list[Reported] = Field(max_length=MAX_FINDINGS)
    earlier: list[Earlier] | None = Field(None, max_length=1000, description="For each of `earlier_findings`.")
    criteria: list[Judgement] | None = Field(None, max_length=100, description="For each sentence of `done_when`.")

    @field_validator("criteria")
    @classmethod
    def _of_the_sentences(cls, said: list[Judgement] | None, info: ValidationInfo) -> list[Judgement] | None:
        """The context is the step's input. Answers to sentences that nobody wrote count for nothing."""
        if not (count := len((info.context or {}).get("done_when", ()))):
            return None
        if any(not 1 <= each.number <= count for each in said or ()):
            raise ValueError(
                Message(mention("number"), " counts the sentences of ", mention("done_when"), f", from 1 to {count}")
            )
        return said


class Verification(Input):
    """Whether a finding holds."""

    verdict: Verified
    reason: Content
    conflicts_with: Several[Line] | None = Field(None, description="Ids of other findings, such as F2.")
    proof: Proof = None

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


def _printed(text: object) -> object:
    """A command may print anything, and its result must still be recorded. The end says most about a failure."""
    if not isinstance(text, str):
        return text
    if len(text) > MAX_OUTPUT:
        text = f"[The start of this output is left out.]\n{text[50 - MAX_OUTPUT :]}"
    return UNSTORABLE.sub("\ufffd", text)


Commit = Annotated[str, Field(pattern="^[0-9a-fA-F]{7,64}$"), AfterValidator(str.lower)]


class CheckStatus(Word):
    PASSED = "passed"
    FAILED = "failed"
    TIMED_OUT = "timed_out"


Printed = Annotated[str, BeforeValidator(_printed)]


class CheckIn(Input):
    name: Line
    command: Content
    status: CheckStatus
    exit_code: int | None = Field(None, ge=-(2**31), lt=2**32)
    seconds: Amount = 0
    output: Printed = ""
    failed_on_base: bool | None = Field(False, description="It fails without the change too.")
    flaky: bool = Field(False, description="It failed, and passed when it was run again on the same commit.")
    flaky_on_base: bool = Field(False, description="It has done so on the base too.")
    sandboxed: bool = Field(False, description="It ran in a sandbox, out of reach of the user's files and keys.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.passed and self.exit_code:
            raise ValueError(f"a check with the exit code {self.exit_code} has not passed")
        return self

    @property
    def passed(self) -> bool:
        return self.status == CheckStatus.PASSED


Checks = Annotated[list[CheckIn], Field(max_length=MAX_CHECKS)]


BaseSecrets = Annotated[
    Several[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]],
    Field(description="The SHA-256 of each credential on an added line that the base holds too. These do not block."),
]


class OldTests(Word):
    PASSED = "passed"
    FAILED = "failed"


class NewTests(Word):
    FAIL_ON_BASE = "fail_on_base"
    PASS_ON_BASE = "pass_on_base"


Paths = Annotated[list[Printed], Field(max_length=MAX_PATHS)]


class Evidence(Input):
    """What came of running each side's tests on the other side's code. Both are null if no test file has changed."""

    old_tests: OldTests | None = Field(None, description="The checks on the change, with the base's `test_files`.")
    new_tests: NewTests | None = Field(None, description="The checks on the base, with the change's `test_files`.")
    old_output: Printed = Field("", description="What the old tests printed, if they failed.")
    new_output: Printed = Field("", description="What the new tests printed, if they failed on the base.")
    test_files: Paths = Field([], description="Those that the change touches.")
    altered_tests: Paths = Field([], description="Those of them in which it does more than add tests.")
    check_files: Paths = Field([], description="The changed files that decide what a check runs, such as its script.")
    fewer_tests: Printed = Field("", description="Says so, if a check counts fewer passing tests than on the base.")


class CheckReport(Input):
    """The repository's own checks, run on a change. The list is empty if it has none."""

    checks: Checks
    evidence: Evidence | None = None
    base_secrets: BaseSecrets = []
    rebased: Diff | None = Field(None, description="Given `written_on`: the change as a diff against the run's base.")
    conflicts: Several[Content] = Field([], description="The paths in `rebased` that have conflict markers.")
    error: Content | None = Field(None, description="Why they could not be run.")


Address = Annotated[Prose, Field(pattern=r"^https?://\S+$", max_length=2000)]


class MergeStatus(Word):
    MERGED = "merged"
    REVERTED = "reverted"
    CONFLICT = "conflict"
    FAILED_CHECKS = "failed_checks"
    REFUSED = "refused"


class MergeReport(Input):
    """How a merge went. After a conflict or failed checks, `diff` is the change against the new `base_commit`."""

    status: MergeStatus
    commit: Commit | None = None
    url: Address | None = None
    head: Commit | None = Field(None, description="The commit of a pull request's branch that the diff accounts for.")
    base_commit: Commit | None = None
    diff: Diff | None = None
    conflicts: Several[Content] = []
    checks: Checks = []
    reason: Content | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        by_status = {"merged": ("commit",), "reverted": ("commit",), "refused": ("reason",)}
        if missing := [name for name in by_status.get(self.status, ("base_commit", "diff")) if not getattr(self, name)]:
            raise ValueError(f"the status {self.status} needs {' and '.join(missing)}")
        return self
