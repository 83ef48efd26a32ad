"""How many entries an agent may write: so many for each session label or, without one, in any hour."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from apps.hives.database import rows
from apps.hives.errors import TooMany
from apps.hives.models import Agent
from apps.memory.models import Entry

WINDOW = timedelta(hours=1)
LAST = "SELECT coalesce(max(ordinal), 0) FROM memory_entry WHERE author_id = %s AND session = %s"


def charge(writer: Agent, entries: Sequence[Entry], now: datetime) -> None:
    """Number the new entries, or refuse them all."""
    if writer.human:
        return
    by_session: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_session[entry.session].append(entry)
    quota = writer.write_policy.max_entries_per_session
    for session, new in by_session.items():
        [(last,)] = rows.fetch(LAST, writer.id, session)
        for ordinal, entry in enumerate(new, last + 1):
            entry.ordinal = ordinal
        if (excess := last + len(new) - quota) <= 0:
            continue
        remedy = "An admin can raise write_policy.max_entries_per_session."
        if session or len(new) > quota:
            scope = f"in session {session!r}, and has written {last}" if session else f"an hour, and this is {len(new)}"
            raise TooMany(
                "quota_exceeded",
                f"{writer.name} may write {quota} entries {scope}. {remedy}",
                retry_after=WINDOW.seconds,
            )
        # The write fits once this entry has left the window.
        earlier = Entry.objects.filter(author=writer, session=session)
        blocker = (
            earlier.filter(ordinal=excess, created_at__gt=now - WINDOW).values_list("created_at", flat=True).first()
        )
        if blocker:
            wait = math.ceil((blocker + WINDOW - now).total_seconds())
            raise TooMany(
                "quota_exceeded",
                f"{writer.name} may write {quota} entries an hour. Try again in {wait} s. {remedy}",
                retry_after=wait,
            )
