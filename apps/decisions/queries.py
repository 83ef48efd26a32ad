from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.decisions.models import Proposal, Seat, Vote
from apps.decisions.rules.tally import Status
from apps.hives.errors import NotFound
from apps.hives.models import Agent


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
