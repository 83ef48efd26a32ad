"""What a flow declares and writes. A flow is a pure function from a snapshot to the steps that should exist."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from apps.core.fields import Output
from apps.decisions.rules.tally import DEFAULT_OPTIONS, Status
from apps.hives.vocabulary import ROLES, QueenType, Strategy
from apps.runs.flows.snapshot import Dimension, Ended, NamedBallot, Result, Snapshot
from apps.runs.review import gate
from apps.runs.review.gate import Absence, Check, Criterion, Finding, Reason
from apps.runs.steps.kinds import KINDS, StepKey
from apps.runs.steps.outputs import Evidence, MergeReport, StepKind
from apps.runs.team.personas import RunSeat

# The options that every flow takes.
COMMON_OPTIONS = ("model", "max_parallel", "wait_for_agents")
GATE_OPTIONS = ("done_when", "dimensions", "vote_severity")
VOTE_OPTIONS = ("strategy", "preset", "sign_off")
LAST_PHASE = "Verdict"


class FixRound(Output):
    round: int
    problems: list[str]
    agent: str | None
    result: str | None
    # What this round changed, on top of the diff before it.
    diff: str | None


class RunResult(Output):
    """It is stored when the run ends, so that a later change to its flow cannot alter it."""

    plan: list[dict[str, Any]] | None = None
    merged_text: str | None = None
    diff: str | None = None
    reviewed_on: list[Dimension] = []
    findings: list[Finding] = []
    sealed_findings: list[Finding] = []
    criteria: list[Criterion] = []
    checks: list[Check] = []
    latest_checks: list[Check] = []
    evidence: Evidence | None = None
    rounds: list[FixRound] = []
    critique: str | None = None
    synthesis: str | None = None
    winner: str | None = None
    options: list[str] | None = None
    first_stances: dict[str, str] = {}
    merge_error: str | None = None
    sealed: set[str] = set()

    @property
    def unanswered(self) -> list[str]:
        return [each.summary for each in self.criteria if each.met is None]


@dataclass(frozen=True)
class DueVote:
    """A vote whose ballot steps have all ended, and which is to be tallied."""

    key: str
    question: str
    options: Sequence[str]
    # By voter; None for the absent.
    ballots: Mapping[str, Mapping[str, Any] | None]
    # A plain majority of the voters settles a point of procedure, and it never waits for a human.
    procedural: bool


@dataclass(frozen=True)
class Wanted:
    key: str
    kind: str
    role: str
    title: str
    input: Mapping[str, Any]
    verifies: str | None = None
    # The one agent that may take it.
    seat: str | None = None


@dataclass(slots=True)
class Plan:
    subtasks: Sequence[Mapping[str, Any]] | None = None
    awaits_approval: bool = False
    mode: QueenType | None = None


@dataclass(slots=True)
class Debate:
    """What a council chooses from."""

    options: list[str] | None = None
    # For an open question: the option that holds each seat's answer.
    first_stances: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class WaitingVote:
    """The vote that only a human can finish, if there is one."""

    key: str | None = None
    # Seats are answering the queen, so the run goes on although its vote waits for her.
    questioning: bool = False
    # By seat: the ballots that her questions have changed.
    changed_ballots: dict[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(slots=True)
class Round:
    """How the latest diff has been judged. A fix that changes the diff starts another round."""

    # The first version of a change has the number 0.
    number: int = 0
    checks: list[Check] = field(default_factory=list)
    evidence: Evidence | None = None
    # The dimensions of the full gate, if the diff goes through it.
    reviewed_on: Sequence[Dimension] = ()
    # By the id of an earlier finding: whether all of this round's reviewers who spoke of it call it fixed.
    said_fixed: dict[str, bool] = field(default_factory=dict)
    # By the number of a sentence of `done_when`: the reviewers' answer that counts.
    answered: dict[int, Criterion] = field(default_factory=dict)


@dataclass(slots=True)
class Conclusion:
    """What the verdict says besides its ruling."""

    # The vote that the run comes down to.
    vote: Result | None = None
    dissent: Sequence[NamedBallot] = ()
    critique: str | None = None
    synthesis: str | None = None
    summary: str | None = None
    # No work was done.
    failed: bool = False


@dataclass(slots=True)
class Merge:
    """What became of the latest request to merge."""

    report: MergeReport | None = None
    error: str | None = None
    # The commit that the change was moved onto, if the base had moved against it.
    new_base: str | None = None
    # The run has gone on since its verdict, and its change is still the same.
    keeps_verdict: bool = False
    # The commit of its pull request's branch that the diff accounts for, and what that request has asked for.
    head: str | None = None
    requested: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Script:
    """A flow writes this from the top each time, and returns early where it has to wait."""

    snapshot: Snapshot
    steps: list[Wanted] = field(default_factory=list)
    due: list[DueVote] = field(default_factory=list)
    # The keys of the steps whose output no other agent may learn yet.
    sealed: set[str] = field(default_factory=set)
    # The keys of open steps that are no longer needed.
    dropped: set[str] = field(default_factory=set)
    # The keys of the steps whose absence the flow reports in its own way.
    excused: set[str] = field(default_factory=set)

    plan: Plan = field(default_factory=Plan)
    debate: Debate = field(default_factory=Debate)
    waiting_vote: WaitingVote = field(default_factory=WaitingVote)
    round: Round = field(default_factory=Round)
    conclusion: Conclusion = field(default_factory=Conclusion)
    merge: Merge = field(default_factory=Merge)

    # The results of its sub-tasks and fixes, and all of them as one text.
    work: list[Mapping[str, Any]] = field(default_factory=list)
    merged_text: str | None = None
    diff: str | None = None
    # What could not be combined into that diff.
    conflicts: list[str] = field(default_factory=list)
    # Only trigger paths call for the full gate.
    light: bool = False
    # It has one writer and no plan, and one reviewer as long as its change stays small.
    small: bool = False
    # The round that was last reviewed to the end.
    last_reviewed: int = 0

    # These three cover all rounds so far.
    rounds: list[FixRound] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # What reviewers have reported while another is still at work.
    sealed_findings: list[Finding] = field(default_factory=list)
    # What blocks the run besides the gate's own rules.
    reasons: list[Reason] = field(default_factory=list)

    def ask(
        self,
        key: str,
        kind: str,
        role: str,
        title: str,
        *,
        verifies: str | None = None,
        seat: str | None = None,
        **given: Any,
    ) -> Ended | None:
        """Wants a step, and returns how it ended if it has."""
        given = {"objective": self.snapshot.objective, **given}
        if self.snapshot.done_when and "done_when" in KINDS[kind].input.model_fields:
            given["done_when"] = list(self.snapshot.done_when)
        self.steps.append(Wanted(key, kind, role, title, given, verifies, seat))
        return self.snapshot.ended.get(key)

    def answer(self, key: str, name: str) -> Any:
        """A field of that step's output, if it is done."""
        ended = self.snapshot.ended.get(key)
        return ended.output[name] if ended and ended.output else None

    def ask_seat(self, key: str, kind: str, seat: RunSeat, title: str, **given: Any) -> Ended | None:
        given |= {"persona": seat.persona, "method": seat.method, "devils_advocate": seat.devils_advocate}
        return self.ask(StepKey(key).for_seat(seat.agent), kind, "analyst", title, seat=seat.agent, **given)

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
            self.sealed.update(StepKey(key).for_seat(name) for name in ballots)
        if result is None:
            if all(ballots.values()):
                cast = {name: ended.output for name, ended in ballots.items() if ended}
                self.due.append(DueVote(key, question, options, cast, procedural))
            return None
        if result.status in (Status.OPEN, Status.AWAITING_SIGN_OFF):
            self.waiting_vote.key = key
            return None
        return result

    def start_round(self, number: int, diff: str | None) -> None:
        """Nobody has checked or reviewed this diff yet."""
        self.round, self.diff = Round(number), diff

    def add_checks(self, checks: Sequence[Check]) -> None:
        if checks:
            self.round.checks = [check.model_copy(update={"round": self.round.number}) for check in checks]
            self.checks += self.round.checks

    def finding_id(self, ahead: int = 0) -> str:
        """For the next finding, or one that comes so many after it."""
        earlier = self.snapshot.sent_back
        last = max([earlier.finding_count if earlier else 0, *(int(finding.id[1:]) for finding in self.findings[-1:])])
        return f"F{last + 1 + ahead}"

    def produced(self) -> RunResult:
        return RunResult(
            plan=None if self.plan.subtasks is None else list(map(dict, self.plan.subtasks)),
            merged_text=self.merged_text,
            diff=self.diff,
            reviewed_on=list(self.round.reviewed_on),
            findings=self.findings,
            sealed_findings=self.sealed_findings,
            criteria=self.criteria,
            checks=self.checks,
            latest_checks=self.round.checks,
            evidence=self.round.evidence,
            rounds=self.rounds,
            critique=self.conclusion.critique,
            synthesis=self.conclusion.synthesis,
            winner=self.winner,
            options=self.debate.options,
            first_stances=self.debate.first_stances,
            merge_error=self.merge.error,
            sealed=self.sealed,
        )

    @property
    def winner(self) -> str | None:
        return self.conclusion.vote.winner if self.conclusion.vote else None

    @property
    def ruling(self) -> gate.Ruling:
        ruling = gate.judge(
            self.all_findings, self.absences, self.round.checks, violations_block=self.snapshot.violations_block
        )
        unmet = [Reason(gate.Rule.UNMET, each.summary) for each in self.criteria if each.met is False]
        unanswered = [each.summary for each in self.criteria if each.met is None and self.round.reviewed_on]
        return gate.Ruling([*ruling.reasons, *unmet, *self.reasons], [*unanswered, *ruling.notes])

    @property
    def criteria(self) -> list[Criterion]:
        """Each sentence of `done_when`, as it stands for the latest version of the change."""
        sentences = enumerate(self.snapshot.done_when, 1)
        return [self.round.answered.get(number, Criterion(number=number, sentence=text)) for number, text in sentences]

    @property
    def changed_nothing(self) -> bool:
        """Its writers were to change the repository, and have ended without a diff."""
        writers = any(ROLES[result["role"]].changes_files for result in self.work)
        return self.snapshot.in_repository and writers and not self.diff

    @property
    def incomplete(self) -> bool:
        return any(reason.rule == gate.Rule.ABSENCE for reason in self.ruling.reasons)

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.findings, *self.sealed_findings]

    @property
    def busy(self) -> bool:
        return bool(self.due) or any(step.key not in self.snapshot.ended for step in reversed(self.steps))

    @property
    def awaits_human(self) -> bool:
        return self.plan.awaits_approval or (self.waiting_vote.key is not None and not self.waiting_vote.questioning)

    @property
    def finished(self) -> bool:
        return not self.busy and not self.awaits_human

    @property
    def absences(self) -> list[Absence]:
        ended = self.snapshot.ended
        absent = (step for step in self.steps if step.key in ended and ended[step.key].output is None)
        return [
            Absence(step.kind, step.key, step.title, ended[step.key].cause or "")
            for step in absent
            if step.key not in self.excused
        ]


@dataclass(frozen=True)
class Phase:
    title: str
    # The names in the keys of its steps.
    keys: Sequence[str]
    # It is shown only in a run that has such steps.
    optional: bool = False


@dataclass(frozen=True)
class FlowType:
    """What a flow declares about itself. Validation, the Convene form and the run page's phases follow from it."""

    name: str
    title: str
    advance: Callable[[Script], None]
    phases: Sequence[Phase]
    # The fields of a run's input that apply to it, besides the common ones.
    options: Sequence[str] = ()
    # What its gate reviews by default. With none it has no gate, and its outcome is that of its vote.
    dimensions: tuple[str, ...] = ()
    # Its own agents make the change that its gate judges.
    plans: bool = False
    # The fewest voting seats that it can have, and how many a model fills if there are fewer.
    fewest_seats: int = 0
    usual_seats: int = 0
    # The hive's by default.
    strategy: Strategy | None = None

    def takes(self, option: str) -> bool:
        return option in COMMON_OPTIONS or option in self.options

    def phase_of(self, key: str) -> str:
        name = StepKey(key).name
        return next((phase.title for phase in self.phases if name in phase.keys), LAST_PHASE)
