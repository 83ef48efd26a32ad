"""A proposal's seats as the cells of a bar and the rows of its legend."""

from dataclasses import dataclass, field

from apps.decisions import outcomes
from apps.decisions.models import Proposal
from apps.decisions.rules.tally import ABSTAIN, APPROVE, DEFAULT_OPTIONS, REJECT, Status
from apps.decisions.schemas import ProposalOut, SeatOut
from apps.hives.models import Agent
from apps.hives.vocabulary import Strategy
from apps.panel.routes import allowed

ENDINGS = {"ratify": Status.DECIDED, "veto": Status.VETOED, "cancel": Status.CANCELLED}


@dataclass
class Bloc:
    """Seats that stand the same way."""

    word: str
    icon: str
    tone: str
    names: list[str] = field(default_factory=list)
    weight: int = 0


def stance(proposal: ProposalOut, seat: SeatOut) -> Bloc:
    if seat.equivocating:
        return Bloc("Barred", "block", "gone")
    if seat.late:
        return Bloc("Late", "clock", "gone")
    if seat.choice is None and proposal.status == Status.OPEN:
        return Bloc("Not cast", "queen", "you") if seat.queen else Bloc("Not voted", "idle", "gone")
    if seat.choice is None:
        return Bloc("Not cast", "queen", "gone") if seat.agent is None else Bloc("Absent", "lost", "gone")
    if seat.choice == ABSTAIN:
        return Bloc("Abstain", "dash", "other")
    if set(proposal.options) == set(DEFAULT_OPTIONS):
        return Bloc("Approve", "check", "ok") if seat.choice == APPROVE else Bloc("Reject", "x", "bad")
    rivals = (weight for option, weight in proposal.tally.items() if option != seat.choice)
    leads = (
        seat.choice == proposal.winner
        if proposal.winner
        else proposal.tally.get(seat.choice, 0) > max(rivals, default=0)
    )
    return Bloc(seat.choice, "check", "ok") if leads else Bloc(seat.choice, "vote", "other")


def blocs(proposal: ProposalOut) -> list[Bloc]:
    """In the order in which they fill the bar towards the threshold."""
    found: dict[tuple[str, str], Bloc] = {}
    for seat in proposal.seats:
        new = stance(proposal, seat)
        bloc = found.setdefault((new.word, new.icon), new)
        say = f"queen ×{seat.weight}" if seat.weight else "casting vote"
        bloc.names.append(f"{seat.agent or 'a human'} ({say})" if seat.queen else seat.agent or "")
        bloc.weight += seat.weight
    by_turnout = proposal.strategy in (Strategy.GOSSIP, Strategy.CRDT)
    order = ("ok", "bad", "other", "you", "gone") if by_turnout else ("ok", "you", "gone", "other", "bad")
    return sorted(found.values(), key=lambda bloc: (order.index(bloc.tone), -bloc.weight))


def bar(proposal: ProposalOut) -> list[Bloc]:
    return [bloc for bloc in blocs(proposal) for _ in range(bloc.weight)]


def decides(proposal: ProposalOut) -> bool:
    """Whether the viewer's ballot can make an option pass."""
    return any(choice.winner == choice.choice != REJECT for choice in proposal.my_choices)


def open_to(viewer: Agent, proposal: ProposalOut) -> set[str]:
    if proposal.closed_at or viewer.hive.archived:
        return set()
    row = Proposal.objects.defer("value").get(id=proposal.id)
    return {verb for verb, status in ENDINGS.items() if allowed(outcomes.require_may_end, viewer, row, status)}
