"""Where proposals meet memory: disputes that go to a vote, and citations that are retracted."""

from uuid import UUID

from apps.decisions import closing, opening
from apps.decisions.models import PENDING, Proposal
from apps.decisions.rules.tally import Rule
from apps.decisions.schemas import ProposalIn
from apps.hives.errors import Conflict
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent, Event
from apps.hives.vocabulary import SERVER, Rank, Strategy
from apps.memory.entries import queries, retraction, trust
from apps.memory.models import Status

KEEP, RETRACT = "keep", "retract"


def put_to_vote(actor: Agent, reference: str | UUID) -> Proposal:
    """The workers who can see a disputed entry vote on it. The question is public, so it only names the entry."""
    actor.require(Rank.QUEEN, "put a dispute to a vote", human=True)
    with changing(actor) as change:
        closing.catch_up_all(change)
        entry = queries.find(actor, reference)
        if entry.status_at(change.now) != Status.DISPUTED:
            raise Conflict("not_disputed", f"{entry.label} is {entry.status_at(change.now)}, not disputed.")
        if pending := Proposal.objects.filter(settles=entry, status__in=PENDING).first():
            raise Conflict("already_in_vote", f"{pending.label} is already deciding on {entry.label}.")
        spec = ProposalIn(
            question=f"Keep or retract the disputed entry {entry.label}?",
            options=[KEEP, RETRACT],
            voters=[agent.name for agent in change.hive.agents.workers() if agent.member.sees(entry.audience)],
            cites=[entry.label],
            # These strategies only advise, so their result needs a human to carry it out.
            sign_off=Rule(Strategy(change.hive.strategy), 0).by_plurality,
        )
        proposal = opening.open_within(change, actor, spec)
        proposal.settles = entry
        proposal.save(update_fields=["settles"])
    return proposal


def settle_dispute(change: Change, closed: Event) -> None:
    proposal = Proposal.objects.filter(id=closed.subject, ratified=True).exclude(settles=None).first()
    if proposal and proposal.settles and proposal.settles.status_at(change.now) == Status.DISPUTED:
        act = trust.keep if proposal.winner == KEEP else retraction.retract_within
        with change.acting_as(SERVER):
            act(change, proposal.settles, f"Decided in {proposal.label}.")


def flag_citers(change: Change, retracted: Event) -> None:
    for proposal in Proposal.objects.filter(hive=change.hive, cites__contains=[retracted.subject]).exclude(
        settles=UUID(retracted.subject)
    ):
        closing.announce(change, "flagged", proposal, cause="An entry that it cites was retracted.")
