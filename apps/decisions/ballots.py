"""Cast a ballot. The voter is the caller or, as the one exception, a seat with no token that the caller spawned."""

from collections.abc import Mapping
from uuid import UUID

from apps.core import fast_sql, transactions
from apps.core.errors import BadInput, Conflict, Forbidden
from apps.decisions import ballot_box, outcomes
from apps.decisions.ballot_box import BallotBox, SeatRow, VoteRow
from apps.decisions.events import Equivocated, Voted
from apps.decisions.models import BallotStatus, Proposal, Seat, Vote
from apps.decisions.proposals import only_under
from apps.decisions.rules.poll import Ballot, Effect
from apps.decisions.rules.tally import ABSTAIN
from apps.decisions.schemas import BallotIn
from apps.hives.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank, Strategy, fold

SPAWNED_BY = "SELECT 1 FROM hives_agent WHERE id = %s AND spawned_by_id = %s AND removed_at IS NULL"


def vote(actor: Agent, reference: str | UUID, spec: BallotIn, *, relaying: Agent | None = None) -> BallotBox:
    actor.require(Rank.WORKER, "vote")
    voter = relaying or actor
    with changing(actor) as change:
        if relaying:
            _require_may_relay(actor, relaying)
        box = outcomes.caught_up(change, ballot_box.find(actor, reference))
        only_under(Strategy.CRDT, box.proposal.strategy, version=spec.version)
        ballot = Ballot(_option(box, spec.choice), spec.rationale, spec.version, actor.name if relaying else None)
        effect = _cast(change, box, voter, ballot)
        if effect in (Effect.COUNTED, Effect.EQUIVOCATION):
            outcomes.save(change, box)
    if effect in (Effect.EQUIVOCATION, Effect.BARRED):
        transactions.commit()  # The bar must stand although the ballot is refused.
        raise Conflict(
            "equivocation",
            f"{voter.name} cast two different ballots in {box.proposal.label}. Under byzantine none of them "
            "counts, and the seat is barred.",
        )
    return box


def cast_together(change: Change, proposal: Proposal, ballots: Mapping[Agent, Ballot]) -> BallotBox:
    """Cast all the ballots of a run's vote, which its agents handed in as steps."""
    box = BallotBox.of(proposal)
    by_seat = {_take_seat(box, voter): ballot for voter, ballot in ballots.items()}
    box.poll.cast_together({seat.id: ballot for seat, ballot in by_seat.items()}, change.now)
    fast_sql.insert([_announced(change, box, seat, ballot, BallotStatus.COUNTED) for seat, ballot in by_seat.items()])
    outcomes.save(change, box)
    return box


def _cast(change: Change, box: BallotBox, voter: Agent, ballot: Ballot) -> Effect:
    seat = _take_seat(box, voter)
    effect = box.poll.cast(seat.id, ballot, change.now)
    if effect == Effect.COUNTED:
        _record(change, box, seat, box.poll.ballots[seat.id], BallotStatus.COUNTED)
    elif effect == Effect.LATE:
        _record_late(change, box, seat, ballot)
    elif effect == Effect.EQUIVOCATION:
        Vote.objects.filter(seat_id=seat.id).update(standing=BallotStatus.VOID)
        _record(change, box, seat, ballot, BallotStatus.VOID)
    elif effect == Effect.CONFLICT:
        raise _already_voted(box, box.poll.ballots[seat.id].choice)
    return effect


def _require_may_relay(actor: Agent, voter: Agent) -> None:
    actor.require(Rank.QUEEN, "relay a ballot")
    if not fast_sql.fetch(SPAWNED_BY, voter.id, actor.id):
        raise Forbidden(
            "not_your_seat",
            f"{actor.name} may relay only for seats that it spawned and that cannot vote by themselves.",
        )


def _take_seat(box: BallotBox, actor: Agent) -> SeatRow:
    seat = box.seat_of(actor)
    if seat is None:
        queen = next((seat for seat in box.seats if seat.queen), None)
        why = "Its seats were fixed when it opened."
        if queen and actor.is_queen:
            why = (
                f"The queen's seat is {queen.name}'s."
                if queen.name
                else "The queen's seat is for a human, unless the proposal names an agent as its queen."
            )
        raise Forbidden("no_seat", f"{actor.name} has no seat in {box.proposal.label}. {why}")
    if seat.agent_id is None:
        Seat.objects.filter(id=seat.id).update(agent=actor, name=actor.name)
        box.seats[box.seats.index(seat)] = seat = seat._replace(agent_id=actor.id, name=actor.name)
    return seat


def _option(box: BallotBox, choice: str) -> str:
    choices = {fold(option): option for option in (*box.proposal.options, ABSTAIN)}
    if fold(choice) not in choices:
        raise BadInput(
            "unknown_option", f"choice: {choice!r} is not an option. Choose one of: {', '.join(choices.values())}."
        )
    return choices[fold(choice)]


def _record(change: Change, box: BallotBox, seat: SeatRow, ballot: Ballot, standing: BallotStatus) -> None:
    if box.proposal.rule.by_plurality:
        Vote.objects.filter(seat_id=seat.id, standing=standing).delete()
    fast_sql.insert([_announced(change, box, seat, ballot, standing)])


def _announced(change: Change, box: BallotBox, seat: SeatRow, ballot: Ballot, standing: BallotStatus) -> Vote:
    """The caller stores it."""
    proposal = box.proposal
    row = VoteRow(seat.id, ballot.choice, ballot.rationale, ballot.version, ballot.relayed_by, standing)
    if standing != BallotStatus.COUNTED:
        box.uncounted.append(row)
    how = {} if proposal.secret else {"choice": ballot.choice, "rationale": ballot.rationale}
    what = Equivocated if standing == BallotStatus.VOID else Voted
    late = standing == BallotStatus.LATE
    outcomes.announce(
        change, what, proposal, by=seat.name, weight=seat.weight, late=late, relayed_by=ballot.relayed_by, **how
    )
    return Vote(proposal_id=proposal.id, at=change.now, **row._asdict())


def _record_late(change: Change, box: BallotBox, seat: SeatRow, ballot: Ballot) -> None:
    earlier = next((vote for vote in box.uncounted if vote.seat_id == seat.id), None)
    if earlier is None:
        _record(change, box, seat, ballot, BallotStatus.LATE)
    elif earlier.choice != ballot.choice:
        if not box.poll.rule.by_plurality:
            raise _already_voted(box, earlier.choice)
        box.uncounted.remove(earlier)
        _record(change, box, seat, ballot, BallotStatus.LATE)


def _already_voted(box: BallotBox, choice: str) -> Conflict:
    return Conflict(
        "already_voted", f"This seat voted {choice} in {box.proposal.label}, and a ballot cannot be changed."
    )
