"""Proposals: open one, which freezes its rule and its seats, and show it to a reader."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Max, Q, QuerySet
from django.utils import timezone
from more_itertools import map_reduce

from apps.core import paging, statements
from apps.core.errors import BadInput, Conflict, NotFound
from apps.core.messages import Term, about, literal
from apps.decisions import ballot_box, outcomes
from apps.decisions.ballot_box import BallotBox
from apps.decisions.events import ProposalOpened
from apps.decisions.models import PENDING, Proposal, Seat
from apps.decisions.rules import tally, wording
from apps.decisions.rules.tally import ABSTAIN, APPROVE, DEFAULT_OPTIONS, QUEEN_WEIGHT, Preset, Rule, Status
from apps.decisions.schemas import (
    ApproverSet,
    Choice,
    Framing,
    ProposalIn,
    ProposalOut,
    ProposalQuery,
    Register,
    Replica,
    Threshold,
)
from apps.hives import long_poll
from apps.hives.agents import roster
from apps.hives.agents.roster import Activity
from apps.hives.changes import Change, changing
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank, State, Strategy
from apps.memory.briefings.layout import Item, Section
from apps.memory.entries import pins
from apps.memory.entries.queries import cited
from apps.memory.models import Entry, EntryStatus

TIMEOUT_SECONDS = 3600
ROUND_SECONDS = 5
SHORTEST_ROUND = 0.001


@dataclass(frozen=True)
class Frame:
    rule: Rule
    voters: list[Agent]
    queen: Agent | None
    advisory_reason: str | None
    casting_vote: bool = False


def threshold(actor: Agent, framing: Framing) -> Threshold:
    """What a proposal with these options and voters would need to pass. Nothing is opened."""
    frame = _frame(actor.hive, actor, framing)
    return Threshold(
        strategy=frame.rule.strategy,
        voters=[voter.name for voter in frame.voters],
        required=frame.rule.required,
        total_weight=frame.rule.total_weight,
        rule=wording.rule(frame.rule),
        warning=wording.warning(frame.rule),
        advisory_reason=frame.advisory_reason,
    )


def propose(actor: Agent, spec: ProposalIn) -> Proposal:
    actor.require(Rank.WORKER, "open a proposal")
    with changing(actor) as change:
        return open_within(change, actor, spec)


def open_within(change: Change, actor: Agent, spec: ProposalIn) -> Proposal:
    deadline = change.now + timedelta(seconds=spec.timeout_seconds or TIMEOUT_SECONDS)
    return seat(change, actor, spec, _frame(change.hive, actor, spec), deadline)


def seat(change: Change, actor: Agent, spec: ProposalIn, frame: Frame, deadline: datetime | None) -> Proposal:
    rule = frame.rule
    proposal = Proposal.objects.create(
        hive=change.hive,
        term=_term(change, rule, spec.term),
        number=change.next_number("proposal"),
        question=spec.question,
        value=spec.value,
        type=spec.type,
        cites=cited(actor, spec.cites or ()),
        supersedes=_replaced(change, actor, spec.supersedes),
        proposer=actor,
        proposer_name=actor.name,
        created_at=change.now,
        options=list(rule.options),
        strategy=rule.strategy,
        preset=rule.preset,
        workers=rule.workers,
        sealed=spec.sealed,
        sign_off=spec.sign_off,
        casting_vote=frame.casting_vote,
        deadline=deadline,
        due_at=deadline,
        round_seconds=max(SHORTEST_ROUND, spec.round_seconds or ROUND_SECONDS),
        advisory_reason=frame.advisory_reason,
        awaits_queen=not frame.voters and (frame.queen is None or frame.queen.human),
    )
    seats = [Seat(proposal=proposal, agent=voter, name=voter.name) for voter in frame.voters]
    if rule.has_queen:
        name = frame.queen.name if frame.queen else None
        seats.append(Seat(proposal=proposal, agent=frame.queen, name=name, weight=QUEEN_WEIGHT, queen=True))
    Seat.objects.bulk_create(seats)
    outcomes.announce(
        change, ProposalOpened, proposal, options=rule.options, rule=wording.rule(rule), deadline=deadline
    )
    pins.note_citations(change, actor, proposal.cites, by_decision=True)
    return proposal


def require_queen_left(members: list[Agent], voters: list[Agent], field: str) -> None:
    if all(agent in voters for agent in members if agent.human and agent.is_queen):
        raise BadInput(
            "no_queen_left", f"{field}: nobody is left to take the queen's seat. Leave a human queen out of them."
        )


def why_advisory(
    hive: Hive, actor: Agent, rule: Rule, voters: list[Agent], workers: list[Agent], usual: Strategy | None = None
) -> str | None:
    """`usual` is a strategy that the worker did not choose, besides the hive's."""
    if rule.by_plurality:
        return f"{rule.strategy} allows changes of mind."
    if actor.is_queen:
        return None
    if rule.strategy not in (hive.strategy, usual):
        return f"A worker chose {rule.strategy} over the hive's {hive.strategy}."
    return None if set(voters) == set(workers) else "A worker chose the voters."


