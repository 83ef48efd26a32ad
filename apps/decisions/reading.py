"""Get and list proposals, and tell the lower apps what agents owe and wait for."""

import json
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from apps.decisions import closing, presenting, queries
from apps.decisions.ballot_box import BallotBox
from apps.decisions.models import PENDING, Proposal
from apps.decisions.rules.tally import Status
from apps.decisions.schemas import ProposalOut, ProposalQuery
from apps.hives.agents.presence import Activity
from apps.hives.database import paging
from apps.hives.events import waiting
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import State
from apps.memory.briefings.layout import Item, Section

OPEN_BALLOTS = "Your open ballots"


def get(reader: Agent, reference: str | UUID) -> ProposalOut:
    closing.close_due(reader.hive_id)
    return presenting.proposal(reader, BallotBox.of(queries.find(reader, reference)))


async def wait_for(reader: Agent, reference: str | UUID, seconds: float, *, until_closed: bool) -> ProposalOut:
    """Until it closes or needs a human. One who starts waiting when only the queen is left is waiting for her."""
    looks: list[bool] = []

    def released(proposal: ProposalOut) -> bool:
        looks.append(proposal.needs_human)
        called = proposal.status == Status.AWAITING_SIGN_OFF or (looks[-1] and not looks[0])
        return proposal.status not in PENDING or (called and not until_closed)

    return await waiting.until(reader, seconds, lambda: get(reader, reference), released)


def listing(reader: Agent, query: ProposalQuery) -> paging.Page[ProposalOut]:
    closing.close_due(reader.hive_id)
    filters = query.model_dump(include={"status", "type"}, exclude_none=True)
    rows, cursor = paging.cut(Proposal.objects.filter(hive=reader.hive, **filters), query, "-number")
    return paging.Page[ProposalOut](items=presenting.proposals(reader, BallotBox.of_all(rows)), next=cursor)


def open_ballots(reader: Agent) -> Section:
    # Every step's prompt has a briefing, and mostly nothing is open.
    if not Proposal.objects.filter(hive_id=reader.hive_id, status=Status.OPEN).exists():
        return Section(OPEN_BALLOTS, [])
    closing.close_due(reader.hive_id)
    return Section(
        OPEN_BALLOTS,
        [
            Item(
                f"[{proposal.label}] by {proposal.proposer_name} ({'human' if proposal.proposer.human else 'agent'}), "
                + (f"vote by {proposal.deadline:%Y-%m-%d %H:%M} UTC:" if proposal.deadline else "waiting for you:"),
                f"{proposal.excerpt} Options: {json.dumps(proposal.options, ensure_ascii=False)}",
            )
            for proposal in queries.awaiting_ballot(reader).select_related("proposer")[:100]
        ],
    )


def proposers_waiting(hive: Hive) -> dict[int, Activity]:
    on_human = Q(status=Status.AWAITING_SIGN_OFF) | Q(
        ~Q(deadline__lte=timezone.now()), status=Status.OPEN, awaits_queen=True
    )
    return {
        proposal.proposer_id: Activity(State.WAITING, f"{proposal.label} · For a human's decision")
        for proposal in Proposal.objects.filter(on_human, hive=hive).only("number", "proposer")
    }
