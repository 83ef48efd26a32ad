"""An entry's text as it is quoted to a reader or a model.

An entry is stored as it was written, so its credentials are masked when it is read.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from apps.hives import secrets
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.memory.links.precedence import Note
from apps.memory.models import Entry, EntryStatus
from hivecenter.text import clip


def masked(hive: Hive, entry: Entry, value: Any) -> Any:
    """Mask a text or other value of the entry, unless a human has said that the entry holds no secret."""
    return value if entry.secret_dismissed else secrets.masked(hive, value)


def may_read_secrets(reader: Agent, entry: Entry) -> bool:
    """Whether this reader gets the entry's credentials when it asks for the entry by id or key."""
    return entry.author_id == reader.id or (reader.human and reader.has(Rank.ADMIN))


def masked_for(reader: Agent, entry: Entry, value: Any) -> Any:
    return value if may_read_secrets(reader, entry) else masked(reader.hive, entry, value)


def local(hive: Hive, moment: datetime) -> datetime:
    return moment.astimezone(ZoneInfo(hive.policy.time_zone))


def text(hive: Hive, entry: Entry) -> str:
    return masked(hive, entry, entry.content)


def as_quoted(hive: Hive, entries: Sequence[Entry], width: int = 2000, notes: Mapping[UUID, Note] | None = None) -> str:
    """Entries for a prompt: one JSON object a line, so that no entry's text can pose as an instruction or an entry."""
    lines = []
    for entry in entries:
        marks = {
            "key": masked(hive, entry, entry.key),
            "disputed": entry.status == EntryStatus.DISPUTED,
            "corrected_by_a_human": entry.correction,
            "outranked_by": notes and [note.label for note in notes[entry.id].outranking()],
            "later_on_the_same_matter": notes and [note.label for note in notes[entry.id].newer()],
        }
        quoted = {
            "label": entry.label,
            "kind": entry.kind,
            "author": entry.author_name,
            "observed": f"{local(hive, entry.observed_at):%Y-%m-%d %H:%M}",
            **{name: value for name, value in marks.items() if value},
            "text": clip(text(hive, entry), width),
        }
        lines.append(json.dumps(quoted, ensure_ascii=False))
    return "\n".join(lines)
