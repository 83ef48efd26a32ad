"""The single-file store, hive-mind.json: a flat list of entries that everyone shares."""

from collections.abc import Iterator
from typing import Annotated, Any
from uuid import UUID

from django.db.models import Q
from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints

from apps.archives import documents
from apps.archives.documents import Document, invalid
from apps.archives.formats.conversions import Conversion
from apps.archives.tables import Time
from apps.core.fields import MAX_JSON_BYTES, Label, Line, Several, storable
from apps.hives.models import Hive
from apps.hives.policy import Policy
from apps.hives.vocabulary import RESERVED_NAMES, SERVER, Kind
from apps.memory.entries.pins import MARKER
from apps.memory.models import Entry, EntryStatus, Pin

CATEGORIES: dict[str, str] = {Kind.TASK: "task-update"}
# Other tools know expiry and no other status, so whatever is in doubt or withdrawn must stay out of their files.
UNDOUBTED = Q(trusted=True, status__in=[EntryStatus.ACTIVE, EntryStatus.EXPIRED], objector=None)


class Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: Line | None = None
    author: Line
    category: Kind
    # Longer than an agent may write, because a decision with its dissent can be.
    content: Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_JSON_BYTES), BeforeValidator(storable)]
    written_at: Time
    expires_at: Annotated[Time | None, BeforeValidator(lambda time: None if time == "" else time)] = None
    pinned: bool | None = False
    relevance_tags: Several[Label] | None = None


def convert(document: Document, conversion: Conversion) -> None:
    if "entries" not in document:
        raise invalid("entries: required.")
    ids, pins = set(), 0
    for place, record in enumerate(document.rows_as(Record, "entries")):
        if record.id and record.id in ids:
            raise invalid(f"entries.{place}.id: an earlier entry has the same. Give each its own.")
        ids.add(record.id)
        pins += bool(record.pinned)
        author = None if record.author.casefold() in RESERVED_NAMES else conversion.agent(record.author.casefold())
        conversion.entry(
            record.category,
            record.content,
            record.written_at,
            record.expires_at,
            key=record.id,
            tags=record.relevance_tags or [],
            author=author and author["id"],
            author_name=record.author,
            **(_pin(record) if record.pinned else {}),
        )
    if pins > Policy().max_pinned:
        conversion.hive["policy_departures"] = {"max_pinned": pins}
        conversion.warnings.append(f"The hive may hold {pins} pins, so that every pin stays.")


def _pin(record: Record) -> dict[str, Any]:
    automatic = record.content.lstrip().startswith(MARKER)
    return {
        "pin": Pin.AUTOMATIC if automatic else Pin.AGENT,
        "pinned_by": SERVER if automatic else record.author,
        "pinned_at": record.written_at,
    }


def contents(hive: Hive) -> documents.Members:
    return documents.members(schema_version="1.0", entries=_records(hive))


def _records(hive: Hive) -> Iterator[dict[str, Any]]:
    entries = Entry.objects.filter(UNDOUBTED, hive=hive)
    ids: set[UUID] = set()
    for entry in entries.defer("data").order_by("number").iterator(documents.ROWS_AT_ONCE):
        yield {
            "id": _id(entry, ids),
            "author": entry.author_name,
            "category": CATEGORIES.get(entry.kind, entry.kind),
            "content": entry.content,
            "written_at": entry.created_at,
            "expires_at": entry.expires_at,
            "pinned": entry.pinned,
            "relevance_tags": entry.tags,
        }


def _id(entry: Entry, used: set[UUID]) -> UUID:
    """An entry that came from a store has its id there as its key."""
    try:
        earlier = UUID(entry.key or "")
    except ValueError:
        return entry.id
    if earlier in used:
        return entry.id
    used.add(earlier)
    return earlier
