"""Pins, which never decay and lead every briefing, and the citations that earn one."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import QuerySet

from apps.core.errors import Conflict
from apps.core.messages import MEMORY_SETTINGS, Term
from apps.hives.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import SERVER, Kind, Rank
from apps.memory.entries import queries, rules
from apps.memory.events import EntryAnswered, EntryPinned, EntryUnpinned, PinSkipped, announce
from apps.memory.models import Entry, EntryStatus, Pin

MARKER = "PINNED:"
CITERS_TO_PIN = 2


def pin(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """At the ceiling, a manual pin displaces the oldest automatic one."""
    actor.require(Rank.QUEEN, "pin an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        rules.pin(actor, entry)
        kind = Pin.HUMAN if actor.human else Pin.AGENT
        if entry.pin not in (kind, Pin.HUMAN):
            if not entry.pinned:
                _make_room(change)
            _set(change, entry, kind, actor.name, reason)
    return entry


def unpin(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """The entry's time to live starts again."""
    actor.require(Rank.QUEEN, "unpin an entry")
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        if entry.pinned:
            _clear(change, entry, reason)
    return entry


def pin_if_earned(change: Change, entry: Entry) -> str | None:
    """Pin automatically. Returns a warning if the entry has earned a pin and there is no room."""
    marked = entry.content.lstrip().startswith(MARKER)
    cited = entry.kind == Kind.DECISION and len(entry.cited_by) >= CITERS_TO_PIN
    if not (marked or cited) or entry.pinned or entry.status_at(change.now) != EntryStatus.ACTIVE:
        return None
    policy, pinned = change.hive.policy, _pinned(change)
    if pinned.count() >= policy.max_pinned:
        why = f"the hive holds its {policy.max_pinned} pins"
    elif pinned.filter(pin=Pin.AUTOMATIC, author_name=entry.author_name).count() >= policy.max_auto_pins_per_agent:
        why = f"{entry.author_name} has its {policy.max_auto_pins_per_agent} automatic pins"
    else:
        reason = f"It starts with {MARKER}" if marked else "Two other agents cite it."
        _set(change, entry, Pin.AUTOMATIC, SERVER, reason)
        return None
    announce(change, PinSkipped, entry, by=SERVER, reason=why)
    return f"{entry.label} is stored but not pinned: {why}."


def give_back(change: Change, entry: Entry) -> list[str]:
    """Return the pin that a retraction took. Returns a warning if there is no room for it."""
    if (kind := entry.former_pin) is None:
        return []
    entry.former_pin = None
    if _pinned(change).count() >= change.hive.policy.max_pinned:
        entry.save()
        return [f"{entry.label} is restored without its pin: the hive holds its {change.hive.policy.max_pinned} pins."]
    _set(change, entry, Pin(kind), change.actor_name, "It was pinned when it was retracted.")
    return []


def follow_undo(change: Change, was: Entry, entry: Entry, reason: str | None) -> None:
    ceiling = change.hive.policy.max_pinned
    if entry.pinned and not was.pinned and _pinned(change).count() > ceiling:
        raise Conflict("pin_ceiling", f"{entry.label} was pinned, and the hive holds its {ceiling} pins. Unpin one.")
    if entry.pin != was.pin:
        if entry.pinned:
            announce(change, EntryPinned, entry, pin=entry.pin, reason=reason)
        else:
            announce(change, EntryUnpinned, entry, reason=reason)


def note_citations(
    change: Change, citer: Agent, cited: Collection[UUID], *, by_decision: bool, citing: Entry | None = None
) -> None:
    """A citation may keep an entry from being purged, earn it a pin, or answer it."""
    for entry in Entry.objects.filter(id__in=cited).defer("data").order_by("number"):
        newly_kept = by_decision and not entry.kept
        newly_cited = citer.id not in (entry.author_id, *entry.cited_by)
        entry.kept |= by_decision
        if newly_cited:
            entry.cited_by.append(citer.id)
        if answered := citing and citer.human and _answers(change, citing, entry):
            entry.answered_by = citing.id
            announce(change, EntryAnswered, entry)
        if newly_kept or newly_cited or answered:
            entry.save(update_fields=["kept", "cited_by", "answered_by"])
        # It is pinned only at the moment that it qualifies, so that a later citation does not undo a queen's unpin.
        if newly_cited and len(entry.cited_by) == CITERS_TO_PIN:
            pin_if_earned(change, entry)


def _pinned(change: Change) -> QuerySet[Entry]:
    return Entry.objects.filter(hive=change.hive, pin__isnull=False)


def _make_room(change: Change) -> None:
    ceiling = change.hive.policy.max_pinned
    if (excess := _pinned(change).count() + 1 - ceiling) <= 0:
        return
    oldest = list(_pinned(change).filter(pin=Pin.AUTOMATIC).order_by("pinned_at", "number")[:excess])
    if len(oldest) < excess:
        raise Conflict(
            "pin_ceiling",
            f"The hive holds its {ceiling} pins, all set by hand. Unpin one, or ",
            Term("raise policy.max_pinned.", "allow more."),
            MEMORY_SETTINGS,
        )
    for entry in oldest:
        _clear(change, entry, "A manual pin displaced it.")


def _set(change: Change, entry: Entry, kind: Pin, by: str, reason: str | None) -> None:
    entry.pin, entry.pinned_by, entry.pinned_at, entry.expires_at = kind, by, change.now, None
    entry.save()
    announce(change, EntryPinned, entry, by=by, pin=kind, reason=reason)


def _clear(change: Change, entry: Entry, reason: str | None) -> None:
    entry.unpin(change.now)
    entry.save()
    announce(change, EntryUnpinned, entry, reason=reason)


def _answers(change: Change, reply: Entry, question: Entry) -> bool:
    if not (question.asks_humans and question.answered_by is None and question.is_live(change.now)):
        return False
    asker = question.author
    return asker is not None and asker.name.lower() in reply.to and asker.member.sees(reply.audience)
