"""Confirm, dispute and keep entries."""

from uuid import UUID

from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.entries import allowed, keys, pins, queries, readers, replacing
from apps.memory.entries.events import announce
from apps.memory.event_types import EntryConfirmed, EntryDisputed, EntryKept
from apps.memory.models import Entry, EntryStatus


def confirm(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """Vouch for another's entry. From a human queen, this also settles a dispute in its favour."""
    actor.require(Rank.WORKER, "confirm an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        allowed.confirm(actor, entry)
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
        replacing.carry_out(change, holders, entry, as_queen=agent.is_queen)
        pins.pin_if_earned(change, entry)


def dispute(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """The entry is marked wherever it appears, and waits for a human."""
    actor.require(Rank.WORKER, "dispute an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        allowed.dispute(actor, entry)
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
        replacing.carry_out(change, holders, entry, as_queen=True)
        pins.pin_if_earned(change, entry)
