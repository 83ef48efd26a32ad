from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from pydantic import AfterValidator, Field

from apps.core.fields import Content, Count, Input, Json, Label, Line, Name, Output, Prose, Seconds, Several
from apps.core.messages import Message, literal
from apps.core.paging import PageQuery
from apps.decisions.models import BallotStatus
from apps.decisions.rules.tally import ABSTAIN, DEFAULT_OPTIONS, Preset, Status
from apps.hives.vocabulary import Strategy, fold


def _distinct_options(options: list[str]) -> list[str]:
    spellings = [fold(option) for option in options]
    if ABSTAIN in spellings:
        raise ValueError(Message(literal("abstain"), " is always possible and cannot be an option"))
    if len(set(spellings)) < len(options):
        raise ValueError(Message("must differ in more than letter case, ", literal("-"), " and ", literal("_")))
    return spellings if set(spellings) == set(DEFAULT_OPTIONS) else options


OptionList = Annotated[list[Line], Field(min_length=2, max_length=26), AfterValidator(_distinct_options)]


class Framing(Input):
    """What fixes a proposal's seats and threshold."""

    options: OptionList | None = None
    strategy: Strategy | None = Field(None, description="The hive's by default.")
    preset: Preset | None = None
    voters: Several[Name] | None = Field(None, description="Every worker by default.")
    queen: Name | None = Field(None, description="Reserves the queen's seat for this queen or admin.")


class ProposalIn(Framing):
    question: Content
    value: Json = None
    type: Label | None = None
    term: Count | None = None
    cites: Several[Line] | None = Field(
        None, description="Entries that it rests on. If one is retracted, the proposal is flagged."
    )
    supersedes: Line | None = Field(None, description="An earlier proposal that this one replaces if it is decided.")
    sealed: bool = Field(False, description="Until it ends, agents learn who has voted but not how.")
    sign_off: bool = Field(False, description="A winning tally waits for a human to ratify or veto it.")
    timeout_seconds: Seconds | None = Field(None, description="3600 by default.")
    round_seconds: Seconds | None = Field(None, description="5 by default.")


class Threshold(Output):
    strategy: Strategy
    voters: list[str]
    required: int
    total_weight: int
    rule: str
    warning: str | None
    advisory_reason: str | None


class BallotIn(Input):
    choice: Line
    rationale: Prose | None = None
    version: Count | None = None


class ProposalQuery(PageQuery):
    status: Status | None = None
    type: Label | None = None


class Uncounted(Output):
    choice: str
    rationale: str | None
    standing: BallotStatus


class SeatOut(Output):
    agent: str | None = Field(description="Null for a queen's seat that nobody has taken.")
    weight: int
    queen: bool
    voted: bool
    choice: str | None
    rationale: str | None
    version: int | None
    relayed_by: str | None = Field(description="The queen who cast it for a seat that has no token.")
    late: bool
    equivocating: bool
    uncounted: list[Uncounted] = Field(description="Voided ballots, and a change of mind after the close.")


class Choice(Output):
    choice: str
    status: Status
    winner: str | None
    effect: str


class Register(Output):
    value: str | None
    version: int


class ApproverSet(Output):
    members: list[str]
    adds: dict[str, int] = Field(description="The version under which each member approves.")
    seen: dict[str, int] = Field(description="Each seat's latest version. Any other add up to it is removed.")


class Replica(Output):
    votes: dict[str, int] = Field(description="A grow-only counter: 1 for each seat that has voted.")
    approvers: ApproverSet
    verdict: Register


class ProposalOut(Output):
    id: UUID
    label: str
    question: str
    value: Any
    type: str | None
    proposer: str
    options: list[str]
    strategy: Strategy
    preset: Preset | None
    term: int | None
    rule: str
    required: int
    total_weight: int
    sealed: bool
    sign_off: bool
    casting_vote: bool = Field(description="A council's seats are split, so the option that the queen chooses wins.")
    advisory: bool
    advisory_reason: str | None
    status: Status
    needs_human: bool
    headline: str
    winner: str | None
    tally: dict[str, int] = Field(description="Empty for agents while it is sealed.")
    absent: list[str]
    seats: list[SeatOut]
    my_choices: list[Choice] = Field(description="What each of the caller's choices would do now.")
    round: int | None
    exhausted: bool
    crdt: Replica | None
    cites: list[UUID]
    retracted_cites: list[UUID]
    flagged: bool = Field(description="An entry that it cites has been retracted.")
    ratified: bool
    entry: UUID | None = Field(description="The decision entry.")
    supersedes: UUID | None
    superseded_by: UUID | None
    closed_by: str | None
    reason: str | None
    created_at: datetime
    deadline: datetime | None = Field(description="Null for a run's vote, which waits for the queen.")
    closed_at: datetime | None
