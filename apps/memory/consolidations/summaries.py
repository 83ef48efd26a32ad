"""Take a summary back, and hand its sources back to memory."""

from apps.hives.events.changes import Change
from apps.memory.entries.events import announce
from apps.memory.models import Entry, Status


def release_sources(change: Change, summary: Entry, *, summarise_again: bool) -> int:
    """Each source returns to the status that its clock gives it."""
    sources = Entry.objects.filter(id__in=summary.sources, consolidated_into=summary.id, status=Status.CONSOLIDATED)
    released = {"consolidated_into": None, "summarisable": summarise_again}
    expired = sources.filter(expires_at__lte=change.now).update(status=Status.EXPIRED, **released)
    return expired + sources.update(status=Status.ACTIVE, **released)


def withdraw(change: Change, summary: Entry, why: str, *, summarise_again: bool) -> None:
    restored = release_sources(change, summary, summarise_again=summarise_again)
    if summary.status not in (Status.RETRACTED, Status.SUPERSEDED):
        summary.unpin(change.now)
        summary.status, summary.objector, summary.objection = Status.RETRACTED, change.actor_name, why
        summary.save()
        announce(change, "withdrawn", summary, reason=why, restored=restored)


def withdraw_outdated(change: Change, source: Entry) -> None:
    """A summary must not go on saying what its source no longer does, unless a human pinned or corrected it."""
    summary = Entry.objects.filter(id=source.consolidated_into).first() if source.consolidated_into else None
    if summary and not summary.protected and summary.status != Status.SUPERSEDED:
        withdraw(change, summary, f"Its source {source.label} was superseded.", summarise_again=True)
        source.consolidated_into = None
