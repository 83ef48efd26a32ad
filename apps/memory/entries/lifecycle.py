"""What happens to a stored entry: it is confirmed, disputed, answered, retracted, corrected or restored, or expires."""

from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from apps.core import statements
from apps.core.errors import Conflict
from apps.hives import undo
from apps.hives.agents.audience import Member
from apps.hives.agents.roster import Activity
from apps.hives.changes import Change, changing, upkeep
from apps.hives.models import Agent, Hive, Undo
from apps.hives.vocabulary import Kind, Rank, State
from apps.memory import found_secrets
from apps.memory.entries import drafts, keys, pins, queries, readers, rules, summaries
from apps.memory.entries.drafts import draft, signed
from apps.memory.events import (
    EntryAnswered,
    EntryConfirmed,
    EntryDeleted,
    EntryDisputed,
    EntryExpired,
    EntryKept,
    EntryRestored,
    EntryRetracted,
    MemoryPurged,
    announce,
)
from apps.memory.models import Entry, EntryStatus
from apps.memory.schemas import ENTRY_TEXT, EntryOut

# A correction takes these from the entry that it replaces, except the content and the data.
INHERITED = (*ENTRY_TEXT, "cites", "to", "audience", "federated", "ttl_seconds", "summarisable")
# Expiry and purging change this many rows under one lock, so that writers get it in between.
CHUNK = 500


