"""The events of memory. The subject of an event about an entry is the entry's id."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from apps.hives import secrets
from apps.hives.changes import Change
from apps.hives.events import EventType
from apps.memory.models import Entry


class MemoryEvent(EventType):
    may_free_steps = False


class EntryEvent(MemoryEvent):
    """The subject is the entry's id."""

    label: str


class AboutEntry(EntryEvent):
    kind: str
    excerpt: str


class WithReason(AboutEntry):
    reason: str | None


class EntryWritten(AboutEntry, name="entry.written"):
    phrase = "wrote {kind}"
    key: str | None
    to: list[str]
    status: str


class EntryRenewed(AboutEntry, name="entry.renewed"):
    expires_at: datetime | None


class EntryMoved(AboutEntry, name="entry.moved"):
    """The file that it was learned from has another name."""

    outdates = False
    key: str


class EntryRedated(AboutEntry, name="entry.redated"):
    """The history of its file shows that it is older than it seemed."""

    phrase = "found an earlier date for"
    outdates = False
    observed_at: datetime


class EntrySuperseded(AboutEntry, name="entry.superseded"):
    successor: str


class EntryAnswered(AboutEntry, name="entry.answered"):
    pass


class EntryExpired(AboutEntry, name="entry.expired"):
    pass


class EntryDeleted(AboutEntry, name="entry.deleted"):
    phrase = "retired"
    changes_access = True


class EntryPinned(WithReason, name="entry.pinned"):
    pin: str


class EntryUnpinned(WithReason, name="entry.unpinned"):
    pass


class PinSkipped(WithReason, name="entry.pin_skipped"):
    phrase = "had no room to pin"
    outdates = False


class EntryConfirmed(WithReason, name="entry.confirmed"):
    outdates = False
    confirmations: int


class EntryDisputed(WithReason, name="entry.disputed"):
    pass


class EntryKept(WithReason, name="entry.kept"):
    pass


class EntryRetracted(WithReason, name="entry.retracted"):
    pass


class EntryRestored(WithReason, name="entry.restored"):
    status: str


class SummaryWithdrawn(WithReason, name="entry.withdrawn"):
    phrase = "withdrew the summary"
    # How many of its sources went back into memory.
    restored: int


class SummaryWritten(EntryEvent, name="entry.consolidated"):
    phrase = "folded stale entries into"
    sources: list[UUID]


class ConflictFound(AboutEntry, name="entry.conflict"):
    phrase = "found a conflict with {other} in"
    other: str


class ConflictSettled(AboutEntry, name="entry.conflict_settled"):
    phrase = "settled a conflict of"
    other: str
    outcome: str


class SecretFound(AboutEntry, name="entry.secret_found"):
    phrase = "found a secret in"
    outdates = False
    # The kind of credential, never its value.
    secret: str


class SecretDismissed(WithReason, name="entry.secret_dismissed"):
    phrase = "saw no secret in"


class MemoryPurged(MemoryEvent, name="memory.purged"):
    phrase = "purged {count} long-expired entries"
    count: int


class MemoryErased(MemoryEvent, name="memory.erased"):
    phrase = "erased a text from the hive"
    changes_access = True
    # The labels of the entries that were removed or changed, and the number of rows changed in all.
    entries: list[str]
    places: int


class ConsolidationEvent(MemoryEvent):
    label: str


class ConsolidationQueued(ConsolidationEvent, name="consolidation.queued"):
    phrase = "started consolidation"
    trigger: str
    dry_run: bool


class ConsolidationEnded(ConsolidationEvent):
    dry_run: bool
    method: str


class ConsolidationDone(ConsolidationEnded, name="consolidation.done"):
    phrase = "finished consolidation"


class ConsolidationFailed(ConsolidationEnded, name="consolidation.failed"):
    phrase = "could not finish consolidation"


class ConsolidationUndone(ConsolidationEvent, name="consolidation.undone"):
    phrase = "undid consolidation"


def announce(
    change: Change,
    event_type: type[AboutEntry],
    entry: Entry,
    *,
    by: str | None = None,
    audience: Sequence[str] | None = None,
    **fields: Any,
) -> None:
    """Emit an event to the entry's audience. One that also speaks of another entry needs a narrower `audience`."""
    typed = {name: secrets.masked(change.hive, fields[name]) for name in ("key", "reason") if name in fields}
    event = event_type(label=entry.label, kind=entry.kind, excerpt=entry.excerpt, **fields | typed)
    change.emit(event, entry.id, audience=entry.audience if audience is None else audience, by=by)
