"""Whose ballot a `voterId` stands for."""

from apps.decisions import queries
from apps.decisions.models import Proposal
from apps.hives.agents import roster
from apps.hives.errors import Forbidden
from apps.hives.models import Agent
from apps.hives.vocabulary import RESERVED_NAMES, Rank
from apps.mcp.ruflo import state, workers


def seat_to_relay(actor: Agent, reference: str, voter_id: str | None) -> Agent | None:
    """None if the caller votes as itself. Whether it may relay for the seat is for `voting` to say."""
    with state.at_once(actor):
        voter = _voter(actor, queries.find(actor, reference), voter_id or actor.name)
        workers.refuse_if_failed(voter)
        if voter == actor:
            return None
        worker = workers.record(voter)
        if worker.voter is None and voter.spawned_by_id == actor.id:
            worker.voter = voter_id
            worker.save()
        return voter


def _voter(actor: Agent, proposal: Proposal, voter_id: str) -> Agent:
    hive_mind, seats = state.of(actor), proposal.seats.all()
    if voter_id.casefold() == actor.name.casefold():
        return actor
    if voter_id.casefold() == hive_mind.queen_alias.casefold():
        return actor if seats.filter(queen=True, agent=actor).exists() else hive_mind.queen
    if known := workers.called(actor.hive, voter_id):
        return known
    actor.require(Rank.QUEEN, "vote under another name than your own")
    someone_else = voter_id.casefold() in RESERVED_NAMES or seats.filter(name__iexact=voter_id).exists()
    vacant = roster.spawned_seats(actor.hive).filter(
        spawned_by=actor, ruflo__voter=None, id__in=seats.filter(votes=None).values("agent")
    )
    if someone_else or not (seat := vacant.first()):
        raise Forbidden(
            "no_seat",
            f"{voter_id!r} has no seat in {proposal.label}, and none is vacant for it. Spawn a worker for each voter "
            "before you propose.",
        )
    return seat
