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
    name = voter_id or actor.name
    voter = _known(actor, reference, name)
    if voter is None or _lacks_voter_id(actor, voter):
        with state.at_once(actor):
            voter = _known(actor, reference, name) or _vacant(actor, queries.find(actor, reference), name)
            workers.refuse_if_failed(voter)
            if _lacks_voter_id(actor, voter):
                worker = workers.record(voter)
                worker.voter = name
                worker.save()
    workers.refuse_if_failed(voter)
    return None if voter == actor else voter


def _lacks_voter_id(actor: Agent, voter: Agent) -> bool:
    return voter.spawned_by_id == actor.id and workers.record(voter).voter is None


def _known(actor: Agent, reference: str, voter_id: str) -> Agent | None:
    if voter_id.casefold() == actor.name.casefold():
        return actor
    hive_mind = state.of(actor)
    if voter_id.casefold() == hive_mind.queen_alias.casefold():
        has_her_seat = queries.find(actor, reference).seats.filter(queen=True, agent=actor).exists()
        return actor if has_her_seat else hive_mind.queen
    return workers.called(actor.hive, voter_id)


def _vacant(actor: Agent, proposal: Proposal, voter_id: str) -> Agent:
    seats = proposal.seats.all()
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
