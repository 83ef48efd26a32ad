"""Put drafted entries into memory."""

from collections.abc import Sequence

from apps.hives.database.rows import insert
from apps.hives.events.changes import Change
from apps.memory.entries.events import announce
from apps.memory.event_types import EntryWritten
from apps.memory.models import Entry
from apps.memory.search import indexing


def enter(change: Change, entry: Entry) -> None:
    """Give a new entry its number and its event. `store` must follow before the change ends."""
    entry.number = change.next_number("entry")
    announce(change, EntryWritten, entry, by=entry.author_name, key=entry.key, to=entry.to, status=entry.status)


def store(entries: Sequence[Entry]) -> None:
    insert(entries)
    indexing.index_words(entries)


def add(change: Change, entry: Entry) -> Entry:
    """For an entry without a key that needs no checks, such as one that the server writes."""
    enter(change, entry)
    store([entry])
    return entry