def preset_under(strategy: Strategy, preset: Preset | None) -> Preset | None:
    only_under(Strategy.QUORUM, strategy, preset=preset)
    return (preset or Preset.MAJORITY) if strategy == Strategy.QUORUM else None


def only_under(needed: Strategy, strategy: str, **fields: object) -> None:
    """A field that would silently do nothing is refused."""
    for name, value in fields.items():
        if value is not None and strategy != needed:
            raise BadInput(
                "wrong_strategy",
                f"{name}: applies only under {needed}, and the strategy here is {strategy}. Leave it out.",
            )


def present(reader: Agent, box: BallotBox) -> ProposalOut:
    return present_all(reader, [box])[0]


def present_all(reader: Agent, boxes: Sequence[BallotBox]) -> list[ProposalOut]:
    ids = {each for box in boxes for each in box.proposal.cites}
    cited = Entry.objects.only("status", "audience").in_bulk(ids) if ids else {}
    return [_present(reader, box, cited) for box in boxes]


def get(reader: Agent, reference: str | UUID) -> ProposalOut:
    outcomes.close_due(reader.hive_id)
    return present(reader, BallotBox.of(ballot_box.find(reader, reference)))


async def wait_for(reader: Agent, reference: str | UUID, seconds: float, *, until_closed: bool) -> ProposalOut:
    """Wait until it closes or starts to need a human. If only the queen was left at the start, this waits for her."""
    looks: list[bool] = []

    def released(proposal: ProposalOut) -> bool:
        looks.append(proposal.needs_human)
        called = proposal.status == Status.AWAITING_SIGN_OFF or (looks[-1] and not looks[0])
        return proposal.status not in PENDING or (called and not until_closed)

    return await long_poll.until(reader, seconds, lambda: get(reader, reference), released)


def listing(reader: Agent, query: ProposalQuery) -> paging.Page[ProposalOut]:
    outcomes.close_due(reader.hive_id)
    filters = query.model_dump(include={"status", "type"}, exclude_none=True)
    rows, cursor = paging.cut(Proposal.objects.filter(hive=reader.hive, **filters), query, "-number")
    return paging.Page[ProposalOut](items=present_all(reader, BallotBox.of_all(rows)), next=cursor)


def open_ballots(reader: Agent) -> Section:
    items = []
    # Every step's prompt has a briefing, and usually nothing is open, so this cheap query comes first.
    if Proposal.objects.filter(hive_id=reader.hive_id, status=Status.OPEN).exists():
        outcomes.close_due(reader.hive_id)
        for each in ballot_box.awaiting_ballot(reader).select_related("proposer")[:100]:
            due = f"vote by {each.deadline:%Y-%m-%d %H:%M} UTC" if each.deadline else "waiting for you"
            lead = f"[{each.label}] by {each.proposer_name} ({'human' if each.proposer.human else 'agent'}), {due}:"
            items.append(Item(lead, f"{each.excerpt} Options: {json.dumps(each.options, ensure_ascii=False)}"))
    return Section("Your open ballots", items)


@statements.rows()
def _on_a_human(hive: Hive) -> QuerySet[Proposal, Any]:
    on_human = Q(status=Status.AWAITING_SIGN_OFF) | Q(
        ~Q(deadline__lte=timezone.now()), status=Status.OPEN, awaits_queen=True
    )
    return Proposal.objects.filter(on_human, hive=hive).values_list("proposer", "number")


def proposers_waiting(hive: Hive) -> dict[int, Activity]:
    return {
        agent: Activity(State.WAITING, f"{Proposal.PREFIX}-{number} · For a human's decision")
        for agent, number in _on_a_human(hive)
    }


