"""The quoted part of a prompt, cut openly to the room that its reader has."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from apps.runs.models import Step
from apps.runs.output.markdown import fenced
from apps.runs.review import parts
from apps.runs.steps.kinds import Taker
from apps.runs.steps.outputs import StepKind

# These are the assignment itself. Everything else in a step's input was written by others.
ASSIGNMENT = (
    *("objective", "dimension", "focus", "reviewed", "queen_type", "progress_wanted", "part"),
    *("protocol", "persona", "method", "devils_advocate", "options", "round", "unanimous", "asked"),
)
PROSE = (
    *("result", "diff", "work", "claim", "proof", "proof_note", "output", "text"),
    *("answer", "argument", "risk", "quote", "reply", "rationale"),
)
CUT = (
    "\n\n[Cut here to fit your context window: the last {:,} of {:,} characters are left out. Say so if that matters.]"
)
# In bytes: for a passage's fences and the note of its cut, and the least of it that is kept.
FRAMING, LEAST_KEPT = 30, 200


@dataclass(frozen=True)
class Passage:
    name: str
    text: str
    # How a person knows it.
    title: str
    may_be_cut: bool


@dataclass(frozen=True)
class Material:
    text: str
    # The titles of what was cut.
    cut: list[str]


def of(step: Step, room: int) -> Material:
    """The longest passages are cut first, each to the same length, so that one large file crowds out no speech."""
    passages = list(_of_step(step))
    sizes = [len(passage.text.encode()) for passage in passages]
    fixed = sum(
        len(passage.name) + FRAMING + (0 if passage.may_be_cut else size)
        for passage, size in zip(passages, sizes, strict=True)
    )
    longest = _longest_that_fits(
        [size for each, size in zip(passages, sizes, strict=True) if each.may_be_cut], room - fixed
    )
    blocks, cut = [], []
    for passage, size in zip(passages, sizes, strict=True):
        text = passage.text
        if passage.may_be_cut and size > longest:
            kept = text.encode()[: max(LEAST_KEPT, longest - len(CUT) - FRAMING)].decode(errors="ignore")
            if kept != text:
                text = kept + CUT.format(len(text) - len(kept), len(text))
                cut.append(passage.title)
        blocks.append(f"\n{quoted(passage.name, text)}\n")
    return Material("".join(blocks), list(dict.fromkeys(cut)))


def quoted(name: str, text: str) -> str:
    return fenced(f"quoted {name}", text)


def _longest_that_fits(sizes: Sequence[int], room: int) -> int:
    left = len(sizes)
    for size in sorted(sizes):
        if size * left > room:
            return room // left
        room, left = room - size, left - 1
    return max(sizes, default=0)


def _of_step(step: Step) -> Iterator[Passage]:
    given = step.whole_input
    material = {
        name: value
        for name, value in sorted(given.items(), key=_order)
        if name not in (*ASSIGNMENT, "attachments") and (name, value) != ("question", given["objective"])
    }
    for number, file in enumerate(given.get("attachments", ()), 1):
        yield Passage(f"attachments.{number}", _facts({"name": file["name"]}), file["name"], may_be_cut=False)
        yield Passage(f"attachments.{number}.text", file["text"], file["name"], may_be_cut=True)
    follows_up = step.seat and step.run.settings.get("follow_up")
    if (step.type.told_of_previous or follows_up) and "problems" not in given:
        material = {"previous_run": step.run.previous} | material
    # Whoever judges or makes a change must see all of it. A diff that is too long is reviewed in parts instead.
    may_be_cut = step.type.taker == Taker.ANYONE
    for name, text in _passages(material):
        # Only the step that combines diffs needs their generated and binary files.
        shown = parts.readable(text) if name.rpartition(".")[2] == "diff" and step.kind != StepKind.INTEGRATE else text
        yield Passage(name, shown, f"the {name.partition('.')[0].replace('_', ' ')}", may_be_cut)


def _order(field: tuple[str, Any]) -> tuple[int, str]:
    """A debate reads in the order in which it went, however its fields were stored."""
    sequence = ("question", "diff", "text", "positions", "rebuttals", "ballots", "your_ballot", "earlier_questions")
    return (sequence.index(field[0]) if field[0] in sequence else len(sequence)), field[0]


def _passages(material: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each record as its short facts in JSON, then its diff and its prose as they were written."""
    for name, value in material.items():
        if isinstance(value, list):
            yield from _passages({str(number): item for number, item in enumerate(value, 1)}, f"{prefix}{name}.")
        elif isinstance(value, dict):
            long = {key: item for key, item in value.items() if isinstance(item, list) or key in PROSE}
            if facts := {key: item for key, item in value.items() if key not in long and item is not None}:
                yield prefix + name, _facts(facts)
            yield from _passages(
                dict(sorted(long.items(), key=lambda field: field[0] not in PROSE)), f"{prefix}{name}."
            )
        elif value:
            yield prefix + name, str(value)


def _facts(facts: Mapping[str, Any]) -> str:
    return json.dumps(facts, ensure_ascii=False)
