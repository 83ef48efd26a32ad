"""The schema that a model is sent, and reading what it sends back."""

import json
import re
from collections.abc import Collection
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from apps.core.errors import cause_of, from_validation
from apps.core.messages import Message, Term

Output = TypeVar("Output", bound=BaseModel)

# Gemini multiplies nested bounds and refuses a large total. The answer is still checked against all of them here.
BOUNDS = {"maxItems": "At most {} items.", "maxLength": "", "maximum": "", "exclusiveMaximum": ""}
SMALL_BOUND = 25
LANDMARK = re.compile(r'\{\s*["}]|</think>')
# A failed parse may cost a pass over the whole text. After this many, all before the last `</think>` is skipped.
MOST_FAULTS = 20
DECODER = json.JSONDecoder(strict=False)


class Unreadable(ValueError):
    """Finishes the sentence "It gave invalid output"."""


def schema_of(output_type: type[BaseModel], *, small_bounds: bool) -> dict[str, Any]:
    def loosen(node: Any) -> Any:
        if isinstance(node, list):
            return [loosen(each) for each in node]
        if not isinstance(node, dict):
            return node
        node = {key: loosen(value) for key, value in node.items()}
        for key in (key for key in BOUNDS if isinstance(node.get(key), int | float)):
            if node[key] <= SMALL_BOUND and (small_bounds or key != "maxItems"):
                continue
            if (bound := node.pop(key)) <= SMALL_BOUND:
                node["description"] = f"{node.get('description', '')} {BOUNDS[key].format(bound)}".strip()
        return node

    return loosen(output_type.model_json_schema())


def read(text: str, output_type: type[Output], context: Any) -> Output:
    """The one JSON object in `text`, whatever prose, fences or thinking stand around it."""
    objects = _objects(text)
    fitting = [each for each in objects if each.keys() & output_type.model_fields.keys()] or objects[-1:]
    # To choose among them might take an example for the answer, and so pass a review that found something.
    if any(each != fitting[0] for each in fitting):
        raise Unreadable(": it holds several different JSON objects, and must hold one")
    try:
        return output_type.model_validate(fitting[0], context=context)
    except ValidationError as error:
        faults = error.errors()[:5]
        places = (".".join(map(str, fault["loc"])) for fault in faults)
        told = (
            f"{place and f' at {place}'}: {cause_of(fault).api}" for place, fault in zip(places, faults, strict=True)
        )
        shown = " ".join(from_validation(faults).message.splitlines())
        raise Unreadable(Message(Term(";".join(told), f". {shown[:1].upper()}{shown[1:]}"))) from None


def words_so_far(text: str, fields: Collection[str]) -> str:
    """The prose in those fields of an answer that is still being written."""

    def collect(node: Any) -> list[str]:
        if isinstance(node, list):
            return [words for each in node for words in collect(each)]
        if not isinstance(node, dict):
            return []
        return [
            words
            for key, value in node.items()
            for words in ([value] if key in fields and isinstance(value, str) else collect(value))
        ]

    text = text.rpartition("</think>")[2]
    try:
        return "\n\n".join(collect(from_json(text[text.index("{") :], allow_partial="trailing-strings")))
    except ValueError:
        return ""


def _objects(text: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    thinking, fault, faults, at = text.lstrip().startswith("<think>"), None, 0, 0
    while mark := LANDMARK.search(text, at):
        at = mark.end()
        if mark[0] == "</think>":
            found, thinking, fault = [], False, None
        elif not fault:
            try:
                value, at = DECODER.raw_decode(text, mark.start())
                found.append(value)
            except (ValueError, RecursionError) as error:
                fault = f": Invalid JSON ({getattr(error, 'msg', 'nested too deeply')})"
                if (faults := faults + 1) >= MOST_FAULTS:
                    at = max(at, text.rfind("</think>"))
    if fault or thinking or not found:
        raise Unreadable(fault or ": it holds no JSON object")
    return found
