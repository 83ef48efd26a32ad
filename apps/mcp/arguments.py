"""Arguments as models really send them: a list or an object as text, and a blank for what they meant to leave out."""

import ast
import json
from contextlib import suppress
from typing import Any

from apps.mcp.schema import Schema

# Lists of names, tags or labels, in which a comma can only be a separator.
WORD_LISTS = ("tags", "to", "cites", "supersedes", "agents")
# Python's parser is slow on long text, and a model writes no more than this.
LONGEST_LITERAL = 20_000


def as_meant(value: Any, schema: Schema, *, untyped_too: bool = True, name: str = "") -> Any:
    """Only what contradicts the schema is changed. With `untyped_too`, JSON text is also read where any value fits."""
    expected = {"array": list, "object": dict}.get(schema.get("type", ""))
    if isinstance(value, str) and (expected or (untyped_too and "type" not in schema)):
        if isinstance(parsed := _parsed(value), expected or (list, dict)):
            value = parsed
        elif expected is list and name in WORD_LISTS:
            value = [word for word in map(str.strip, value.split(",")) if word]
    if isinstance(value, list) and "items" in schema:
        return [as_meant(item, schema["items"], untyped_too=untyped_too) for item in value]
    if isinstance(value, dict) and (fields := schema.get("properties")):
        optional = fields.keys() - set(schema.get("required", ()))
        return {
            key: as_meant(part, fields[key], untyped_too=untyped_too, name=key) if key in fields else part
            for key, part in value.items()
            if not (key in optional and _is_blank(part, fields[key]))
        }
    return value


def _parsed(text: str) -> Any:
    if (text := text.strip()).startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, strict=False)
        if len(text) <= LONGEST_LITERAL:  # Such as ['a', 'b'].
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return json.loads(json.dumps(ast.literal_eval(text)))
    return None


def _is_blank(value: Any, schema: Schema) -> bool:
    if "type" not in schema:
        return False
    is_text = schema["type"] == "string" and "enum" not in schema
    return value in (None, "") or (not is_text and value in ("null", "None"))
