"""From findings and absences to what blocks a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from apps.hives.text import clip
from apps.hives.vocabulary import Word
from apps.runs.steps.outputs import MAKING, Category, Check, Reported, Severity, StepKind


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
    CONFLICT = "conflict"
    ABSENCE = "absence"
    VOTE = "vote"


class Finding(Reported):
    id: str
    dimension: str
    reviewer: str | None
    # Null if nobody verified it. Then it stands.
    verification: Check | None = None
    verifier: str | None = None
    reason: str | None = None
    conflicts_with: list[str] = []
    # What the reviewer said, if a vote has set the severity since.
    reported_severity: Severity | None = None

    @property
    def stands(self) -> bool:
        return self.verification != Check.REFUTED

    @property
    def gist(self) -> str:
        place = f" ({self.path}{f':{self.line}' if self.line else ''})" if self.path else ""
        return f"{clip(self.claim, 300)}{place}"

    @property
    def summary(self) -> str:
        return f"{self.id}: {self.gist}"


@dataclass(frozen=True)
class Absence:
    kind: StepKind
    key: str
    cause: str

    @property
    def summary(self) -> str:
        return f"{self.key} is absent: {self.cause}"


@dataclass(frozen=True)
class Reason:
    rule: Rule
    text: str
    findings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ruling:
    reasons: list[Reason]
    notes: list[str]


def judge(findings: Sequence[Finding], absences: Sequence[Absence]) -> Ruling:
    reasons, notes = [], []
    for finding in findings:
        if finding.category == Category.SAFETY:
            refuted = "" if finding.stands else " It was refuted, but only a human clears a safety finding."
            reasons.append(Reason(Rule.SAFETY, f"Safety finding {finding.summary}{refuted}", (finding.id,)))
        elif finding.stands and finding.category == Category.CORRECTNESS and finding.breaks_check:
            reasons.append(Reason(Rule.BROKEN_CHECK, f"A test or check breaks, {finding.summary}", (finding.id,)))
        elif finding.stands:
            notes.append(f"{finding.category.capitalize()} {finding.severity} {finding.summary}")
    for one, other in combinations([finding for finding in findings if finding.stands], 2):
        if one.id not in other.conflicts_with and other.id not in one.conflicts_with:
            continue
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
        if absence.kind in (StepKind.DESIGN, StepKind.PLAN, *MAKING, StepKind.REVIEW):
            reasons.append(Reason(Rule.ABSENCE, absence.summary))
        else:
            notes.append(absence.summary)
    return Ruling(reasons, notes)


def outcome(*, blocked: bool, reviewed: bool, remarks: bool) -> Outcome:
    if blocked:
        return Outcome.BLOCKED
    if not reviewed:
        return Outcome.UNREVIEWED
    return Outcome.PASS_WITH_NOTES if remarks else Outcome.PASS
