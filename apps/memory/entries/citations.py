"""What follows for an entry when someone cites it."""

from collections.abc import Collection
from uuid import UUID

from apps.hives.events.changes import Change
from apps.hives.models import Agent
from apps.memory.entries import pins
from apps.memory.entries.events import announce
from apps.memory.event_types import EntryAnswered
from apps.memory.models import Entry


def note(
    change: Change, citer: Agent, cited: Collection[UUID], *, by_decision: bool, citing: Entry | None = None
) -> None:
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
        # Only at the moment that it qualifies, so that a later citation does not undo a queen's unpin.
        if newly_cited and len(entry.cited_by) == pins.CITERS_TO_PIN:
            pins.pin_if_earned(change, entry)


def _answers(change: Change, reply: Entry, question: Entry) -> bool:
    if not (question.asks_humans and question.answered_by is None and question.is_live(change.now)):
        return False
    asker = question.author
    return asker is not None and asker.name.lower() in reply.to and asker.member.sees(reply.audience)
