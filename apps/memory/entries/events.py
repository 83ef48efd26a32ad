"""Events about an entry reach exactly the entry's audience."""

from collections.abc import Sequence
from typing import Any

from apps.hives.events.changes import Change
from apps.memory.event_types import AboutEntry
from apps.memory.models import Entry
from apps.memory.secrets import withholding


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
    typed = {name: withholding.json(change.hive, fields[name]) for name in ("key", "reason") if name in fields}
    event = event_type(label=entry.label, kind=entry.kind, excerpt=entry.excerpt, **fields | typed)
    change.emit(event, entry.id, audience=entry.audience if audience is None else audience, by=by)
