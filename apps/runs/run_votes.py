"""Votes in a run. Ballots are collected as steps, and become a proposal only once all have ended."""

from dataclasses import dataclass, replace
from uuid import UUID

from apps.decisions import outcomes, proposals
from apps.decisions.ballot_box import BallotBox
from apps.decisions.ballots import cast_together
from apps.decisions.events import Voted
from apps.decisions.models import PENDING, BallotStatus, Proposal, Vote
from apps.decisions.rules.poll import Ballot
from apps.decisions.rules.tally import DEFAULT_OPTIONS, Preset, Rule, Status
from apps.decisions.schemas import ProposalIn
from apps.hives.changes import Change
from apps.hives.models import Agent, Event
from apps.hives.vocabulary import SERVER, Strategy
from apps.memory.entries import keys
from apps.memory.entries.queries import unexpired
from apps.memory.models import Entry
from apps.runs.board import Board
from apps.runs.flows.registry import Flow
from apps.runs.flows.script import DueVote, Script
from apps.runs.models import Run, RunVote, Step
from apps.runs.options import Settings
from apps.runs.steps.kinds import StepKey
from apps.runs.steps.outputs import StepKind

# The fields of a ballot's input that hold what is voted on. The vote on merging is also given the design.
SUBJECTS = {"diff": "The change", "text": "The text", "design": "The design"}
LONGEST_SHOWN = 20_000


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
    frame = proposals.Frame(
        replace(seated, options=tuple(due.options))
        if seated
        else Rule(Strategy.QUORUM, len(voters), tuple(due.options), Preset.MAJORITY),
        voters,
        queen=None,
        advisory_reason=settings.advisory_reason if seated else f"It settles a point within {run.label}.",
        casting_vote=run.flow == Flow.COUNCIL and _queen_is_left(change, voters),
    )
    spec = ProposalIn.model_construct(
        question=due.question,
        value={"run": run.label},
        sealed=True,
        sign_off=settings.sign_off and not due.procedural,
    )
    ballots = {by_name[name]: Ballot(said["choice"], said["rationale"]) for name, said in due.ballots.items() if said}
    proposal = proposals.seat(change, run.starter, spec, frame, deadline=None)
    if not due.procedural and (earlier := _earlier_vote(run, due.key)):
        proposal.supersedes = earlier
        proposal.save(update_fields=["supersedes"])
    box = cast_together(change, proposal, ballots)
    board.boxes[due.key] = box
    run.divisions.create(key=due.key, proposal=box.proposal)


def _queen_is_left(change: Change, voters: list[Agent]) -> bool:
    """A human who sits among the seats has voted already."""
    return any(human.is_queen and human not in voters for human in change.hive.agents.present().exclude(person=None))


@dataclass(frozen=True)
class Subject:
    """What a run's vote is about, as its seats were given it."""

    # A key of `SUBJECTS`.
    kind: str
    text: str

    @property
    def title(self) -> str:
        return SUBJECTS[self.kind]

    @property
    def opening(self) -> str:
        """A design is shown whole. A diff or a text may be megabytes long."""
        return self.text if self.kind == "design" else self.text[:LONGEST_SHOWN]

    @property
    def left_out(self) -> str:
        more = len(self.text) - len(self.opening)
        return f"The last {more:,} characters are left out here." if more else ""


def subject(proposal_id: UUID) -> Subject | None:
    vote = RunVote.objects.filter(proposal=proposal_id).first()
    if vote is None:
        return None
    ballots = Step.objects.filter(run=vote.run_id, key__startswith=f"{vote.key}:", kind=StepKind.BALLOT)
    given = next((step.whole_input for step in ballots.only("input", "run").order_by("position")[:1]), {})
    return next((Subject(kind, given[kind]) for kind in SUBJECTS if given.get(kind)), None)


def _earlier_vote(run: Run, key: str) -> Proposal | None:
    """The vote on this point in a linked run with the same objective: a decided one, if there is any."""
    if run.follows_id is None:
        return None
    # By each run with this objective: the first of the runs from which it descends.
    origins: dict[UUID, UUID] = {}
    alike = Run.objects.filter(hive_id=run.hive_id, objective=run.objective).order_by("number")
    for each, follows in alike.values_list("id", "follows"):
        origins[each] = origins.get(follows, each)
    linked = [each for each, origin in origins.items() if origin == origins[run.id] and each != run.id]
    # The votes on a run's designs are `accept:1`, `accept:2` and so on.
    votes = Proposal.objects.filter(division__run__in=linked, division__key__startswith=StepKey(key).name)
    closed = votes.exclude(status__in=PENDING).order_by("number")
    return closed.filter(status=Status.DECIDED).last() or closed.last()


def retire_result(change: Change, superseded: Event) -> None:
    """A run's result in memory repeats its last decision, and so ends with it."""
    old = Proposal.objects.get(id=superseded.subject)
    last = RunVote.objects.filter(run__divisions__proposal=old).order_by("id").last()
    successor = old.superseded_by and old.superseded_by.entry
    if last and last.proposal_id == old.id and successor:
        for result in Entry.objects.filter(unexpired(change.now), hive=change.hive, key=f"run/{last.run_id}", pin=None):
            with change.acting_as(SERVER):
                keys.supersede(change, result, successor, as_queen=False)


def revise(change: Change, board: Board, script: Script) -> bool:
    """Counts the ballots that the queen's questions changed, and says if any was new. The vote still waits for her."""
    key = script.waiting_vote.key or ""
    box = board.boxes[key]
    changed = {
        seat: ballot
        for seat in box.seats
        if (said := script.waiting_vote.changed_ballots.get(seat.name or ""))
        if (ballot := Ballot(said["choice"], said["rationale"])) != box.poll.ballots.get(seat.id)
    }
    if not changed:
        return False
    proposal = box.proposal
    Vote.objects.filter(seat__in=[seat.id for seat in changed]).delete()
    for seat, ballot in changed.items():
        counted = {"choice": ballot.choice, "rationale": ballot.rationale, "standing": BallotStatus.COUNTED}
        Vote.objects.create(proposal=proposal, seat_id=seat.id, at=change.now, **counted)
        outcomes.announce(change, Voted, proposal, by=seat.name, weight=seat.weight, late=False, relayed_by=None)
    if proposal.status == Status.AWAITING_SIGN_OFF:
        # The count starts afresh. If that closes the vote, this change is settling the run already.
        board.run.awaited = None
        board.run.save(update_fields=["awaited"])
        proposal.status, proposal.winner, proposal.absent_at_close = Status.OPEN, None, None
        proposal.save()
        cast_together(change, proposal, {})
    board.boxes[key] = BallotBox.of(proposal)
    return True


def cancel_open(change: Change, board: Board) -> None:
    for box in board.boxes.values():
        if box.proposal.status in PENDING:
            outcomes.overrule(change, box, Status.CANCELLED, f"{board.run.label} was stopped.")