def confirm(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """Vouch for another's entry. From a human queen, this also settles a dispute in its favour."""
    actor.require(Rank.WORKER, "confirm an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        rules.confirm(actor, entry)
        add_confirmation(change, actor, entry, keys.Holders(change, [entry.key]), reason)
        if entry.status == EntryStatus.DISPUTED and actor.human and actor.is_queen:
            keep(change, entry, reason)
    return entry


def add_confirmation(
    change: Change, agent: Agent, entry: Entry, holders: keys.Holders, reason: str | None = None
) -> None:
    if agent.id not in entry.confirmed_by:
        entry.confirmed_by.append(agent.id)
        entry.save_if_stored()
        announce(change, EntryConfirmed, entry, confirmations=len(entry.confirmed_by), reason=reason)
    enough = agent.is_queen or len(entry.confirmed_by) >= change.hive.policy.confirmations_required
    if entry.status == EntryStatus.UNCONFIRMED and enough:
        holders.admit(entry, as_queen=agent.is_queen)
        keys.supersede_named(change, holders, entry, as_queen=agent.is_queen)
        pins.pin_if_earned(change, entry)


def dispute(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """The entry is marked wherever it appears, and waits for a human."""
    actor.require(Rank.WORKER, "dispute an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        rules.dispute(actor, entry)
        # An agent may know the entry from an event alone, and must still hear how its dispute ends.
        readers.tell(actor, [entry], "dispute")
        if (objection := {"by": actor.name, "reason": reason}) not in entry.objections:
            entry.objections = [*(other for other in entry.objections if other["by"] != actor.name), objection]
            if entry.status != EntryStatus.DISPUTED:
                entry.status, entry.objector, entry.objection = EntryStatus.DISPUTED, actor.name, reason
            entry.save()
            announce(change, EntryDisputed, entry, reason=reason)
    return entry


def keep(change: Change, entry: Entry, reason: str | None) -> None:
    """End a dispute in the entry's favour, and tell those who raised it."""
    waited, holders = not entry.trusted, keys.Holders(change, [entry.key])
    objectors = change.hive.agents.present().filter(name__in=[each["by"] for each in entry.objections], person=None)
    holders.admit(entry, as_queen=True)
    announce(change, EntryKept, entry, reason=reason)
    news = f"{change.actor_name} kept {entry.label}, which you disputed."
    readers.signal(change, list(objectors), entry, f"{news} Reason: {reason}" if reason else news)
    if waited:
        keys.supersede_named(change, holders, entry, as_queen=True)
        pins.pin_if_earned(change, entry)


def retract(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """Withdraw an entry, and signal those who were told it. Retracting another's entry needs a queen."""
    actor.require(Rank.WORKER, "retract an entry")
    with undo.recording(actor) as record, changing(actor) as change:
        entry = queries.find(actor, reference)
        rules.retract(actor, entry)
        record.subject = entry.id
        if entry.status != EntryStatus.RETRACTED:
            retract_within(change, entry, reason)
    return entry


def retract_within(change: Change, entry: Entry, reason: str | None) -> None:
    # An earlier copy that has lapsed would otherwise bring the claim back in a summary.
    same = Entry.objects.filter(hive=change.hive, fingerprint=entry.fingerprint, audience__contained_by=entry.audience)
    copies = same.exclude(id=entry.id).exclude(queries.unexpired(change.now))
    summary_ids = [entry.consolidated_into, *copies.values_list("consolidated_into", flat=True)]
    told = readers.lock_out(entry)
    for summary in Entry.objects.filter(id__in=filter(None, summary_ids)).exclude(status=EntryStatus.RETRACTED):
        why = f"Its source {entry.label} was retracted."
        entry.warnings += summaries.withdraw(change, summary, why, summarise_again=True)
    copies.update(summarisable=False)
    summaries.release_sources(change, entry, summarise_again=False)
    entry.former_pin = entry.pin
    entry.unpin(change.now)
    entry.status, entry.consolidated_into = EntryStatus.RETRACTED, None
    entry.objector, entry.objection = change.actor_name, reason
    entry.save()
    queries.answered_by(entry).update(answered_by=None)
    announce(change, EntryRetracted, entry, reason=reason)
    news = f"{change.actor_name} retracted {entry.label}. Do not rely on it: “{entry.excerpt}”"
    readers.countermand(change, told, entry, f"{news} Reason: {reason}" if reason else news)


def correct(actor: Agent, reference: str | UUID, content: str, data: Any = None) -> Entry:
    """Replace an entry for the same audience. History keeps both. Its data goes too, since it may say the old thing."""
    actor.require(Rank.QUEEN, "correct an entry")
    with changing(actor) as change:
        old = queries.find(actor, reference)
        rules.correct(actor, old)
        if old.content.strip().splitlines() == content.strip().splitlines() and data in (None, old.data):
            raise Conflict(
                "nothing_changed", f"That is what {old.label} says already. Change the text, or keep the entry."
            )
        fields = {name: getattr(old, name) for name in INHERITED} | {"content": content, "data": data}
        new = draft(change, Kind(old.kind), **signed(actor), **fields, correction=actor.human)
        new.summarisable &= not actor.human
        found_secrets.screen(change, new, found_secrets.kind_in(content, data))
        if data is None and old.data is not None and old.author_id:
            new.warnings.append(
                f"The data of {old.label} stays in its history. Give the correction data to carry any over."
            )
        keys.put(change, new, old, news=f"{actor.name} corrected {old.label}.")
        found_secrets.announce_found(change, new)
        queries.answered_by(old).update(answered_by=new.id)
    return new


def restore(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """Undo a retraction, give an expired or consolidated entry a fresh clock, or keep a disputed one."""
    actor.require(Rank.QUEEN, "restore an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        rules.restore(actor, entry)
        status = entry.status_at(change.now)
        if status == EntryStatus.DISPUTED:
            keep(change, entry, reason)
        elif status == EntryStatus.RETRACTED:
            _unretract(change, entry, reason)
        elif status != EntryStatus.ACTIVE:
            entry.summarisable &= status != EntryStatus.CONSOLIDATED
            entry.restart_clock(change.now)
            keys.Holders(change, [entry.key]).admit(entry, as_queen=True)
            announce(change, EntryRestored, entry, reason=reason, status=entry.status)
        if entry.status == EntryStatus.SUPERSEDED:
            successor = queries.visible(actor).filter(id__in=[entry.superseded_by]).first()
            entry.warnings.append(
                f"{entry.label} is back only as history: {successor.label if successor else 'a later entry'} "
                "has replaced it. To make it current, write it again."
            )
    return entry


def answer(actor: Agent, reference: str | UUID, content: str) -> Entry:
    """The answer is a fact that cites the question, addressed to the asker."""
    actor.require(Rank.WORKER, "answer a question to the humans", human=True)
    with changing(actor) as change:
        question = queries.find(actor, reference)
        rules.answer(actor, question)
        reply = draft(
            change,
            Kind.FACT,
            content,
            **signed(actor),
            data={"question": question.excerpt},
            cites=[question.id],
            tags=question.tags,
            thread=question.thread,
            to=[question.author_name.lower()],
            audience=[Member(question.author_id or 0).scope],
        )
        found_secrets.screen(change, reply, found_secrets.kind_in(content))
        drafts.add_entry(change, reply)
        found_secrets.announce_found(change, reply)
        pins.note_citations(change, actor, reply.cites, by_decision=False, citing=reply)
    return reply


def is_settled(entry: EntryOut) -> bool:
    """Whether a long-poll on this entry can end."""
    return entry.kind != Kind.QUESTION or entry.answer is not None or entry.status not in ("active", "disputed")


@statements.rows()
def _asked(hive: Hive) -> QuerySet[Entry, Any]:
    return queries.open_questions(hive).exclude(author=None).values_list("author", "number")


def askers(hive: Hive) -> dict[int, Activity]:
    return {
        agent: Activity(State.WAITING, f"{Entry.PREFIX}-{number} · For an answer") for agent, number in _asked(hive)
    }


def follow_undo(change: Change, was: Entry, entry: Entry, reason: str | None) -> None:
    if was.status == EntryStatus.RETRACTED and entry.status != was.status:
        _announce_return(change, entry, reason)
    if entry.answered_by and not was.answered_by:
        announce(change, EntryAnswered, entry)
    pins.follow_undo(change, was, entry, reason)


def delete_within(change: Change, entry: Entry) -> None:
    """Let the entry expire now. A retraction would call it false, and would bar it from being written again."""
    entry.unpin(change.now)
    entry.status, entry.expires_at, entry.summarisable = EntryStatus.EXPIRED, change.now, False
    entry.save()
    announce(change, EntryDeleted, entry)


def hives_due() -> list[int]:
    overdue = Entry.objects.filter(queries.overdue(timezone.now()), hive__archived_at=None)
    return list(overdue.values_list("hive", flat=True).distinct())


def expire(hive_id: int) -> None:
    """Mark what has expired. Reads do not wait for this, since they compare the time themselves."""
    while True:
        with upkeep(hive_id) as change:
            overdue = Entry.objects.filter(queries.overdue(change.now), hive_id=hive_id)
            due = list(overdue.defer("data").order_by("expires_at")[:CHUNK])
            rows = Entry.objects.filter(id__in=[entry.id for entry in due])
            # What was never confirmed, or was disputed, must not come back as part of a summary.
            rows.exclude(status=EntryStatus.ACTIVE).update(summarisable=False)
            rows.update(status=EntryStatus.EXPIRED)
            for entry in due:
                announce(change, EntryExpired, entry)
        if len(due) < CHUNK:
            return


def purge(hive: Hive) -> None:
    """Delete the entries that lapsed long ago, except those that a summary or a decision cites."""
    cutoff = timezone.now() - timedelta(seconds=hive.policy.purge_after_seconds)
    lapsed = Entry.objects.filter(hive=hive, status__in=[EntryStatus.EXPIRED, EntryStatus.SUPERSEDED])
    purgeable = lapsed.filter(expires_at__lte=cutoff, kept=False, consolidated_into=None)
    while purgeable.exists():
        with upkeep(hive.id) as change:
            ids = list(purgeable.values_list("id", flat=True)[:CHUNK])
            Entry.objects.filter(id__in=ids).only("id").delete()
            change.emit(MemoryPurged(count=len(ids)), hive.slug, audience=[])


def _unretract(change: Change, entry: Entry, reason: str | None) -> None:
    """Revert the retraction's undo record if possible. Otherwise only the entry returns, with its old status."""
    if record := Undo.objects.filter(subject=entry.id).first():
        with suppress(Conflict):
            undo.revert(change, record, reason)
            entry.refresh_from_db()
            if entry.status_at(change.now) != EntryStatus.EXPIRED:
                return
    if entry.expires_at and entry.expires_at <= change.now:
        entry.restart_clock(change.now)
    first = entry.objections[0] if entry.objections else {}
    entry.objector, entry.objection = first.get("by"), first.get("reason")
    undisputed = EntryStatus.ACTIVE if entry.trusted else EntryStatus.UNCONFIRMED
    entry.status = EntryStatus.SUPERSEDED if entry.superseded_by else EntryStatus.DISPUTED if first else undisputed
    if entry.trusted and not entry.superseded_by:
        for loser in keys.Holders(change, [entry.key]).contest(entry, as_queen=True):
            keys.supersede(change, loser, entry, as_queen=True)
    entry.save()
    _announce_return(change, entry, reason)
    if entry.is_live(change.now):
        entry.warnings += pins.give_back(change, entry)


def _announce_return(change: Change, entry: Entry, reason: str | None) -> None:
    status = entry.status_at(change.now)
    announce(change, EntryRestored, entry, reason=reason, status=status)
    if status not in (EntryStatus.SUPERSEDED, EntryStatus.EXPIRED):
        standing = f"is {status}" if status in (EntryStatus.DISPUTED, EntryStatus.UNCONFIRMED) else "holds"
        news = f"{change.actor_name} restored {entry.label}. It {standing} again."
        readers.countermand(change, readers.lock_out(entry), entry, news)
