"""Make an entry, give it its number, and store it. `write.py` first applies the rules for what agents write."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from apps.core.fast_sql import insert
from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind
from apps.memory.events import EntryWritten, announce
from apps.memory.models import Entry
from apps.memory.search import indexer

DEFAULT_CONFIDENCE = 0.8


def draft(change: Change, kind: Kind, content: str, **fields: Any) -> Entry:
    """Make an entry that is not stored yet, with its hashes and its expiry set. No permission is checked."""
    defaults = {"ttl_seconds": change.hive.policy.ttl_seconds.get(kind), "observed_at": change.now}
    entry = Entry(hive_id=change.hive.id, kind=kind, content=content, created_at=change.now, **defaults | fields)
    if entry.asks_humans and "ttl_seconds" not in fields:  # It waits until someone settles it.
        entry.ttl_seconds = None
    set_hashes(entry)
    entry.restart_clock(change.now)
    return entry


def set_hashes(entry: Entry) -> None:
    text = "\n".join(entry.content.strip().splitlines())
    entry.fingerprint = _hash(entry.kind, entry.key, entry.thread, text, entry.data)
    entry.claim = _hash(text.casefold().split(), entry.data)


def signed(author: Agent) -> dict[str, Any]:
    return {"author_id": author.id, "author_name": author.name, "author_human": author.human}


def assign_number(change: Change, entry: Entry) -> None:
    """Give a new entry its number and its event. `store` must follow before the change ends."""
    entry.number = change.next_number("entry")
    announce(change, EntryWritten, entry, by=entry.author_name, key=entry.key, to=entry.to, status=entry.status)


def store(entries: Sequence[Entry]) -> None:
    insert(entries, along_with=indexer.indexing(entries))


def add_entry(change: Change, entry: Entry) -> Entry:
    """Store an entry that has no key and needs no checks, such as one that the server writes."""
    assign_number(change, entry)
    store([entry])
    return entry


def _hash(*parts: Any) -> UUID:
    return UUID(bytes=hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()[:16])
