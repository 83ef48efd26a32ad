"""Confirm, dispute and keep entries."""

from uuid import UUID

from apps.hives.errors import Forbidden
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.entries import keys, pins, queries
from apps.memory.entries.events import announce
from apps.memory.models import Entry, Status


def confirm(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """Vouch for another's entry. From a human queen, this also settles a dispute in its favour."""
    actor.require(Rank.WORKER, "confirm an entry")
    with changing(actor) as change:
        entry = queries.find_live(actor, reference, change.now, "confirmed")
        if entry.author_id == actor.id:
            raise Forbidden("own_entry", f"{actor.name} wrote {entry.label}, and nobody confirms their own entry.")
        add_confirmation(change, actor, entry, keys.Holders(change, [entry.key]), reason)
        if entry.status == Status.DISPUTED and actor.human and actor.is_queen:
            keep(change, entry, reason)
    return entry


def add_confirmation(
    change: Change, agent: Agent, entry: Entry, holders: keys.Holders, reason: str | None = None
) -> None:
    if agent.id not in entry.confirmed_by:
        entry.confirmed_by.append(agent.id)
        entry.save_if_stored()
        announce(change, "confirmed", entry, confirmations=len(entry.confirmed_by), reason=reason)
    enough = agent.is_queen or len(entry.confirmed_by) >= change.hive.policy.confirmations_required
    if entry.status == Status.UNCONFIRMED and enough:
        holders.admit(entry, as_queen=agent.is_queen)
        pins.pin_if_earned(change, entry)


def dispute(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """The entry is marked wherever it appears, and waits for a human."""
    actor.require(Rank.WORKER, "dispute an entry")
    with changing(actor) as change:
        entry = queries.find_live(actor, reference, change.now, "disputed")
        if (entry.status, entry.objector, entry.objection) != (Status.DISPUTED, actor.name, reason):
            if entry.status != Status.DISPUTED:
                entry.status, entry.objector, entry.objection = Status.DISPUTED, actor.name, reason
                entry.save()
            announce(change, "disputed", entry, reason=reason)
    return entry


def keep(change: Change, entry: Entry, reason: str | None) -> None:
    """End a dispute in the entry's favour."""
    waited = not entry.trusted
    keys.Holders(change, [entry.key]).admit(entry, as_queen=True)
    announce(change, "kept", entry, reason=reason)
    if waited:
        pins.pin_if_earned(change, entry)
