"""A pydantic model as the shortest JSON Schema that tells a language model how to fill it.

Every agent pays for each word in each request. Limits are left out: they are enforced, and a refusal names them.
"""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

KEPT = ("type", "enum", "required", "default", "description")


def input_schema(
    model: type[BaseModel], without: Collection[str] = (), described: Collection[str] | None = None
) -> Schema:
    full = model.model_json_schema()
    full["properties"] = {name: part for name, part in full["properties"].items() if name not in without}
    short = shortened(full)
    for name in short["properties"].keys() - described if described is not None else ():
        short["properties"][name] = _undescribed(short["properties"][name])
    return short


def shortened(full: Schema) -> Schema:
    return _short(_undescribed(full), full.get("$defs", {}))


def _short(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """With no references and no unions, which some model providers refuse."""
    schema = dict(schema)
    if choices := schema.pop("anyOf", None):
        return _short(next(choice for choice in choices if choice.get("type") != "null") | schema, definitions)
    if reference := schema.pop("$ref", None):
        return _short(_undescribed(definitions[reference.rpartition("/")[2]]) | schema, definitions)
    short = {word: schema[word] for word in KEPT if schema.get(word) is not None}
    if "items" in schema:
        short["items"] = _short(schema["items"], definitions)
    if "properties" in schema:
        short["properties"] = {name: _short(part, definitions) for name, part in schema["properties"].items()}
    return short


def _undescribed(schema: Schema) -> Schema:
    """A class's docstring is written for programmers."""
    return {word: value for word, value in schema.items() if word != "description"}
