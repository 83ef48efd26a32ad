"""What a flow reads and writes. A flow is a pure function from a snapshot to the steps that should exist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from apps.decisions.rules.tally import APPROVE, DEFAULT_OPTIONS, Status
from apps.hives.vocabulary import QueenType
from apps.runs.review.gate import Absence, Finding, Reason
from apps.runs.steps.outputs import StepKind
from apps.runs.team.personas import RunSeat


@dataclass(frozen=True)
class Dimension:
    name: str
    focus: str


@dataclass(frozen=True)
class Ended:
    """A step that is done or, with no output, absent."""

    agent: str | None
    output: Mapping[str, Any] | None
    cause: str | None = None


@dataclass(frozen=True)
class Group:
    name: str
    subqueen: str
    members: Sequence[str]

    @property
    def key(self) -> str:
        return f"group:{self.name}"


@dataclass(frozen=True)
class ModeChange:
    mode: QueenType
    reason: str
    voters: Sequence[str]


@dataclass(frozen=True)
class NamedBallot:
    agent: str
    choice: str
    rationale: str | None
    weight: int = 1


@dataclass(frozen=True)
class Result:
    """A vote, as its proposal stands."""

    status: Status
    winner: str | None
    headline: str
    voices: Sequence[NamedBallot] = ()
    # Why its winner binds nobody, if it does not.
    advisory_reason: str | None = None

    @property
    def approved(self) -> bool:
        return self.winner == APPROVE


@dataclass(frozen=True)
class DueVote:
    """A vote whose ballot steps have all ended, and which is to be tallied."""

    key: str
    question: str
    options: Sequence[str]
    # By voter; None for the absent.
    ballots: Mapping[str, Mapping[str, Any] | None]
    # A matter of procedure: a plain majority of the voters settles it, and it never waits for a human.
    procedural: bool


@dataclass(frozen=True)
class Snapshot:
    objective: str
    dimensions: Sequence[Dimension] = ()
    ended: Mapping[str, Ended] = field(default_factory=dict)
    results: Mapping[str, Result] = field(default_factory=dict)
    diff: str | None = None
    text: str | None = None
    trigger_paths: Mapping[str, Sequence[str]] = field(default_factory=dict)
    triage: bool = True
    critic: bool = False
    vote_severity: bool = False
    approve_plan: bool = False
    approved_plan: Sequence[Mapping[str, Any]] | None = None
    queen_type: QueenType = QueenType.STRATEGIC
    mode_changes: Sequence[ModeChange] = ()
    groups: Sequence[Group] = ()
    seats: Sequence[RunSeat] = ()
    options: Sequence[str] = DEFAULT_OPTIONS
    rounds: int = 1
    protocol: str | None = None


@dataclass(frozen=True)
class Wanted:
    key: str
    kind: StepKind
    role: str
    title: str
    input: Mapping[str, Any]
    verifies: str | None = None
    # The one agent that may take it.
    seat: str | None = None


@dataclass
class Script:
    """A flow writes this from the top each time, and returns early where it has to wait."""

    snapshot: Snapshot
    steps: list[Wanted] = field(default_factory=list)
    # The keys of the steps whose output no other agent may learn yet.
    sealed: set[str] = field(default_factory=set)
    due: list[DueVote] = field(default_factory=list)
    # The key of the vote that only a human can finish.
    awaits_vote: str | None = None
    plan: Sequence[Mapping[str, Any]] | None = None
    awaits_approval: bool = False
    mode: QueenType | None = None
    merged_text: str | None = None
    diff: str | None = None
    # The dimensions of the full gate, if the run goes through it.
    reviewed_on: Sequence[Dimension] = ()
    findings: list[Finding] = field(default_factory=list)
    # What reviewers have reported while another is still at work.
    sealed_findings: list[Finding] = field(default_factory=list)
    # What blocks the run besides the gate's own rules.
    reasons: list[Reason] = field(default_factory=list)
    critique: str | None = None
    # The vote that the run comes down to.
    result: Result | None = None
    dissent: Sequence[NamedBallot] = ()
    synthesis: str | None = None
    summary: str | None = None
    failed: bool = False

    def ask(
        self,
        key: str,
        kind: StepKind,
        role: str,
        title: str,
        *,
        verifies: str | None = None,
        seat: str | None = None,
        **given: Any,
    ) -> Ended | None:
        """Wants a step, and returns how it ended if it has."""
        given = {"objective": self.snapshot.objective, **given}
        self.steps.append(Wanted(key, kind, role, title, given, verifies, seat))
        return self.snapshot.ended.get(key)

    def answer(self, key: str, name: str) -> Any:
        """A field of that step's output, if it is done."""
        ended = self.snapshot.ended.get(key)
        return ended.output[name] if ended and ended.output else None

    def ask_seat(self, key: str, kind: StepKind, seat: RunSeat, title: str, **given: Any) -> Ended | None:
        given |= {"persona": seat.persona, "method": seat.method, "devils_advocate": seat.devils_advocate}
        return self.ask(f"{key}:{seat.agent}", kind, "analyst", title, seat=seat.agent, **given)

    def vote(
        self,
        key: str,
        title: str,
        question: str,
        seats: Sequence[RunSeat],
        options: Sequence[str] = DEFAULT_OPTIONS,
        *,
        procedural: bool = False,
        **given: Any,
    ) -> Result | None:
        """Wants a sealed ballot from each seat, and returns the result once the proposal has closed."""
        given |= {"question": question, "options": list(options)}
        ballots = {seat.agent: self.ask_seat(key, StepKind.BALLOT, seat, title, **given) for seat in seats}
        result = self.snapshot.results.get(key)
        if result is None or result.status in (Status.OPEN, Status.CANCELLED):
            self.sealed.update(f"{key}:{name}" for name in ballots)
        if result is None:
            if all(ballots.values()):
                cast = {name: ended.output for name, ended in ballots.items() if ended}
                self.due.append(DueVote(key, question, options, cast, procedural))
            return None
        if result.status in (Status.OPEN, Status.AWAITING_SIGN_OFF):
            self.awaits_vote = key
            return None
        return result

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.findings, *self.sealed_findings]

    @property
    def busy(self) -> bool:
        return bool(self.due) or any(step.key not in self.snapshot.ended for step in self.steps)

    @property
    def awaits_human(self) -> bool:
        return self.awaits_approval or self.awaits_vote is not None

    @property
    def finished(self) -> bool:
        return not self.busy and not self.awaits_human

    @property
    def absences(self) -> list[Absence]:
        ended = self.snapshot.ended
        absent = (step for step in self.steps if step.key in ended and ended[step.key].output is None)
        return [Absence(step.kind, step.key, ended[step.key].cause or "") for step in absent]
