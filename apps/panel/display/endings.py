"""The ways in which a person may end a proposal now, by the service's own check."""

from apps.decisions import closing
from apps.decisions.models import Proposal
from apps.decisions.rules.tally import Status
from apps.decisions.schemas import ProposalOut
from apps.hives.models import Agent
from apps.panel.safeguards.offers import allowed

ENDINGS = {"ratify": Status.DECIDED, "veto": Status.VETOED, "cancel": Status.CANCELLED}


def open_to(viewer: Agent, proposal: ProposalOut) -> set[str]:
    if proposal.closed_at or viewer.hive.archived:
        return set()
    row = Proposal.objects.defer("value").get(id=proposal.id)
    return {verb for verb, status in ENDINGS.items() if allowed(closing.require_may_end, viewer, row, status)}
