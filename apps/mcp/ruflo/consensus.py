"""`hive-mind_consensus`: our proposals and ballots in ruflo's words."""

import json

from apps.core.errors import Forbidden
from apps.core.fields import MAX_CONTENT
from apps.decisions import ballot_box, ballots, outcomes, proposals
from apps.decisions.ballot_box import BallotBox
from apps.decisions.models import PENDING, Proposal
from apps.decisions.rules.tally import APPROVE, REJECT, Rule, Status
from apps.decisions.schemas import BallotIn, ProposalIn, Replica
from apps.hives.agents import roster
from apps.hives.changes import changing
from apps.hives.models import Agent
from apps.hives.vocabulary import RESERVED_NAMES, Rank, Strategy
from apps.mcp.ruflo import inputs, workers
from apps.mcp.tool_sets import Reply
from hivecenter.text import clip

RECENT = 10
STATUSES = {
    Status.OPEN: "pending",
    Status.AWAITING_SIGN_OFF: "pending",
    Status.DECIDED: "approved",
    Status.DEADLOCKED: "rejected",
    Status.VETOED: "rejected",
    Status.NO_QUORUM: "failed-quorum-not-reached",
    Status.CANCELLED: "failed-quorum-not-reached",
}


def call(actor: Agent, given: inputs.Consensus) -> Reply:
    """Propose a value, vote on it, or read proposals. A queen relays each worker's ballot with its voterId."""
    actions = {"propose": propose, "vote": vote, "status": status}
    return {"action": given.action} | (
        listing(actor) if given.action == "list" else actions[given.action](actor, given)
    )


def propose(actor: Agent, given: inputs.Consensus) -> Reply:
    hive_mind = workers.running(actor)
    strategy = given.strategy or Strategy(actor.hive.strategy)
    queen = actor if actor.is_queen else workers.queen(hive_mind)
    wording = given.value if isinstance(given.value, str) else json.dumps(given.value, ensure_ascii=False)
    spec = ProposalIn(
        question=clip("" if given.value is None else wording, MAX_CONTENT) or given.type or "general",
        value=given.value,
        type=given.type,
        strategy=strategy,
        # Skills pass these whatever the strategy, and REST's refusal of a field that does nothing would break them.
        preset=given.quorum_preset if strategy == Strategy.QUORUM else None,
        term=given.term if strategy == Strategy.RAFT else None,
        queen=queen.name if queen and strategy == Strategy.WEIGHTED else None,
        timeout_seconds=given.timeout_ms and given.timeout_ms / 1000,
        round_seconds=given.round_timeout_ms and given.round_timeout_ms / 1000,
    )
    return _described(actor, BallotBox.of(proposals.propose(actor, spec)))


def vote(actor: Agent, given: inputs.Consensus) -> Reply:
    reference = inputs.needed(given.proposal_id, "proposalId")
    ballot = BallotIn(choice=APPROVE if inputs.needed(given.vote, "vote") else REJECT)
    seat = _seat_to_relay(actor, reference, given.voter_id)
    box, name = ballots.vote(actor, reference, ballot, relaying=seat), (seat or actor).name
    late = any(box.late_ballot(each) for each in box.seats if each.name == name)
    return _described(actor, box) | {"voterId": given.voter_id or name, "vote": given.vote, "seat": name, "late": late}


def status(actor: Agent, given: inputs.Consensus) -> Reply:
    outcomes.close_due(actor.hive_id)
    return _described(actor, BallotBox.of(ballot_box.find(actor, inputs.needed(given.proposal_id, "proposalId"))))


def listing(actor: Agent) -> Reply:
    outcomes.close_due(actor.hive_id)
    found = Proposal.objects.filter(hive=actor.hive)
    pending = BallotBox.of_all(found.filter(status__in=PENDING).order_by("number"))
    closed = BallotBox.of_all(found.exclude(status__in=PENDING).order_by("-closed_at")[:RECENT])
    return {
        "pending": [_described(actor, box) for box in pending],
        "recentHistory": [_described(actor, box) for box in reversed(closed)],
    }


def _described(reader: Agent, box: BallotBox) -> Reply:
    proposal, secret = box.proposal, box.proposal.secret_from(reader)
    tally = {} if secret else box.poll.tally
    resolved = proposal.status not in PENDING
    rejected = proposal.status == Status.DECIDED and proposal.winner == REJECT
    outcome = "rejected" if rejected else STATUSES[Status(proposal.status)]
    votes = {"for": tally.get(APPROVE), "against": tally.get(REJECT)}
    nodes = sum(not seat.queen for seat in box.seats)
    reply = {
        "proposalId": proposal.id,
        "type": proposal.type or "general",
        "value": proposal.value,
        "strategy": "bft" if proposal.strategy == Strategy.BYZANTINE else proposal.strategy,
        "status": outcome,
        "resolved": resolved,
        "votesFor": votes["for"],
        "votesAgainst": votes["against"],
        "required": box.poll.rule.required,
        "totalNodes": nodes,
        "timeoutAt": proposal.deadline,
        "headline": box.headline,
    }
    where_they_apply = {"term": proposal.term, "quorumPreset": proposal.preset, "advisory": proposal.advisory_reason}
    reply |= {name: value for name, value in where_they_apply.items() if value is not None}
    if resolved:
        reply |= {"result": outcome, "votes": votes, "decidedAt": proposal.closed_at}
        reply |= {"absentVoters": absent} if (absent := box.absent) else {}
    if proposal.strategy == Strategy.GOSSIP:
        settled = proposal.status in (Status.DECIDED, Status.DEADLOCKED) and not proposal.exhausted
        bound, _ = Rule(Strategy.GOSSIP, nodes).last_rounds
        reply |= {"gossipRound": proposal.round, "gossipBound": bound, "settled": settled}
        reply |= {"exhausted": True} if proposal.exhausted else {}
    if proposal.strategy == Strategy.CRDT and not secret:
        reply |= _crdt(proposals.replica(box), proposal.value)
    return reply


def _crdt(replica: Replica, value: object) -> Reply:
    approvers = replica.approvers
    verdict = value if replica.verdict.value == APPROVE else None
    return {
        "crdtState": {
            "votes": {"counts": replica.votes},
            "approvers": {
                "entries": [[name, f"{name}:{version}"] for name, version in approvers.adds.items()],
                "tombstones": [f"{name}:{seen}" for name, seen in approvers.seen.items() if name not in approvers.adds],
            },
            "verdict": {"value": verdict, "timestamp": replica.verdict.version},
        },
        "crdtVerdict": verdict,
        "crdtApprovers": approvers.members,
    }


def _seat_to_relay(actor: Agent, reference: str, voter_id: str | None) -> Agent | None:
    """Returns None if the caller votes as itself. `ballots.vote` checks whether it may relay for the seat."""
    name = voter_id or actor.name
    voter = _known(actor, reference, name)
    if voter is None or _lacks_voter_id(actor, voter):
        with changing(actor):
            voter = _known(actor, reference, name) or _vacant(actor, ballot_box.find(actor, reference), name)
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
    hive_mind = workers.state_of(actor)
    if voter_id.casefold() == hive_mind.queen_alias.casefold():
        has_her_seat = ballot_box.find(actor, reference).seats.filter(queen=True, agent=actor).exists()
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
