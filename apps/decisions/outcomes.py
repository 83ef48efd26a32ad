"""Every way in which a proposal ends, and the entry that records a decision. The hive's lock makes it end once."""

from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone
from more_itertools import map_reduce

from apps.core import fast_sql
from apps.core.errors import Conflict
from apps.decisions import ballot_box
from apps.decisions.ballot_box import BallotBox
from apps.decisions.events import (
    AwaitingQueen,
    AwaitingSignOff,
    ProposalClosed,
    ProposalEvent,
    ProposalSuperseded,
    RoundEnded,
)
from apps.decisions.models import PENDING, BallotStatus, Proposal
from apps.decisions.rules import wording
from apps.decisions.rules.tally import ABSTAIN, REJECT, Outcome, Status
from apps.hives.agents.audience import PUBLIC
from apps.hives.changes import Change, changing, upkeep
from apps.hives.models import Agent
from apps.hives.vocabulary import SERVER, Kind, Rank
from apps.memory.entries import drafts, keys, queries
from apps.memory.entries.drafts import draft
from apps.memory.models import Entry, Pin

PROGRESS = ("round", "round_ends_at", "changed_at", "due_at")


def announce(
    change: Change, what: type[ProposalEvent], proposal: Proposal, *, by: str | None = None, **data: Any
) -> None:
    change.emit(what(label=proposal.label, question=proposal.excerpt, **data), proposal.id, by=by)


def due() -> QuerySet[Proposal]:
    return Proposal.objects.filter(due_at__lte=timezone.now(), hive__archived_at=None)


def close_due(hive_id: int) -> None:
    """Beat calls this, and so does every read: a deadline holds with or without beat."""
    if due().filter(hive_id=hive_id).exists():
        with upkeep(hive_id) as change:
            catch_up_all(change)


def catch_up_all(change: Change) -> None:
    for proposal in Proposal.objects.filter(hive=change.hive, due_at__lte=change.now).order_by("due_at"):
        caught_up(change, proposal)


def caught_up(change: Change, proposal: Proposal) -> BallotBox:
    """Load the proposal, and apply the rounds and the deadline that have passed."""
    box = BallotBox.of(proposal)
    if proposal.due_at and proposal.due_at <= change.now:
        for ended in box.poll.advance(change.now):
            shown = {} if proposal.sealed else {"tally": ended.tally}
            announce(change, RoundEnded, proposal, by=SERVER, round=ended.number, **shown)
        save(change, box)
    return box


def save(change: Change, box: BallotBox) -> None:
    """Store an open proposal's poll, and close the proposal if the poll has an outcome."""
    proposal, poll = box.proposal, box.poll
    for name in PROGRESS:
        setattr(proposal, name, getattr(poll, name))
    if poll.outcome is None:
        if proposal.deadline is None or (proposal.rule.has_queen and len(poll.ballots) == proposal.workers):
            _note_if_only_queen_is_left(change, box)
        fast_sql.save(proposal, *PROGRESS, "awaits_queen")
        return
    proposal.winner, proposal.exhausted = poll.outcome.winner, poll.outcome.exhausted
    proposal.absent_at_close = box.absent
    if proposal.winner and proposal.sign_off:
        proposal.status = Status.AWAITING_SIGN_OFF
        proposal.save()
        announce(change, AwaitingSignOff, proposal, by=SERVER, winner=proposal.winner, tally=poll.tally)
    else:
        _close(change, box, poll.outcome.status)


def ratify(actor: Agent, reference: str | UUID, reason: str | None = None) -> BallotBox:
    return _end(actor, reference, Status.DECIDED, reason)


def veto(actor: Agent, reference: str | UUID, reason: str | None = None) -> BallotBox:
    return _end(actor, reference, Status.VETOED, reason)


def cancel(actor: Agent, reference: str | UUID, reason: str | None = None) -> BallotBox:
    return _end(actor, reference, Status.CANCELLED, reason)


