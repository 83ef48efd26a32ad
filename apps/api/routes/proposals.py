"""Proposals and ballots."""

from ninja import Query, Router
from pydantic import Field

from apps.api.calls import AgentRequest
from apps.api.parameters import NO_REASON, Waiting
from apps.core.paging import Page
from apps.decisions import ballots, evidence, outcomes, proposals
from apps.decisions.ballot_box import BallotBox
from apps.decisions.schemas import BallotIn, Framing, ProposalIn, ProposalOut, ProposalQuery, Threshold
from apps.memory.schemas import Reason

router = Router(tags=["Decisions"])
AS_USUAL = Framing()


class ProposalWait(Waiting):
    until_closed: bool = Field(False, description="Go on waiting while it needs a human.")


@router.post("/proposals", operation_id="open_proposal", response={201: ProposalOut})
def open_proposal(request: AgentRequest, body: ProposalIn) -> ProposalOut:
    """Its seats and its strategy are fixed from now on."""
    return proposals.present(request.auth, BallotBox.of(proposals.propose(request.auth, body)))


@router.get("/proposals", operation_id="list_proposals", response=Page[ProposalOut])
def list_proposals(request: AgentRequest, query: Query[ProposalQuery]) -> Page[ProposalOut]:
    """The latest first."""
    return proposals.listing(request.auth, query)


@router.post("/proposals/threshold", operation_id="preview_threshold", response=Threshold)
def preview_threshold(request: AgentRequest, body: Framing = AS_USUAL) -> Threshold:
    """What a proposal would need. Opens nothing."""
    return proposals.threshold(request.auth, body)


@router.get("/proposals/{proposal_id}", operation_id="get_proposal", response=ProposalOut)
async def get_proposal(request: AgentRequest, proposal_id: str, query: Query[ProposalWait]) -> ProposalOut:
    """`wait` lasts until it closes or needs a human. With `until_closed`, only until it closes."""
    return await proposals.wait_for(request.auth, proposal_id, query.wait, until_closed=query.until_closed)


@router.post("/proposals/{proposal_id}/votes", operation_id="vote", response=ProposalOut)
def vote(request: AgentRequest, proposal_id: str, body: BallotIn) -> ProposalOut:
    """Casts the caller's own ballot."""
    return proposals.present(request.auth, ballots.vote(request.auth, proposal_id, body))


@router.post("/proposals/{proposal_id}/ratify", operation_id="ratify", response=ProposalOut)
def ratify(request: AgentRequest, proposal_id: str, body: Reason = NO_REASON) -> ProposalOut:
    """Signs off a result that waits for a human, or that only advises."""
    return proposals.present(request.auth, outcomes.ratify(request.auth, proposal_id, body.reason))


@router.post("/proposals/{proposal_id}/veto", operation_id="veto", response=ProposalOut)
def veto(request: AgentRequest, proposal_id: str, body: Reason = NO_REASON) -> ProposalOut:
    """Ends any proposal that has not closed."""
    return proposals.present(request.auth, outcomes.veto(request.auth, proposal_id, body.reason))


@router.post("/proposals/{proposal_id}/cancel", operation_id="cancel", response=ProposalOut)
def cancel(request: AgentRequest, proposal_id: str, body: Reason = NO_REASON) -> ProposalOut:
    """For its proposer or a queen, while it is open."""
    return proposals.present(request.auth, outcomes.cancel(request.auth, proposal_id, body.reason))


@router.post("/entries/{entry_id}/vote", operation_id="put_dispute_to_vote", response={201: ProposalOut})
def put_dispute_to_vote(request: AgentRequest, entry_id: str) -> ProposalOut:
    """The workers who see a disputed entry choose `keep` or `retract`."""
    return proposals.present(request.auth, BallotBox.of(evidence.put_to_vote(request.auth, entry_id)))
