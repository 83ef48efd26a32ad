"""Any JSON value as an entry that people can read and recall can find, and back again."""

import json
from typing import Any

from apps.hives.fields import MAX_CONTENT
from apps.memory.models import Entry


def as_entry(value: Any) -> dict[str, Any]:
    """Plain text is the content. Anything else is the data, and its content is only a rendering."""
    text = value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False, sort_keys=True)
    content = text.strip()[:MAX_CONTENT]
    # Memory takes texts that differ only in their line ends for repeats, so these need the data to tell them apart.
    plain = value == "\n".join(content.splitlines()) and content != "null"
    return {"content": content, "data": None if plain else value}


def value_of(entry: Entry) -> Any:
    if entry.data is not None and entry.author_id:
        return entry.data
    return None if entry.content == "null" else entry.content
