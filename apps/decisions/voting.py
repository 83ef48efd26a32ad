"""Cast a ballot. The voter is the caller or, as the one exception, a seat with no token that the caller spawned."""

from collections.abc import Mapping
from uuid import UUID

from apps.decisions import closing, queries
from apps.decisions.ballot_box import SeatRow, Sitting, VoteRow
from apps.decisions.models import Proposal, Seat, Standing, Vote
from apps.decisions.opening import only_under
from apps.decisions.rules.poll import Ballot, Effect
from apps.decisions.rules.tally import ABSTAIN
from apps.decisions.schemas import BallotIn
from apps.hives.agents import roster
from apps.hives.errors import BadInput, Conflict, Forbidden
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank, Strategy, fold


def vote(actor: Agent, reference: str | UUID, spec: BallotIn, *, relaying: Agent | None = None) -> Sitting:
    actor.require(Rank.WORKER, "vote")
    voter = relaying or actor
    with changing(actor) as change:
        if relaying:
            _require_may_relay(actor, relaying)
        sitting = closing.caught_up(change, queries.find(actor, reference))
        only_under(Strategy.CRDT, sitting.proposal.strategy, version=spec.version)
        ballot = Ballot(_option(sitting, spec.choice), spec.rationale, spec.version, actor.name if relaying else None)
        effect = _cast(change, sitting, voter, ballot)
        if effect in (Effect.COUNTED, Effect.EQUIVOCATION):
            closing.save(change, sitting)
    # Raised after the commit: the bar must stand although the ballot is refused.
    if effect in (Effect.EQUIVOCATION, Effect.BARRED):
        raise Conflict(
            "equivocation",
            f"{voter.name} cast two different ballots in {sitting.proposal.label}. Under byzantine none of them "
            "counts, and the seat is barred.",
        )
    return sitting


def cast_together(change: Change, proposal: Proposal, ballots: Mapping[Agent, Ballot]) -> Sitting:
    """A run's ballots, which its agents handed in as steps."""
    sitting = Sitting.of(proposal)
    by_seat = {_take_seat(sitting, voter): ballot for voter, ballot in ballots.items()}
    sitting.poll.cast_together({seat.id: ballot for seat, ballot in by_seat.items()}, change.now)
    for seat, ballot in by_seat.items():
        _record(change, sitting, seat, ballot, Standing.COUNTED)
    closing.save(change, sitting)
    return sitting


def _cast(change: Change, sitting: Sitting, voter: Agent, ballot: Ballot) -> Effect:
    seat = _take_seat(sitting, voter)
    effect = sitting.poll.cast(seat.id, ballot, change.now)
    if effect == Effect.COUNTED:
        _record(change, sitting, seat, sitting.poll.ballots[seat.id], Standing.COUNTED)
    elif effect == Effect.LATE:
        _record_late(change, sitting, seat, ballot)
    elif effect == Effect.EQUIVOCATION:
        _void(change, sitting, seat, ballot)
    elif effect == Effect.CONFLICT:
        raise _already_voted(sitting, sitting.poll.ballots[seat.id].choice)
    return effect


def _require_may_relay(actor: Agent, voter: Agent) -> None:
    actor.require(Rank.QUEEN, "relay a ballot")
    if not roster.spawned_seats(actor.hive).filter(id=voter.id, spawned_by=actor).exists():
        raise Forbidden(
            "not_your_seat",
            f"{actor.name} may relay only for seats that it spawned and that cannot vote by themselves.",
        )


def _take_seat(sitting: Sitting, actor: Agent) -> SeatRow:
    seat = sitting.seat_of(actor)
    if seat is None:
        queen = next((seat for seat in sitting.seats if seat.queen), None)
        why = "Its seats were fixed when it opened."
        if queen and actor.is_queen:
            why = (
                f"The queen's seat is {queen.name}'s."
                if queen.name
                else "The queen's seat is for a human, unless the proposal names an agent as `queen`."
            )
        raise Forbidden("no_seat", f"{actor.name} has no seat in {sitting.proposal.label}. {why}")
    if seat.agent_id is None:
        Seat.objects.filter(id=seat.id).update(agent=actor, name=actor.name)
        sitting.seats[sitting.seats.index(seat)] = seat = seat._replace(agent_id=actor.id, name=actor.name)
    return seat


def _option(sitting: Sitting, choice: str) -> str:
    choices = {fold(option): option for option in (*sitting.proposal.options, ABSTAIN)}
    if fold(choice) not in choices:
        raise BadInput(
            "unknown_option", f"choice: {choice!r} is not an option. Choose one of: {', '.join(choices.values())}."
        )
    return choices[fold(choice)]


def _record(change: Change, sitting: Sitting, seat: SeatRow, ballot: Ballot, standing: Standing) -> None:
    proposal = sitting.proposal
    row = VoteRow(seat.id, ballot.choice, ballot.rationale, ballot.version, ballot.relayed_by, standing)
    if proposal.rule.by_plurality:
        Vote.objects.filter(seat_id=seat.id, standing=standing).delete()
    Vote.objects.create(proposal=proposal, at=change.now, **row._asdict())
    if standing != Standing.COUNTED:
        sitting.uncounted.append(row)
    how = {} if proposal.secret else {"choice": ballot.choice, "rationale": ballot.rationale}
    what = "equivocated" if standing == Standing.VOID else "voted"
    late = standing == Standing.LATE
    closing.announce(
        change, what, proposal, by=seat.name, weight=seat.weight, late=late, relayed_by=ballot.relayed_by, **how
    )


def _record_late(change: Change, sitting: Sitting, seat: SeatRow, ballot: Ballot) -> None:
    earlier = next((vote for vote in sitting.uncounted if vote.seat_id == seat.id), None)
    if earlier is None:
        _record(change, sitting, seat, ballot, Standing.LATE)
    elif earlier.choice != ballot.choice:
        if not sitting.poll.rule.by_plurality:
            raise _already_voted(sitting, earlier.choice)
        sitting.uncounted.remove(earlier)
        _record(change, sitting, seat, ballot, Standing.LATE)


def _void(change: Change, sitting: Sitting, seat: SeatRow, ballot: Ballot) -> None:
    Vote.objects.filter(seat_id=seat.id).update(standing=Standing.VOID)
    _record(change, sitting, seat, ballot, Standing.VOID)


def _already_voted(sitting: Sitting, choice: str) -> Conflict:
    return Conflict(
        "already_voted", f"This seat voted {choice} in {sitting.proposal.label}, and a ballot cannot be changed."
    )
