"""Where proposals meet memory: disputes and conflicts that go to a vote, and citations that are retracted."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q, QuerySet

from apps.core import fast_sql
from apps.core.errors import Conflict
from apps.decisions import outcomes, proposals
from apps.decisions.ballot_box import BallotBox
from apps.decisions.events import ProposalClosed, ProposalFlagged
from apps.decisions.models import PENDING, Proposal
from apps.decisions.rules import tally
from apps.decisions.schemas import ProposalIn
from apps.hives import changes
from apps.hives.changes import Change, changing
from apps.hives.models import Agent, Event
from apps.hives.vocabulary import SERVER, Rank, Strategy
from apps.memory.entries import lifecycle, queries, rules
from apps.memory.events import (
    AboutEntry,
    ConflictSettled,
    EntryDeleted,
    EntryExpired,
    EntryKept,
    EntryRetracted,
    EntrySuperseded,
    SummaryWithdrawn,
)
from apps.memory.links import conflicts
from apps.memory.models import Entry, EntryStatus, Link, Relation
from apps.memory.schemas import Keep

KEEP, RETRACT, KEEP_BOTH = "keep", "retract", "keep both"
# After any of these events, a vote on the entry has nothing left to decide.
ENDINGS: dict[type[AboutEntry], str] = {
    EntrySuperseded: "was replaced",
    EntryRetracted: "was retracted",
    SummaryWithdrawn: "was withdrawn",
    EntryExpired: "has expired",
    EntryDeleted: "was deleted",
}
CITING = f"""
    SELECT FROM decisions_proposal WHERE hive_id = %s AND status IN {tuple(map(str, PENDING))}
    AND (settles_id = %s::uuid OR %s::uuid = ANY(cites)) LIMIT 1
"""


def subscribe() -> None:
    for ending in ENDINGS:
        changes.subscribe(ending, _cancel_votes)
    changes.subscribe(EntryKept, _cancel_dispute_vote)
    changes.subscribe(ConflictSettled, _cancel_conflict_vote)
    changes.subscribe(EntryRetracted, _flag_citers)
    changes.subscribe(SummaryWithdrawn, _flag_citers)
    changes.subscribe(ProposalClosed, _settle_dispute)
    changes.subscribe(ProposalClosed, _settle_conflict)


def put_to_vote(actor: Agent, reference: str | UUID) -> Proposal:
    """The workers who can see a disputed entry vote on it. The question is public, so it only names the entry."""
    actor.require(Rank.QUEEN, "put a dispute to a vote", human=True)
    with changing(actor) as change:
        outcomes.catch_up_all(change)
        entry = queries.find(actor, reference)
        rules.vote(actor, entry)
        _refuse_second_vote(Q(settles=entry), entry.label)
        proposal = _open(change, actor, f"Keep or retract the disputed entry {entry.label}?", [KEEP, RETRACT], [entry])
        proposal.settles = entry
        proposal.save(update_fields=["settles"])
    return proposal


def put_conflict_to_vote(actor: Agent, reference: str) -> Proposal:
    """The workers who can see both entries choose one, or both."""
    conflicts.require_may_settle(actor)
    with changing(actor) as change:
        outcomes.catch_up_all(change)
        link = conflicts.find(actor, reference)
        older, newer = link.by_age
        _refuse_second_vote(Q(id__in=[link.vote]), f"{older.label} and {newer.label}")
        question = f"The entries {older.label} and {newer.label} seem to conflict. Read both. Which is true?"
        proposal = _open(change, actor, question, list(_choices(link)), link.by_age)
        link.vote = proposal.id
        link.save(update_fields=["vote"])
    return proposal


def _refuse_second_vote(which: Q, subject: str) -> None:
    if pending := Proposal.objects.filter(which, status__in=PENDING).first():
        raise Conflict("already_in_vote", f"{pending.label} is already deciding on {subject}.")


def _choices(link: Link) -> dict[str, Keep]:
    older, newer = link.by_age
    return {f"keep {older.label}": Keep.OLDER, f"keep {newer.label}": Keep.NEWER, KEEP_BOTH: Keep.BOTH}


def _open(change: Change, actor: Agent, question: str, options: list[str], entries: Sequence[Entry]) -> Proposal:
    workers = change.hive.agents.workers()
    spec = ProposalIn(
        question=question,
        options=options,
        voters=[agent.name for agent in workers if all(agent.member.sees(entry.audience) for entry in entries)],
        cites=[entry.label for entry in entries],
        # These strategies only advise, so their result needs a human to carry it out.
        sign_off=tally.Rule(Strategy(change.hive.strategy), 0).by_plurality,
    )
    return proposals.open_within(change, actor, spec)


def _settle_dispute(change: Change, closed: Event) -> None:
    proposal = Proposal.objects.filter(id=closed.subject, ratified=True).exclude(settles=None).first()
    if proposal and proposal.settles and proposal.settles.status_at(change.now) == EntryStatus.DISPUTED:
        act = lifecycle.keep if proposal.winner == KEEP else lifecycle.retract_within
        with change.acting_as(SERVER):
            act(change, proposal.settles, f"Decided in {proposal.label}.")


def _settle_conflict(change: Change, closed: Event) -> None:
    """Without a ratified result, the conflict goes back to the inbox."""
    voted_on = _in_conflict(change).filter(vote=closed.subject)
    link = conflicts.both_live(voted_on).first()
    voted_on.update(vote=None)
    if link and closed.data["ratified"]:
        keep = _choices(link)[closed.data["winner"]]
        with change.acting_as(SERVER):
            conflicts.settle_within(change, link, keep, f"Decided in {closed.data['label']}.")


def _in_conflict(change: Change) -> QuerySet[Link]:
    return Link.objects.filter(hive=change.hive, relation=Relation.CONFLICT)


def _cancel_votes(change: Change, ended: Event) -> None:
    # This runs for each write under a key, and building its query takes as long as the write's own statements.
    if "proposal" not in change.hive.counters or not fast_sql.fetch(
        CITING, change.hive.id, ended.subject, ended.subject
    ):
        return
    how = next(words for event_type, words in ENDINGS.items() if event_type.event_name == ended.type)
    on_a_conflict = Q(id__in=_in_conflict(change).values("vote"), cites__contains=[ended.subject])
    _cancel(change, Q(settles=ended.subject) | on_a_conflict, f"{ended.data['label']} {how}.")


def _cancel_dispute_vote(change: Change, kept: Event) -> None:
    _cancel(change, Q(settles=kept.subject), f"{kept.actor} kept {kept.data['label']}.")


def _cancel_conflict_vote(change: Change, settled: Event) -> None:
    other = int(settled.data["other"].removeprefix(f"{Entry.PREFIX}-"))
    votes = _in_conflict(change).filter(first=UUID(settled.subject), second__number=other).values("vote")
    _cancel(change, Q(id__in=votes), f"{settled.actor} {settled.data['outcome']}.")


def _cancel(change: Change, which: Q, reason: str) -> None:
    for proposal in Proposal.objects.filter(which, hive=change.hive, status__in=PENDING):
        outcomes.overrule(change, BallotBox.of(proposal), tally.Status.CANCELLED, reason)


def _flag_citers(change: Change, retracted: Event) -> None:
    citers = Proposal.objects.filter(hive=change.hive, cites__contains=[retracted.subject])
    # A vote on the entry itself does not rest on it.
    for proposal in citers.exclude(settles=UUID(retracted.subject)).exclude(options__contains=[KEEP_BOTH]):
        outcomes.announce(change, ProposalFlagged, proposal, cause="An entry that it cites was retracted.")
