"""A proposal with its seats and ballots loaded, and the poll that they amount to."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.core import fast_sql
from apps.core.errors import NotFound
from apps.decisions.models import BallotStatus, Proposal, Seat, Vote
from apps.decisions.rules import wording
from apps.decisions.rules.poll import Ballot, Poll
from apps.decisions.rules.tally import Outcome, Status
from apps.hives.models import Agent


# These are plain tuples, because building a model for each of 100 seats would be most of a ballot's cost.
class SeatRow(NamedTuple):
    id: int
    agent_id: int | None
    name: str | None
    weight: int
    queen: bool


class VoteRow(NamedTuple):
    seat_id: int
    choice: str
    rationale: str | None
    version: int | None
    relayed_by: str | None
    standing: str


SEATS = f"SELECT proposal_id, {', '.join(SeatRow._fields)} FROM decisions_seat WHERE proposal_id = ANY(%s) ORDER BY id"
VOTES = f"SELECT proposal_id, {', '.join(VoteRow._fields)} FROM decisions_vote WHERE proposal_id = ANY(%s) ORDER BY id"


class BallotBox:
    def __init__(self, proposal: Proposal, seats: list[SeatRow], votes: list[VoteRow]) -> None:
        self.proposal = proposal
        self.seats = seats
        # These are the late and void ballots. The poll holds the counted ones.
        self.uncounted = [vote for vote in votes if vote.standing != BallotStatus.COUNTED]
        self.poll = Poll(
            proposal.rule,
            weights={seat.id: seat.weight for seat in seats},
            deadline=proposal.deadline,
            round_length=timedelta(seconds=proposal.round_seconds),
            ballots={vote.seat_id: Ballot(*vote[1:-1]) for vote in votes if vote.standing == BallotStatus.COUNTED},
            barred={vote.seat_id for vote in self.uncounted if vote.standing == BallotStatus.VOID},
            round=proposal.round,
            round_ends_at=proposal.round_ends_at,
            changed_at=proposal.changed_at,
            outcome=None if proposal.status == Status.OPEN else Outcome(Status(proposal.status), proposal.winner),
            last_seats=None if proposal.deadline else frozenset(seat.id for seat in seats if seat.queen),
            casting_vote=proposal.casting_vote,
        )

    @classmethod
    def of(cls, proposal: Proposal) -> "BallotBox":
        return cls.of_all([proposal])[0]

    @classmethod
    def of_all(cls, proposals: Iterable[Proposal]) -> list["BallotBox"]:
        proposals = list(proposals)
        seats, votes = defaultdict(list), defaultdict(list)
        if ids := [proposal.id for proposal in proposals]:
            for proposal_id, *row in fast_sql.fetch(SEATS, ids):
                seats[proposal_id].append(SeatRow(*row))
            for proposal_id, *row in fast_sql.fetch(VOTES, ids):
                votes[proposal_id].append(VoteRow(*row))
        return [cls(proposal, seats[proposal.id], votes[proposal.id]) for proposal in proposals]

    @property
    def absent(self) -> list[str]:
        """The names of the seats that cast no counted ballot. A seat that equivocated is not absent."""
        if self.proposal.absent_at_close is not None:
            return self.proposal.absent_at_close
        heard = self.poll.ballots.keys() | self.poll.barred
        return [seat.name for seat in self.seats if seat.name and seat.id not in heard]

    @property
    def headline(self) -> str:
        absent = self.absent
        vacant = any(seat.queen and seat.id not in self.poll.ballots and seat.name not in absent for seat in self.seats)
        missing = [*absent, "the queen"] if vacant else absent
        return wording.headline(self.poll, Status(self.proposal.status), self.proposal.winner, missing)

    @property
    def by_casting_vote(self) -> bool:
        """The seats are split, so whichever option the queen chooses wins, or has won."""
        poll, queen = self.poll, next((seat.id for seat in self.seats if seat.queen), None)
        if poll.outcome or not (poll.casting_vote and queen):
            return bool(self.proposal.winner) and poll.needs_casting_vote
        return any(poll.supposing(queen, each, timezone.now()).needs_casting_vote for each in poll.rule.options)

    def seat_of(self, agent: Agent) -> SeatRow | None:
        """The agent's own seat, or the vacant queen's seat for a human who may take it."""
        own = next((seat for seat in self.seats if seat.agent_id == agent.id), None)
        if own is None and agent.human and agent.is_queen:
            return next((seat for seat in self.seats if seat.agent_id is None), None)
        return own

    def late_ballot(self, seat: SeatRow) -> VoteRow | None:
        """The seat's ballot, if it cast none in time."""
        first = next((vote for vote in self.uncounted if vote.seat_id == seat.id), None)
        return first if first and first.standing == BallotStatus.LATE and seat.id not in self.poll.ballots else None

    def seat_queen(self) -> None:
        """For the casting vote under a strategy with no queen's seat. It has no weight, so the threshold stays."""
        seat = Seat.objects.create(proposal=self.proposal, weight=0, queen=True)
        self.seats.append(SeatRow(seat.id, None, None, seat.weight, seat.queen))
        self.poll.weights[seat.id], self.poll.last_seats = seat.weight, frozenset([seat.id])

    def may_vote(self, seat: SeatRow) -> bool:
        poll = self.poll
        if poll.last_seats is not None and seat.id not in poll.last_seats:
            return False
        return (
            not poll.outcome and seat.id not in poll.barred and (poll.rule.by_plurality or seat.id not in poll.ballots)
        )


def find(reader: Agent, reference: str | UUID) -> Proposal:
    if proposal := Proposal.in_hive(reader.hive_id, reference):
        return proposal
    raise NotFound("proposal_not_found", f"This hive has no proposal {str(reference)[:60]!r}.")


def awaiting_ballot(agent: Agent) -> QuerySet[Proposal]:
    """Open proposals in which the agent could vote and has not, the soonest deadline first."""
    mine = Q(agent=agent)
    if agent.human and agent.is_queen:
        mine |= Q(~Exists(Seat.objects.filter(proposal=OuterRef("proposal"), agent=agent)), agent=None)
    seats = Seat.objects.filter(mine, ~Exists(Vote.objects.filter(seat=OuterRef("id"))), proposal=OuterRef("id"))
    in_time = Q(Exists(seats), deadline__gt=timezone.now()) | Q(Exists(seats.filter(queen=True)), deadline=None)
    proposals = Proposal.objects.filter(in_time, hive_id=agent.hive_id, status=Status.OPEN)
    return proposals.order_by("deadline")
