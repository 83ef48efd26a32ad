"""Events about an entry reach exactly the entry's audience."""

from typing import Any

from apps.hives.events.changes import Change
from apps.memory.models import Entry


def announce(change: Change, what: str, entry: Entry, *, by: str | None = None, **data: Any) -> None:
    change.emit(
        f"entry.{what}",
        entry.id,
        audience=entry.audience,
        by=by,
        label=entry.label,
        kind=entry.kind,
        excerpt=entry.excerpt,
        **data,
    )
