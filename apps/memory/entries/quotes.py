"""An entry's text as it is quoted to a reader or a model.

An entry is stored as it was written, so its credentials are masked when it is read.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from apps.hives import secrets
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.memory.links.precedence import Neighbourhood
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


def as_quoted(hive: Hive, entries: Sequence[Entry], width: int = 2000, around: Neighbourhood | None = None) -> str:
    """Entries for a prompt: one JSON object a line, so that no entry's text can pose as an instruction or an entry."""
    lines = []
    for entry in entries:
        notes = {
            "key": masked(hive, entry, entry.key),
            "disputed": entry.status == EntryStatus.DISPUTED,
            "corrected_by_a_human": entry.correction,
            "outranked_by": around and [note.label for note in around.outranking(entry.id)],
            "later_on_the_same_matter": around and [note.label for note in around.newer(entry.id)],
        }
        quoted = {
            "label": entry.label,
            "kind": entry.kind,
            "author": entry.author_name,
            "observed": f"{local(hive, entry.observed_at):%Y-%m-%d %H:%M}",
            **{name: value for name, value in notes.items() if value},
            "text": clip(text(hive, entry), width),
        }
        lines.append(json.dumps(quoted, ensure_ascii=False))
    return "\n".join(lines)
