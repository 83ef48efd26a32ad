"""A step's prompt: its role, its instructions, the notes, the agent's briefing and the quoted material."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from django.template.loader import render_to_string

from apps.hives.agents.roles import ROLES
from apps.hives.models import Agent
from apps.hives.text import clip
from apps.memory.briefings import briefing
from apps.memory.schemas import BriefingQuery
from apps.runs.control import notes
from apps.runs.models import Record, Step
from apps.runs.review import parts
from apps.runs.steps.kinds import Taker
from apps.runs.steps.outputs import StepKind

# Below this many entries a briefing holds them all, and searching for the relevant ones would add nothing.
SEARCH_ABOVE = 40
# These are the assignment itself. Everything else in a step's input was written by other agents.
ASSIGNMENT = (
    *("objective", "dimension", "focus", "reviewed", "queen_type", "progress_wanted", "part"),
    *("protocol", "persona", "method", "devils_advocate", "options", "round"),
)
PROSE = ("result", "diff", "work", "claim", "argument", "quote", "reply", "rationale", "proof", "proof_note", "output")


@cache
def instructions() -> str:
    return render_to_string("prompts/conduct.txt")


def changes_files(step: Step) -> bool:
    return step.type.taker == Taker.MAKER and ROLES[step.role].changes_files


def prepare(step: Step, agent: Agent) -> str:
    """Builds and stores it, outside the hive's lock."""
    step.prompt = (
        render_to_string(f"prompts/steps/{step.kind}.txt") if step.type.taker == Taker.MACHINE else _write(step, agent)
    )
    Step.objects.filter(id=step.id, attempt=step.attempt).update(prompt=step.prompt)
    return step.prompt


def _write(step: Step, agent: Agent) -> str:
    given = step.whole_input
    in_worktree = not agent.endpoint_id and Record.objects.filter(agent=agent, repositories__len__gt=0).exists()
    search = (
        clip(given.get("task") or given["objective"], 1000)
        if agent.hive.counters.get("entry", 0) > SEARCH_ABOVE
        else None
    )
    material = {
        name: value
        for name, value in given.items()
        if name not in ASSIGNMENT and (name, value) != ("question", given["objective"])
    }
    if step.type.told_of_previous and "problems" not in given:
        material["previous_run"] = step.run.previous
    context = {
        "agent": agent,
        "step": step,
        "input": given,
        "objective": fenced("objective", given["objective"]),
        "role_template": f"prompts/roles/{step.role}.txt",
        "step_template": f"prompts/steps/{step.kind}.txt",
        "roles": ROLES.values(),
        "changes_files": changes_files(step),
        "in_worktree": in_worktree,
        "focus": fenced("focus", given.get("focus", "")),
        "notes": [(note, fenced("note", note.text)) for note in notes.deliver(step, agent)],
        "briefing": quoted("briefing", briefing.brief(agent, BriefingQuery(q=search)).text),
        "material": [quoted(name, _shown(step, name, text)) for name, text in _passages(material)],
    }
    return render_to_string("prompts/step.txt", context)


def _shown(step: Step, name: str, text: str) -> str:
    """Only the step that combines diffs needs their generated and binary files."""
    return parts.readable(text) if name.rpartition(".")[2] == "diff" and step.kind != StepKind.INTEGRATE else text


def quoted(name: str, text: str) -> str:
    return fenced(f"quoted {name}", text)


def fenced(info: str, text: str) -> str:
    """Word for word, in a fence longer than any inside it, so that the text cannot close its own quotation."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{info}\n{text}\n{fence}"


def _passages(material: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each record as its short facts in JSON, then its diff and its prose as they were written."""
    for name, value in material.items():
        if isinstance(value, list):
            yield from _passages({str(number): item for number, item in enumerate(value, 1)}, f"{prefix}{name}.")
        elif isinstance(value, dict):
            long = {key: item for key, item in value.items() if isinstance(item, list) or key in PROSE}
            facts = {key: item for key, item in value.items() if key not in long and item is not None}
            yield prefix + name, json.dumps(facts, ensure_ascii=False)
            yield from _passages(long, f"{prefix}{name}.")
        elif value:
            yield prefix + name, str(value)
