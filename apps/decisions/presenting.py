"""Proposals as a given reader may see them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.utils import timezone

from apps.decisions.ballot_box import BallotBox, VoteRow
from apps.decisions.models import BallotStatus
from apps.decisions.rules import tally, wording
from apps.decisions.rules.tally import ABSTAIN, APPROVE, Status
from apps.decisions.schemas import ApproverSet, Choice, ProposalOut, Register, Replica
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank, Strategy
from apps.memory.models import Entry, EntryStatus

COPIED = (
    *("id", "label", "question", "value", "type", "options", "strategy", "preset", "term", "sealed", "sign_off"),
    *("advisory_reason", "status", "needs_human", "winner", "exhausted", "ratified", "closed_by", "reason"),
    *("created_at", "deadline", "closed_at"),
)


def proposal(reader: Agent, sitting: BallotBox) -> ProposalOut:
    return proposals(reader, [sitting])[0]


def proposals(reader: Agent, sittings: Sequence[BallotBox]) -> list[ProposalOut]:
    ids = {link for sitting in sittings for link in sitting.proposal.cites}
    cited = Entry.objects.only("status", "audience").in_bulk(ids) if ids else {}
    return [_present(reader, sitting, cited) for sitting in sittings]


def _present(reader: Agent, box: BallotBox, cited: dict[UUID, Entry]) -> ProposalOut:
    row, poll = box.proposal, box.poll
    secret = row.secret and not reader.human
    cites = [link for link in row.cites if link in cited and reader.member.sees(cited[link].audience)]
    retracted = [
        link
        for link in row.cites
        if link in cited and cited[link].status == EntryStatus.RETRACTED and link != row.settles_id
    ]
    return ProposalOut.model_validate(
        {name: getattr(row, name) for name in COPIED}
        | {
            "proposer": row.proposer_name,
            "rule": wording.rule(poll.rule),
            "required": poll.rule.required,
            "total_weight": poll.rule.total_weight,
            "advisory": row.advisory_reason is not None,
            "headline": box.headline,
            "tally": {} if secret else poll.tally,
            "absent": box.absent,
            "seats": _seats(reader, box, secret),
            "my_choices": [] if secret else _choices(reader, box),
            "round": row.round if row.strategy == Strategy.GOSSIP else None,
            "crdt": _replica(box) if row.strategy == Strategy.CRDT and not secret else None,
            "cites": cites,
            "retracted_cites": [link for link in retracted if link in cites],
            "flagged": bool(retracted),
            "entry": row.entry_id,
            "supersedes": row.supersedes_id,
            "superseded_by": row.superseded_by_id,
        }
    )


def _seats(reader: Agent, box: BallotBox, secret: bool) -> list[dict[str, Any]]:
    uncounted: dict[int, list[VoteRow]] = defaultdict(list)
    for vote in box.uncounted:
        uncounted[vote.seat_id].append(vote)
    seats = []
    for seat in box.seats:
        others = uncounted.get(seat.id, [])
        counted = box.poll.ballots.get(seat.id)
        late = others[0] if others and not counted and others[0].standing == BallotStatus.LATE else None
        hidden = secret and seat.agent_id != reader.id
        shown = None if hidden else counted or late
        seats.append(
            {
                "agent": seat.name,
                "weight": seat.weight,
                "queen": seat.queen,
                "voted": bool(counted or others),
                "choice": shown and shown.choice,
                "rationale": shown and shown.rationale,
                "version": shown and shown.version,
                "relayed_by": shown and shown.relayed_by,
                "late": late is not None,
                "equivocating": seat.id in box.poll.barred,
                "uncounted": [] if hidden or late else others,
            }
        )
    return seats


def _choices(reader: Agent, box: BallotBox) -> list[Choice]:
    seat = box.seat_of(reader)
    if seat is None or not box.may_vote(seat) or not reader.has(Rank.WORKER):
        return []
    choices = []
    for choice in (*box.proposal.options, ABSTAIN):
        after = box.poll.supposing(seat.id, choice, timezone.now())
        status, winner = (after.outcome.status, after.outcome.winner) if after.outcome else (Status.OPEN, None)
        if winner and box.proposal.sign_off:
            status = Status.AWAITING_SIGN_OFF
        choices.append(Choice(choice=choice, status=status, winner=winner, effect=wording.effect(after, choice)))
    return choices


def _replica(box: BallotBox) -> Replica:
    """Three views of the seats' highest ballots. Being functions of that state, they converge as it does."""
    poll = box.poll
    ballots = {seat.name: poll.ballots[seat.id] for seat in box.seats if seat.name and seat.id in poll.ballots}
    seen = {name: ballot.version or 0 for name, ballot in ballots.items()}
    adds = {name: seen[name] for name, ballot in ballots.items() if ballot.choice == APPROVE}
    leading = tally.by_plurality(poll.rule, poll.tally, len(ballots)).winner
    return Replica(
        votes=dict.fromkeys(ballots, 1),
        approvers=ApproverSet(members=list(adds), adds=adds, seen=seen),
        verdict=Register(value=leading, version=sum(seen.values())),
    )
