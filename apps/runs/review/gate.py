"""From checks, findings and absences to what blocks a change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from apps.core.fields import Output
from apps.hives.vocabulary import Word
from apps.runs.steps.kinds import KINDS, StepKey
from apps.runs.steps.outputs import Category, CheckIn, CheckStatus, Reported, Severity, StepKind, Verified
from hivecenter.text import clip

# How much of a failed check's output a writer gets.
OUTPUT_FOR_WRITERS = 8000
FAILS_ON_BASE = " It fails on the base too, without this change. Once the base is mended, recheck the run."


class Check(CheckIn):
    round: int = Field(0, description="0 for the first version of the change, and then the number of the fix round.")
    by: str | None = Field(None, description="Who ran it.")

    @property
    def ending(self) -> str:
        if self.status == CheckStatus.TIMED_OUT:
            return f"timed out after {self.seconds:.0f} s"
        return f"{self.status} with the exit code {self.exit_code}" if self.exit_code else str(self.status)

    @property
    def summary(self) -> str:
        on_base = FAILS_ON_BASE if self.failed_on_base else ""
        return f"The check {self.name} {self.ending}.{on_base}"

    @property
    def brief(self) -> dict[str, Any]:
        facts = self.model_dump(mode="json", include={"name", "command", "status", "exit_code", "failed_on_base"})
        return facts | {"output": self.output[-OUTPUT_FOR_WRITERS:]}


def reported(results: Iterable[Mapping[str, Any]], by: str | None) -> list[Check]:
    return [Check(**result, by=by) for result in results]


def sentence(checks: Sequence[Check]) -> str:
    if not checks:
        return "No checks ran."
    endings = "; ".join(
        f"{check.name} {check.status.replace('_', ' ')}{' on a second try (flaky)' * check.flaky}" for check in checks
    )
    unconfined = "" if all(check.sandboxed for check in checks) else " They were not sandboxed."
    return f"Checks run by {checks[0].by}: {endings}.{unconfined}"


class Outcome(Word):
    PASS = "pass"
    PASS_WITH_NOTES = "pass_with_notes"
    BLOCKED = "blocked"
    UNREVIEWED = "unreviewed"
    # A council or a decision ends as its proposal did.
    DECIDED = "decided"
    DEADLOCKED = "deadlocked"
    NO_QUORUM = "no_quorum"
    VETOED = "vetoed"
    CANCELLED = "cancelled"


class Rule(Word):
    SAFETY = "safety"
    BROKEN_CHECK = "broken_check"
    CHECK = "check"
    SECRET = "secret"
    VIOLATION = "violation"
    UNMET = "unmet"
    CONFLICT = "conflict"
    ABSENCE = "absence"
    VOTE = "vote"


class Criterion(Output):
    """A sentence of `done_when`, and what a reviewer said of it."""

    number: int
    sentence: str
    met: bool | None = Field(None, description="Null if no reviewer has answered it.")
    evidence: str | None = None
    reviewer: str | None = None

    @property
    def summary(self) -> str:
        state = {True: "Met", False: "Not met", None: "No reviewer answered"}[self.met]
        return f"{state}: “{clip(self.sentence, 500)}” {clip(self.evidence or '', 1500)}".rstrip()


class Finding(Reported):
    id: str
    dimension: str
    reviewer: str | None
    # Null if nobody verified it. Then it stands.
    verification: Verified | None = None
    verifier: str | None = None
    reason: str | None = None
    conflicts_with: list[str] = []
    # What the reviewer said, if a vote has set the severity since.
    reported_severity: Severity | None = None
    round: int = Field(0, description="The fix round after which it was reported; 0 for the first version.")
    proved: bool = Field(False, description="The checks pass without its `proof`, and fail with it.")
    proof_note: str | None = Field(None, description="What came of running the proof.")
    fixed: bool = False
    repeated: bool = Field(False, description="A later review found the same, and that finding counts instead.")

    @property
    def stands(self) -> bool:
        """A test that fails outweighs a verifier's opinion."""
        return self.proved or self.verification != Verified.REFUTED

    @property
    def is_open(self) -> bool:
        return self.stands and not self.fixed and not self.repeated

    @property
    def is_violation(self) -> bool:
        """One that nobody verified counts, because silence never approves."""
        return (
            self.category == Category.CORRECTNESS
            and Severity.VIOLATION in (self.severity, self.reported_severity)
            and self.verification in (Verified.CONFIRMED, None)
        )

    @property
    def brief(self) -> dict[str, Any]:
        """As other steps are told of it."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"proof", "proof_note"})

    @property
    def gist(self) -> str:
        place = f" ({self.path}{f':{self.line}' if self.line else ''})" if self.path else ""
        return f"{clip(self.claim, 300)}{place}"

    @property
    def summary(self) -> str:
        return f"{self.id}: {self.gist}"


@dataclass(frozen=True)
class Absence:
    kind: str
    key: str
    title: str
    cause: str

    @property
    def summary(self) -> str:
        if self.kind == StepKind.VERIFY:
            # Its title is the whole finding, which the verdict states already.
            return f"{StepKey(self.key).subject} was not verified: {self.cause}"
        return f"The step “{self.title}” is absent: {self.cause}"


@dataclass(frozen=True)
class Reason:
    rule: Rule
    text: str
    findings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ruling:
    reasons: list[Reason]
    notes: list[str]


def judge(
    findings: Sequence[Finding],
    absences: Sequence[Absence],
    checks: Sequence[Check] = (),
    *,
    violations_block: bool = False,
) -> Ruling:
    reasons = [Reason(Rule.CHECK, check.summary) for check in checks if not check.passed]
    notes = []
    for finding in findings:
        if reason := _block_by(finding, violations_block):
            reasons.append(reason)
        elif finding.is_open:
            notes.append(f"{finding.category.capitalize()} {finding.severity} {finding.summary}")
    for one, other in _in_conflict([finding for finding in findings if finding.is_open]):
        if one.category == other.category:
            text = f"The recommendations of {one.id} and {other.id} conflict, and both are about {one.category}."
            reasons.append(Reason(Rule.CONFLICT, text, (one.id, other.id)))
        else:
            higher, lower = sorted((one, other), key=lambda finding: list(Category).index(finding.category))
            notes.append(
                f"{higher.id} and {lower.id} conflict. Follow {higher.id}: {higher.category} comes before "
                f"{lower.category}."
            )
    for absence in absences:
        if KINDS[absence.kind].essential:
            reasons.append(Reason(Rule.ABSENCE, absence.summary))
        else:
            notes.append(absence.summary)
    return Ruling(reasons, notes)


def _block_by(finding: Finding, violations_block: bool) -> Reason | None:
    about = (finding.id,)
    if finding.category == Category.SAFETY:
        since = "fixed" if finding.fixed else None if finding.stands else "refuted"
        remark = f" It was {since}, but only a human clears a safety finding." if since else ""
        return Reason(Rule.SAFETY, f"Safety finding {finding.summary}{remark}", about)
    if not finding.is_open:
        return None
    if finding.proved:
        return Reason(Rule.VIOLATION, f"A test proves {finding.summary}", about)
    if finding.category == Category.CORRECTNESS and finding.breaks_check:
        return Reason(Rule.BROKEN_CHECK, f"A test or check breaks, {finding.summary}", about)
    if violations_block and finding.is_violation:
        state = "Confirmed" if finding.verification else "Unrefuted"
        return Reason(Rule.VIOLATION, f"{state} correctness violation {finding.summary}", about)
    return None


def _in_conflict(findings: Sequence[Finding]) -> list[tuple[Finding, Finding]]:
    place = {finding.id: number for number, finding in enumerate(findings)}
    named = ((place[each.id], place[other]) for each in findings for other in each.conflicts_with if other in place)
    pairs = {(min(pair), max(pair)) for pair in named if pair[0] != pair[1]}
    return [(findings[one], findings[other]) for one, other in sorted(pairs)]


def outcome(*, blocked: bool, reviewed: bool, remarks: bool) -> Outcome:
    if blocked:
        return Outcome.BLOCKED
    if not reviewed:
        return Outcome.UNREVIEWED
    return Outcome.PASS_WITH_NOTES if remarks else Outcome.PASS
