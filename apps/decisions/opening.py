"""Open a proposal: its rule and its seats are frozen here."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Max

from apps.decisions import closing, queries
from apps.decisions.event_types import ProposalOpened
from apps.decisions.models import PENDING, Proposal, Seat
from apps.decisions.rules import wording
from apps.decisions.rules.tally import DEFAULT_OPTIONS, QUEEN_WEIGHT, Preset, Rule, Status
from apps.decisions.schemas import Framing, ProposalIn, Threshold
from apps.hives.agents import roster
from apps.hives.errors import BadInput, Conflict, NotFound
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank, Strategy
from apps.memory.entries import citations
from apps.memory.entries.queries import cited

TIMEOUT_SECONDS = 3600
ROUND_SECONDS = 5
SHORTEST_ROUND = 0.001


@dataclass(frozen=True)
class Frame:
    rule: Rule
    voters: list[Agent]
    queen: Agent | None
    advisory_reason: str | None


def threshold(actor: Agent, framing: Framing) -> Threshold:
    """What a proposal framed so would need, without opening it."""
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
    closing.announce(change, ProposalOpened, proposal, options=rule.options, rule=wording.rule(rule), deadline=deadline)
    citations.note(change, actor, proposal.cites, by_decision=True)
    return proposal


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
            f"Nobody could vote: {strategy} needs a seat. Add a worker or name `voters`, or use `weighted`, where "
            "the queen may sit alone.",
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


def _term(change: Change, rule: Rule, term: int | None) -> int | None:
    only_under(Strategy.RAFT, rule.strategy, term=term)
    if rule.strategy != Strategy.RAFT:
        return None
    closing.catch_up_all(change)
    proposals = Proposal.objects.filter(hive=change.hive)
    highest = proposals.aggregate(highest=Max("term"))["highest"] or 0
    if term is None:
        return highest + 1
    if term < highest:
        raise Conflict(
            "stale_term",
            f"Terms only rise: the hive is at term {highest}, not {term}. Leave `term` out to get the next.",
        )
    if other := proposals.filter(term=term, status__in=[*PENDING, Status.DECIDED]).first():
        raise Conflict(
            "term_in_use", f"Term {term} belongs to {other.label}, which is {other.status}. Use a later term."
        )
    return term


def _replaced(change: Change, actor: Agent, reference: str | None) -> Proposal | None:
    if reference is None:
        return None
    closing.catch_up_all(change)
    try:
        earlier = queries.find(actor, reference)
    except NotFound as error:
        raise BadInput("unknown_proposal", f"supersedes: {error.detail}") from None
    if earlier.status in PENDING:
        raise Conflict("still_open", f"{earlier.label} has not closed. Cancel it, or wait for it.")
    if earlier.superseded_by:
        raise Conflict(
            "already_superseded",
            f"{earlier.superseded_by.label} superseded {earlier.label}. Supersede that one instead.",
        )
    return earlier
