"""Votes in a run. Ballots are collected as steps, and become a proposal only once all have ended."""

from dataclasses import replace

from apps.decisions import closing, opening, voting
from apps.decisions.ballot_box import BallotBox
from apps.decisions.event_types import Voted
from apps.decisions.models import PENDING, BallotStatus, Vote
from apps.decisions.rules.poll import Ballot
from apps.decisions.rules.tally import DEFAULT_OPTIONS, Preset, Rule, Status
from apps.decisions.schemas import ProposalIn
from apps.hives.events.changes import Change
from apps.hives.vocabulary import Strategy
from apps.runs.board import Board
from apps.runs.flows.script import DueVote, Script
from apps.runs.options import Settings


def rule(settings: Settings) -> Rule | None:
    """The rule under which the run's seats vote, if it has any."""
    if settings.strategy is None or not settings.seating:
        return None
    return Rule(settings.strategy, len(settings.seating), tuple(settings.options or DEFAULT_OPTIONS), settings.preset)


def tally(change: Change, board: Board, due: DueVote) -> None:
    run, settings = board.run, board.settings
    # A seat stays when its agent is removed. If a name was given out again, its first holder in this run counts.
    agents = change.hive.agents.filter(name__in=due.ballots).exclude(removed_at__lt=run.created_at)
    by_name = {agent.name: agent for agent in agents.order_by("-id")}
    voters = [by_name[name] for name in due.ballots]
    seated = None if due.procedural else rule(settings)
    frame = opening.Frame(
        replace(seated, options=tuple(due.options))
        if seated
        else Rule(Strategy.QUORUM, len(voters), tuple(due.options), Preset.MAJORITY),
        voters,
        queen=None,
        advisory_reason=settings.advisory_reason if seated else f"It settles a point within {run.label}.",
    )
    spec = ProposalIn.model_construct(
        question=due.question,
        value={"run": run.label},
        sealed=True,
        sign_off=settings.sign_off and not due.procedural,
    )
    ballots = {by_name[name]: Ballot(said["choice"], said["rationale"]) for name, said in due.ballots.items() if said}
    box = voting.cast_together(change, opening.seat(change, run.starter, spec, frame, deadline=None), ballots)
    board.boxes[due.key] = box
    run.divisions.create(key=due.key, proposal=box.proposal)


def revise(change: Change, board: Board, script: Script) -> bool:
    """Counts the ballots that the queen's questions changed, and says if any was new. The vote still waits for her."""
    key = script.awaits_vote or ""
    box = board.boxes[key]
    changed = {
        seat: ballot
        for seat in box.seats
        if (said := script.changed_ballots.get(seat.name or ""))
        if (ballot := Ballot(said["choice"], said["rationale"])) != box.poll.ballots.get(seat.id)
    }
    if not changed:
        return False
    proposal = box.proposal
    Vote.objects.filter(seat__in=[seat.id for seat in changed]).delete()
    for seat, ballot in changed.items():
        counted = {"choice": ballot.choice, "rationale": ballot.rationale, "standing": BallotStatus.COUNTED}
        Vote.objects.create(proposal=proposal, seat_id=seat.id, at=change.now, **counted)
        closing.announce(change, Voted, proposal, by=seat.name, weight=seat.weight, late=False, relayed_by=None)
    if proposal.status == Status.AWAITING_SIGN_OFF:
        # The count starts afresh. If that closes the vote, this change is settling the run already.
        board.run.awaited = None
        board.run.save(update_fields=["awaited"])
        proposal.status, proposal.winner, proposal.absent_at_close = Status.OPEN, None, None
        proposal.save()
        voting.cast_together(change, proposal, {})
    board.boxes[key] = BallotBox.of(proposal)
    return True


def cancel_open(change: Change, board: Board) -> None:
    for box in board.boxes.values():
        if box.proposal.status in PENDING:
            closing.overrule(change, box, Status.CANCELLED, f"{board.run.label} was stopped.")
