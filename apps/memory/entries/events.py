"""Events about an entry reach exactly the entry's audience."""

from collections.abc import Sequence
from typing import Any

from apps.hives.events.changes import Change
from apps.memory.event_types import AboutEntry
from apps.memory.models import Entry


def announce(
    change: Change,
    event_type: type[AboutEntry],
    entry: Entry,
    *,
    by: str | None = None,
    audience: Sequence[str] | None = None,
    **fields: Any,
) -> None:
    """An event that also speaks of another entry names a narrower `audience`."""
    event = event_type(label=entry.label, kind=entry.kind, excerpt=entry.excerpt, **fields)
    change.emit(event, entry.id, audience=entry.audience if audience is None else audience, by=by)