def require_may_end(actor: Agent, proposal: Proposal, status: Status) -> None:
    """Whether the actor may now sign it off (`decided`), veto it or cancel it."""
    _require_rank(actor, status)
    if status == Status.CANCELLED and (proposal.proposer_id != actor.id or proposal.deadline is None):
        actor.require(Rank.QUEEN, "cancel another's proposal, or a run's vote")
    if status == Status.DECIDED:
        needed = [Status.AWAITING_SIGN_OFF.value]
    else:  # Once the vote is in and waits for sign-off, cancelling it would be a veto, which is for humans.
        needed = list(PENDING) if actor.human and actor.is_queen else [Status.OPEN.value]
    if proposal.status not in needed:
        raise Conflict(
            "wrong_status", f"{proposal.label} is {proposal.status}, and this needs it to be {' or '.join(needed)}."
        )


def cancel_all(change: Change, reason: str) -> None:
    catch_up_all(change)
    for box in BallotBox.of_all(Proposal.objects.filter(hive=change.hive, status__in=PENDING).order_by("number")):
        overrule(change, box, Status.CANCELLED, reason)


def overrule(change: Change, box: BallotBox, status: Status, reason: str | None) -> None:
    proposal = box.proposal
    proposal.absent_at_close = box.absent
    proposal.closed_by, proposal.reason = change.actor_name, reason
    if status != Status.DECIDED:
        proposal.winner = None
    box.poll.outcome = Outcome(status, proposal.winner)
    _close(change, box, status)


def _require_rank(actor: Agent, status: Status) -> None:
    if status == Status.CANCELLED:
        actor.require(Rank.WORKER, "cancel a proposal")
    else:
        actor.require(Rank.QUEEN, "sign off a decision" if status == Status.DECIDED else "veto a proposal", human=True)


def _end(actor: Agent, reference: str | UUID, status: Status, reason: str | None) -> BallotBox:
    _require_rank(actor, status)
    with changing(actor) as change:
        box = caught_up(change, ballot_box.find(actor, reference))
        if (box.proposal.status, box.proposal.closed_by) != (status, actor.name):
            require_may_end(actor, box.proposal, status)
            overrule(change, box, status, reason)
    return box


def _note_if_only_queen_is_left(change: Change, box: BallotBox) -> None:
    if not any(seat.queen for seat in box.seats):
        box.seat_queen()
    queen = next(seat for seat in box.seats if seat.queen)
    by_agent = queen.agent_id is not None and change.hive.agents.filter(id=queen.agent_id, person=None).exists()
    if queen.id not in box.poll.ballots and not by_agent:
        box.proposal.awaits_queen = True
        announce(change, AwaitingQueen, box.proposal, by=SERVER)


def _close(change: Change, box: BallotBox, status: Status) -> None:
    proposal = box.proposal
    proposal.status, proposal.closed_at, proposal.due_at = status, change.now, None
    proposal.ratified = status == Status.DECIDED and (proposal.advisory_reason is None or proposal.sign_off)
    superseded = _record_decision(change, box) if status == Status.DECIDED else []
    proposal.save()
    announce(
        change,
        ProposalClosed,
        proposal,
        by=proposal.closed_by or SERVER,
        status=status,
        winner=proposal.winner,
        tally={} if proposal.secret else box.poll.tally,
        absent=box.absent,
        headline=box.headline,
        ratified=proposal.ratified,
        exhausted=proposal.exhausted,
        reason=proposal.reason,
    )
    for old, new in superseded:
        announce(change, ProposalSuperseded, old, by=SERVER, successor=new.label)


def _record_decision(change: Change, box: BallotBox) -> list[tuple[Proposal, Proposal]]:
    """Store the decision entry. Returns each proposal that is now superseded, with its successor."""
    proposal = box.proposal
    proposal.entry = drafts.add_entry(change, _draft_decision(change, box))
    pairs = [(old, new) for old, new in _successions(proposal) if _may_replace(new, old)]
    for old, new in pairs:
        old.superseded_by = new
        old.save(update_fields=["superseded_by"])
        outdated, current = _current_entry(old), _current_entry(new)
        if outdated and current and outdated.is_live(change.now):
            with change.acting_as(SERVER):
                keys.supersede(change, outdated, current, as_queen=_backed_by_queen(new))
            current.save()
    return pairs