def _frame(hive: Hive, actor: Agent, framing: Framing) -> Frame:
    strategy = framing.strategy or Strategy(hive.strategy)
    preset = preset_under(strategy, framing.preset)
    only_under(Strategy.WEIGHTED, strategy, queen=framing.queen)
    members = list(hive.agents.present())
    workers = [agent for agent in members if agent.is_worker]
    voters = workers if framing.voters is None else roster.all_named(members, framing.voters, "voters")
    if observers := [voter.name for voter in voters if not voter.has(Rank.WORKER)]:
        raise BadInput(
            "observer_cannot_vote",
            f"voters: {', '.join(observers)} may only read. Leave them out, or raise their rank.",
        )
    if not voters and strategy != Strategy.WEIGHTED:
        raise BadInput(
            "empty_electorate",
            f"Nobody could vote: {strategy} needs a seat. Add a worker or name ",
            Term("`voters`", "the voters"),
            ", or use ",
            literal("weighted"),
            ", where the queen may sit alone.",
        )
    queen = roster.all_named(members, [framing.queen], "queen")[0] if framing.queen else None
    if queen and (not queen.is_queen or queen in voters):
        raise BadInput(
            "not_a_queen", f"queen: {queen.name} must have the rank queen or admin, and not be among the voters too."
        )
    if strategy == Strategy.WEIGHTED and not queen:
        require_queen_left(members, voters, "voters")
    rule = Rule(strategy, len(voters), tuple(framing.options or DEFAULT_OPTIONS), preset)
    return Frame(rule, voters, queen, why_advisory(hive, actor, rule, voters, workers))


def _term(change: Change, rule: Rule, term: int | None) -> int | None:
    only_under(Strategy.RAFT, rule.strategy, term=term)
    if rule.strategy != Strategy.RAFT:
        return None
    outcomes.catch_up_all(change)
    proposals = Proposal.objects.filter(hive=change.hive)
    highest = proposals.aggregate(highest=Max("term"))["highest"] or 0
    if term is None:
        return highest + 1
    if term < highest:
        raise Conflict(
            "stale_term",
            f"Terms only rise: the hive is at term {highest}, not {term}. Leave ",
            Term("`term`", "the term"),
            " out to get the next.",
        )
    if other := proposals.filter(term=term, status__in=[*PENDING, Status.DECIDED]).first():
        raise Conflict(
            "term_in_use", f"Term {term} belongs to {other.label}, which is {other.status}. Use a later term."
        )
    return term


def _replaced(change: Change, actor: Agent, reference: str | None) -> Proposal | None:
    if reference is None:
        return None
    outcomes.catch_up_all(change)
    try:
        earlier = ballot_box.find(actor, reference)
    except NotFound as error:
        raise BadInput("unknown_proposal", about("supersedes", error.message)) from None
    if earlier.status in PENDING:
        raise Conflict("still_open", f"{earlier.label} has not closed. Cancel it, or wait for it.")
    if earlier.superseded_by:
        raise Conflict(
            "already_superseded",
            f"{earlier.superseded_by.label} superseded {earlier.label}. Supersede that one instead.",
        )
    return earlier


def _present(reader: Agent, box: BallotBox, cited: dict[UUID, Entry]) -> ProposalOut:
    row, poll = box.proposal, box.poll
    secret = row.secret_from(reader)
    entries = [cited[each] for each in row.cites if each in cited]
    cites = [entry.id for entry in entries if reader.member.sees(entry.audience)]
    retracted = [entry.id for entry in entries if entry.status == EntryStatus.RETRACTED and entry.id != row.settles_id]
    return ProposalOut.from_row(
        row,
        proposer=row.proposer_name,
        rule=wording.rule(poll.rule),
        required=poll.rule.required,
        total_weight=poll.rule.total_weight,
        advisory=row.advisory_reason is not None,
        headline=box.headline,
        casting_vote=not secret and box.by_casting_vote,
        tally={} if secret else poll.tally,
        absent=box.absent,
        seats=_seats(reader, box, secret),
        my_choices=[] if secret else _choices(reader, box),
        round=row.round if row.strategy == Strategy.GOSSIP else None,
        crdt=replica(box) if row.strategy == Strategy.CRDT and not secret else None,
        cites=cites,
        retracted_cites=[each for each in retracted if each in cites],
        flagged=bool(retracted),
        entry=row.entry_id,
        supersedes=row.supersedes_id,
        superseded_by=row.superseded_by_id,
    )


def _seats(reader: Agent, box: BallotBox, secret: bool) -> list[dict[str, Any]]:
    uncounted = map_reduce(box.uncounted, lambda vote: vote.seat_id)
    seats = []
    for seat in box.seats:
        others = uncounted.get(seat.id, [])
        counted = box.poll.ballots.get(seat.id)
        late = box.late_ballot(seat) if others else None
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


def replica(box: BallotBox) -> Replica:
    """Three CRDT views of each seat's latest ballot. They are functions of those ballots, so they converge too."""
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
