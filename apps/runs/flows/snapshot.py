"""What a flow reads: the run's options, and how its steps and votes have ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from apps.decisions.rules.tally import APPROVE, DEFAULT_OPTIONS, Status
from apps.hives.vocabulary import QueenType
from apps.runs.review.gate import Check, Finding
from apps.runs.steps.kinds import StepKey
from apps.runs.steps.outputs import Evidence
from apps.runs.team.personas import RunSeat


@dataclass(frozen=True)
class Dimension:
    name: str
    focus: str


@dataclass(frozen=True)
class Size:
    """Of a change. Its lines are those that it adds and those that it removes."""

    lines: int
    files: int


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
        return StepKey.of("group", self.name)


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


class Feedback(BaseModel):
    """What a pull request asks for, and its branch as it stood then."""

    keys: list[str]
    problems: list[str]
    failed_checks: list[dict[str, Any]]
    head: str
    base_commit: str
    diff: str
    conflicts: list[str]


class MergeRequest(BaseModel):
    """What the merge step is given, fixed when it was asked for."""

    by: str
    pull_request: bool
    base: str | None
    base_commit: str | None
    branch: str | None
    message: str
    body: str
    # That of the verdict. A request that was stored by release 0.2.0 has none.
    diff_sha256: str | None = None
    # No human asked for it.
    unattended: bool = False
    # Of the runs that were chosen together with it: those whose turn comes first, and those that must be merged first.
    after: list[str] = []
    needs: list[str] = []
    # It asks to undo the merge that is on record as this commit.
    reverts: str | None = None
    # The pull request to add to, and the commit of its branch that the diff accounts for.
    url: str | None = None
    onto: str | None = None
    # It asks for a fix round in place of a merge step. A later request pushes the result.
    feedback: Feedback | None = None
    # The pull request ended before this was pushed, so what came of it is no part of the run's change.
    dropped: bool = False

    @property
    def for_the_step(self) -> dict[str, Any]:
        return self.model_dump(exclude={"by", "after", "needs", "feedback", "dropped"})


class Question(BaseModel):
    """What the queen asked these seats while their vote waited for her."""

    text: str
    by: str
    to: list[str]
    at: datetime


class SentBack(BaseModel):
    """The change that a run takes over from the one that was sent back."""

    run: str
    diff: str
    work: str | None
    blocked_by: list[str]
    findings: list[Finding]
    finding_count: int
    failed_checks: list[dict[str, Any]]
    # It is only to be judged again, on today's base. Its diff applies to the commit `written_on`.
    recheck: bool = False
    written_on: str | None = None


@dataclass(frozen=True)
class Snapshot:
    objective: str
    dimensions: Sequence[Dimension] = ()
    ended: Mapping[str, Ended] = field(default_factory=dict)
    results: Mapping[str, Result] = field(default_factory=dict)
    diff: str | None = None
    text: str | None = None
    trigger_paths: Mapping[str, Sequence[str]] = field(default_factory=dict)
    dimensions_named: bool = True
    done_when: Sequence[str] = ()
    # Its writers are to change a repository, so there is nothing to review if they change no file.
    in_repository: bool = False
    small: bool = False
    small_limits: Size | None = None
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
    # The question has no options until the seats' answers have been framed.
    open: bool = False
    questions: Sequence[Question] = ()
    # Every agent has gone silent while the vote waited, so none would come to sum it up.
    deserted: bool = False
    # A worker runs the repository's checks for this run, or else whoever started it has run them.
    checked: bool = False
    given_checks: Sequence[Check] = ()
    given_evidence: Evidence | None = None
    fix_rounds: int | None = None
    violations_block: bool = False
    # The most of a diff that one review is shown. With none it is shown whole.
    part_chars: int | None = None
    sent_back: SentBack | None = None
    merge_requests: Sequence[MergeRequest] = ()