def _draft_decision(change: Change, box: BallotBox) -> Entry:
    proposal, poll = box.proposal, box.poll
    # The queen's reason comes first, since a briefing shows only how a long entry begins.
    voices = [
        {"agent": seat.name, "choice": ballot.choice, "rationale": ballot.rationale}
        for seat in sorted(box.seats, key=lambda seat: not seat.queen)
        if (ballot := poll.ballots.get(seat.id)) and ballot.choice != ABSTAIN
    ]
    dissent = [voice for voice in voices if voice["choice"] != proposal.winner]
    reasons = [voice for voice in voices if voice["choice"] == proposal.winner and voice["rationale"]]
    given_by = map_reduce(reasons, lambda voice: voice["rationale"], lambda voice: voice["agent"] or "the queen")
    caveat = "" if proposal.ratified else "Advisory, not ratified. "
    paragraphs = [
        f"{caveat}{wording.result(poll.rule, proposal.winner or '')}: {proposal.question}",
        f"{proposal.label}, {wording.rule(poll.rule)}. {box.headline}.",
        *([f"Signed off by {proposal.closed_by}. {proposal.reason or ''}".strip()] if proposal.closed_by else []),
        *(f"Reason from {', '.join(names)}: {reason}" for reason, names in given_by.items()),
        *(
            f"Dissent from {voice['agent']} ({voice['choice']}): {voice['rationale'] or 'No reason given.'}"
            for voice in dissent
        ),
    ]
    return draft(
        change,
        Kind.DECISION,
        "\n\n".join(paragraphs),
        author_name=SERVER,
        audience=[PUBLIC],
        ratified=proposal.ratified,
        ttl_seconds=None,
        tags=[proposal.type] if proposal.type else [],
        cites=proposal.cites,
        data={
            "proposal": str(proposal.id),
            "winner": proposal.winner,
            "value": proposal.value,
            "tally": poll.tally,
            "advisory": not proposal.ratified,
            "reasons": reasons,
            "dissent": dissent,
            "absent": box.absent,
        },
    )


def _current_entry(proposal: Proposal) -> Entry | None:
    """The latest version of the decision entry, since a queen may have corrected it."""
    return queries.latest_version(proposal.entry) if proposal.entry else None


def _successions(proposal: Proposal) -> list[tuple[Proposal, Proposal]]:
    """Its pairs (old, new) with the proposal that it names, and under raft with other decisions of its type."""
    named = proposal.supersedes
    while named and named.superseded_by:
        named = named.superseded_by
    proposal.supersedes = named
    related = Q(id=proposal.supersedes_id)
    if proposal.term is not None and proposal.type:
        related |= Q(type=proposal.type, term__isnull=False, status=Status.DECIDED)
    pairs: list[tuple[Proposal, Proposal]] = []
    later = []
    for other in Proposal.objects.filter(related, hive_id=proposal.hive_id, superseded_by=None).order_by("number"):
        if other.number < proposal.number or (other == named and None in (other.term, proposal.term)):
            pairs.append((other, proposal))
        elif _may_replace(other, proposal):
            later.append((proposal, other))
    return pairs + later[-1:]


def _may_replace(new: Proposal, old: Proposal) -> bool:
    """Advice never displaces a ratified decision, and a rejected alternative leaves the old one standing."""
    if (entry := _current_entry(old)) and entry.pin == Pin.HUMAN and not _backed_by_queen(new):
        return False
    rejected = new.rule.yes_or_no and new.winner == REJECT
    # Only a run's vote has no deadline, and its value only names the run.
    same_value = new.value == old.value or (new.deadline is None and old.deadline is None)
    same_question = same_value and new.question.casefold().split() == old.question.casefold().split()
    return (new.ratified or not old.ratified) and (same_question or not rejected or old.status != Status.DECIDED)


def _backed_by_queen(proposal: Proposal) -> bool:
    """A queen proposed it, voted for its winner or signed it off."""
    backed = proposal.votes.filter(seat__queen=True, standing=BallotStatus.COUNTED, choice=proposal.winner or "")
    return proposal.ratified and (proposal.sign_off or proposal.proposer.is_queen or backed.exists())
