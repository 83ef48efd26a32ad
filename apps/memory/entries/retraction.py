"""Retract, correct and restore entries, and tell those who were told."""

from uuid import UUID

from django.db.models import QuerySet

from apps.hives.errors import Conflict
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent, Event
from apps.hives.vocabulary import Kind, Rank
from apps.memory.consolidations import summaries
from apps.memory.entries import keys, queries, readers, trust
from apps.memory.entries.drafting import draft, signed
from apps.memory.entries.events import announce
from apps.memory.models import LIVE, Entry, Status

DISPUTE_TURNS = ("entry.disputed", "entry.kept", "entry.restored")


def retract(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    actor.require(Rank.WORKER, "retract an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        require_control(actor, entry, "retract")
        if entry.status != Status.RETRACTED:
            retract_within(change, entry, reason)
    return entry


def require_control(actor: Agent, entry: Entry, verb: str) -> None:
    if entry.author_id != actor.id or entry.protected:
        actor.require(Rank.QUEEN, f"{verb} another's entry, or one that a human pinned")


def retract_within(change: Change, entry: Entry, reason: str | None) -> None:
    # An earlier copy that has lapsed would otherwise bring the claim back in a summary.
    same = Entry.objects.filter(hive=change.hive, fingerprint=entry.fingerprint, audience__contained_by=entry.audience)
    copies = same.exclude(id=entry.id).exclude(queries.unexpired(change.now))
    summary_ids = [entry.consolidated_into, *copies.values_list("consolidated_into", flat=True)]
    built_on = list(Entry.objects.filter(id__in=filter(None, summary_ids)).exclude(status=Status.RETRACTED))
    told = readers.close([entry, *built_on])
    for summary in built_on:
        summaries.withdraw(change, summary, f"Its source {entry.label} was retracted.", summarise_again=True)
    copies.update(summarisable=False)
    summaries.release_sources(change, entry, summarise_again=False)
    entry.unpin(change.now)
    entry.status, entry.consolidated_into = Status.RETRACTED, None
    entry.objector, entry.objection = change.actor_name, reason
    entry.save()
    _questions_answered_by(entry).update(answered_by=None)
    announce(change, "retracted", entry, reason=reason)
    because = f" Reason: {reason}" if reason else ""
    because += "".join(f" The summary {summary.label} was built on it and is withdrawn." for summary in built_on)
    readers.signal(
        change,
        told,
        entry,
        f"{change.actor_name} retracted {entry.label}. Do not rely on it: “{entry.excerpt}”{because}",
    )


def correct(actor: Agent, reference: str | UUID, content: str) -> Entry:
    """Replace an entry's text for the same audience. History keeps both."""
    actor.require(Rank.QUEEN, "correct an entry")
    with changing(actor) as change:
        old = queries.find_live(actor, reference, change.now, "corrected")
        if old.content.split() == content.split():
            raise Conflict(
                "nothing_changed", f"That is what {old.label} says already. Change the text, or keep the entry."
            )
        _leave_disputes_to_humans(actor, old)
        if _questions_answered_by(old).exists():
            actor.require(Rank.QUEEN, "correct a human's answer", human=True)
        told = readers.close([old])
        inherited = ("key", "tags", "thread", "cites", "to", "audience", "federated", "ttl_seconds", "summarisable")
        fields = {name: getattr(old, name) for name in inherited} | {"data": old.data if old.author_id else None}
        new = draft(change, Kind(old.kind), content, **signed(actor), **fields)
        keys.put(change, new, old)
        _questions_answered_by(old).update(answered_by=new.id)
        news = f"{actor.name} corrected {old.label}."
        seeing = [agent for agent in told if agent.member.sees(new.audience)]
        readers.signal(change, seeing, new, f"{news} It now reads, as {new.label}: “{new.excerpt}”")
        readers.signal(change, [agent for agent in told if agent not in seeing], old, f"{news} Do not rely on it.")
    return new


def restore(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """Bring back a retracted, expired or consolidated entry with a fresh clock, or keep a disputed one."""
    actor.require(Rank.QUEEN, "restore an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        status = entry.status_at(change.now)
        _leave_disputes_to_humans(actor, entry)
        if status == Status.DISPUTED:
            trust.keep(change, entry, reason)
        elif status == Status.RETRACTED and entry.superseded_by:
            entry.status, entry.objector, entry.objection = Status.SUPERSEDED, None, None
            entry.save()
            announce(change, "restored", entry, reason=reason, status=entry.status)
        elif status in (Status.SUPERSEDED, Status.UNCONFIRMED):
            remedy = "Write it again" if status == Status.SUPERSEDED else "Confirm it"
            raise Conflict(
                "not_restorable", f"{entry.label} is {status}, which restoring cannot change. {remedy} instead."
            )
        elif entry.sources and status == Status.RETRACTED:
            raise Conflict(
                "not_restorable",
                f"{entry.label} is a summary whose sources went back into memory. Write it as a fact instead.",
            )
        elif status != Status.ACTIVE:
            entry.summarisable &= status != Status.CONSOLIDATED
            entry.restart_clock(change.now)
            keys.Holders(change, [entry.key]).admit(entry, as_queen=True)
            announce(change, "restored", entry, reason=reason, status=entry.status)
            if status == Status.RETRACTED and entry.status == Status.ACTIVE:
                readers.countermand(change, entry, f"{actor.name} restored {entry.label}. It holds again.")
    return entry


def _leave_disputes_to_humans(actor: Agent, entry: Entry) -> None:
    """A dispute outlasts a retraction or an expiry, which would otherwise be a way to end it."""
    turns = Event.objects.filter(hive_id=entry.hive_id, subject=str(entry.id), type__in=DISPUTE_TURNS)
    latest = turns.order_by("seq").values_list("type", flat=True).last()
    if entry.status == Status.DISPUTED or (entry.status not in LIVE and latest == "entry.disputed"):
        actor.require(Rank.QUEEN, "settle a dispute", human=True)


def _questions_answered_by(answer: Entry) -> QuerySet[Entry]:
    return Entry.objects.filter(hive_id=answer.hive_id, kind=Kind.QUESTION, answered_by=answer.id)
