"""Who may do what with an entry. The services run these checks, and the panel offers what passes them."""

from collections.abc import Callable
from contextlib import suppress

from django.utils import timezone

from apps.core.errors import Conflict, Forbidden, Refusal
from apps.core.messages import literal
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.entries import queries
from apps.memory.models import Entry, EntryStatus


def confirm(actor: Agent, entry: Entry) -> None:
    actor.require(Rank.WORKER, "confirm an entry")
    _require_live(entry, "confirmed")
    if entry.author_id == actor.id:
        raise Forbidden("own_entry", f"{actor.name} wrote {entry.label}, and nobody confirms their own entry.")


def dispute(actor: Agent, entry: Entry) -> None:
    actor.require(Rank.WORKER, "dispute an entry")
    _require_live(entry, "disputed")


def retract(actor: Agent, entry: Entry, verb: str = "retract") -> None:
    actor.require(Rank.WORKER, f"{verb} an entry")
    if entry.author_id != actor.id or entry.protected:
        actor.require(Rank.QUEEN, f"{verb} another's entry, or one that a human pinned")


def correct(actor: Agent, entry: Entry) -> None:
    actor.require(Rank.QUEEN, "correct an entry")
    _require_live(entry, "corrected")
    _leave_disputes_to_humans(actor, entry)
    if not actor.human and queries.answered_by(entry).exists():
        actor.require(Rank.QUEEN, "correct a human's answer", human=True)


def restore(actor: Agent, entry: Entry) -> None:
    actor.require(Rank.QUEEN, "restore an entry")
    _leave_disputes_to_humans(actor, entry)
    status = entry.status_at(timezone.now())
    if status in (EntryStatus.SUPERSEDED, EntryStatus.UNCONFIRMED):
        remedy = "Write it again" if status == EntryStatus.SUPERSEDED else "Confirm it"
        raise Conflict("not_restorable", f"{entry.label} is {status}, which restoring cannot change. {remedy} instead.")
    if entry.sources and status == EntryStatus.RETRACTED and not entry.superseded_by:
        raise Conflict(
            "not_restorable",
            f"{entry.label} is a summary that was withdrawn. Write it as a fact instead.",
        )


def pin(actor: Agent, entry: Entry) -> None:
    actor.require(Rank.QUEEN, "pin an entry")
    _require_live(entry, "pinned")
    if not entry.trusted:
        raise Conflict("entry_unconfirmed", f"{entry.label} is unconfirmed. Confirm it first.")


def unpin(actor: Agent, entry: Entry) -> None:
    actor.require(Rank.QUEEN, "unpin an entry")


def answer(actor: Agent, entry: Entry) -> None:
    actor.require(Rank.WORKER, "answer a question to the humans", human=True)
    _require_live(entry, "answered")
    if not entry.asks_humans or entry.author_id is None:
        raise Conflict("not_a_question", f"{entry.label} is not a question addressed to ", literal("humans"), ".")
    if entry.answered_by:
        raise Conflict("already_answered", f"{entry.label} has its answer. Correct that entry to change it.")


def vote(actor: Agent, entry: Entry) -> None:
    actor.require(Rank.QUEEN, "put a dispute to a vote", human=True)
    if (status := entry.status_at(timezone.now())) != EntryStatus.DISPUTED:
        raise Conflict("not_disputed", f"{entry.label} is {status}, not disputed.")


def erase(actor: Agent, entry: Entry | None = None) -> None:
    actor.require(Rank.ADMIN, "erase", human=True)


def actions(actor: Agent, entry: Entry) -> frozenset[str]:
    """What the actor may do with the entry and would change it. `keep` is a restore that ends a dispute."""
    status = entry.status_at(timezone.now())
    checks: dict[str, tuple[Callable[[Agent, Entry], None], bool]] = {
        "confirm": (confirm, actor.id not in entry.confirmed_by or status == EntryStatus.UNCONFIRMED),
        "dispute": (dispute, True),
        "retract": (retract, status != EntryStatus.RETRACTED),
        "correct": (correct, True),
        "restore": (restore, status not in (EntryStatus.ACTIVE, EntryStatus.DISPUTED)),
        "keep": (restore, status == EntryStatus.DISPUTED),
        "pin": (pin, not entry.pinned),
        "unpin": (unpin, entry.pinned),
        "answer": (answer, True),
        "vote": (vote, True),
        "erase": (erase, True),
    }
    allowed = set()
    for verb, (check, changes_it) in checks.items():
        with suppress(Refusal):
            if changes_it:
                check(actor, entry)
                allowed.add(verb)
    return frozenset(allowed)


def _require_live(entry: Entry, action: str) -> None:
    if not entry.is_live(now := timezone.now()):
        raise Conflict(
            "entry_not_live", f"{entry.label} is {entry.status_at(now)}, and only a live entry can be {action}."
        )


def _leave_disputes_to_humans(actor: Agent, entry: Entry) -> None:
    """A dispute outlasts a retraction or an expiry, which would otherwise be a way to end it."""
    if entry.status == EntryStatus.DISPUTED or entry.objections:
        actor.require(Rank.QUEEN, "settle a dispute", human=True)
