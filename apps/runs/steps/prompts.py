"""A step's prompt: its role, its instructions, the notes, what memory holds on its topic, and the quoted material."""

import json
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

from django.db.models import Q
from django.template.loader import render_to_string

from apps.core import fast_sql
from apps.core.failures import for_each
from apps.core.markdown import fenced
from apps.hives.agents.audience import PUBLIC
from apps.hives.models import Agent
from apps.hives.vocabulary import ROLES
from apps.llm import windows
from apps.memory import lessons
from apps.memory.briefings import briefing
from apps.memory.entries import readers
from apps.memory.models import Entry
from apps.memory.notes import standing_rules
from apps.memory.schemas import Briefing
from apps.runs import notes
from apps.runs.flows.registry import FLOWS
from apps.runs.models import Note, Record, Step, StepQuestion
from apps.runs.review import diffs
from apps.runs.steps import questions
from apps.runs.steps.kinds import KINDS, Taker
from apps.runs.steps.outputs import StepKind
from hivecenter.text import clip

# These are the assignment itself. Everything else in a step's input was written by others.
ASSIGNMENT = (
    *("objective", "dimension", "focus", "reviewed", "queen_type", "progress_wanted", "part"),
    *("done_when", "alone", "judges_objective"),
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

STORED = ("prompt", "material_room", "cut")

PHASES_KEPT = 32

_found: dict[Hashable, tuple[str, list[Entry]]] = {}
_lock = threading.Lock()

# In bytes. A coding agent's window is not known, and this leaves the usual one room to work in.
CODING_AGENTS_ROOM = 400_000
NO_LIMIT = 2**40
# For the instructions and the answer's schema, which are sent beside the prompt.
SET_ASIDE = 2000
LONGEST_BRIEFING, LONGEST_RULES = 9000, 32_000
# Those who shape or judge a change keep to the standing rules. These others only put together what they are given.
UNDER_THE_RULES = (StepKind.PLAN, StepKind.DESIGN, StepKind.WORK, StepKind.REVIEW, StepKind.VERIFY, StepKind.CRITIQUE)
ASSEMBLING = (StepKind.INTEGRATE, StepKind.SYNTHESIZE)
# The code says what earlier runs made of it, and a coding agent has the README in its folder.
VERDICTS = Q(author=None, key__startswith="run/")
READMES = Q(key__iregex=r"(^|/)readme[^/#]*#")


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


def material_of(step: Step, room: int) -> Material:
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
    if given.get("alone"):
        material.pop("task", None)  # It is the objective.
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
        shown = diffs.readable(text) if name.rpartition(".")[2] == "diff" and step.kind != StepKind.INTEGRATE else text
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


class Batch:
    """Steps of one run with their agents. What their prompts have in common is read once."""

    def __init__(self, held: Mapping[Step, Agent]) -> None:
        self.held, self.run = held, next(iter(held)).run
        self.briefings: dict[Hashable, str] = {}
        inputs = {step.key: step.input for step in held}
        for step in held:
            step.inputs_by_key = inputs

    @cached_property
    def notes(self) -> list[Note]:
        return notes.of_run(self.run.id)

    @cached_property
    def answered(self) -> list[StepQuestion]:
        return questions.answered_in(self.run)

    @cached_property
    def has_entries(self) -> bool:
        """A claim that has waited holds the hive as it was, and the first entry may have been written since."""
        hive = next(iter(self.held.values())).hive
        return bool(hive.counters.get("entry")) or Entry.objects.filter(hive=hive).exists()

    def briefing(self, step: Step, max_chars: int, search: Callable[[], Briefing]) -> str:
        """One search of memory serves all the seats that see alike, and each is still on record as a reader.

        A new entry, a retraction or an erasure leads to a new search.
        """
        if (view := self._view(step)) is None:
            return search().text
        if view in self.briefings:
            return self.briefings[view]
        alike = [agent for each, agent in self.held.items() if self._view(each) == view]
        counters = self.held[step].hive.counters
        key = step.run_id, step.ready_at, max_chars, counters.get("entry"), counters.get("erasure")
        if not ((known := _found.get(key)) and readers.tell_all(alike, known[1], "briefing") == known[1]):
            briefing = search()
            entries = list(Entry.objects.filter(id__in=briefing.entries).defer("content", "data"))
            public = all(PUBLIC in entry.audience for entry in entries)
            if not public or readers.tell_all(alike, entries, "briefing") != entries:
                return briefing.text
            with _lock:
                _found[key] = known = briefing.text, entries
                if len(_found) > PHASES_KEPT:
                    del _found[next(iter(_found))]
        return self.briefings.setdefault(view, known[0])

    def _view(self, step: Step) -> Hashable | None:
        """The temporary seats of a phase write nothing, so those with one model see alike."""
        agent = self.held[step]
        plain = step.seat and agent.temporary and agent.endpoint_id and agent.group is None
        return (step.ready_at, agent.endpoint_id) if plain else None


@cache
def instructions() -> str:
    return render_to_string("prompts/conduct.txt")


def changes_files(step: Step) -> bool:
    return step.type.taker == Taker.MAKER and ROLES[step.role].changes_files


def prepare(step: Step, agent: Agent, *, briefed: bool = True) -> str:
    """Builds it outside the hive's lock. The material is not stored again, since the step's input holds it."""
    prompt = _write(Batch({step: agent}), step, briefed)
    fast_sql.save_all([step], *STORED, if_same=("attempt",))
    return prompt


def prepare_all(held: Mapping[Step, Agent]) -> dict[Step, str]:
    """For steps of one run. One whose prompt cannot be written is left out."""
    written: dict[Step, str] = {}
    if held:
        batch = Batch(held)
        for_each(held, lambda step: written.setdefault(step, _write(batch, step, briefed=True)))
    fast_sql.save_all(list(written), *STORED, if_same=("attempt",))
    return written


def _write(batch: Batch, step: Step, briefed: bool) -> str:
    if step.type.taker == Taker.MACHINE:
        step.prompt = render_to_string(f"prompts/steps/{step.kind}.txt")
        return step.prompt
    agent = batch.held[step]
    in_worktree = not agent.endpoint_id and Record.objects.filter(agent=agent, repositories__len__gt=0).exists()
    room = (windows.room(agent.endpoint) if agent.endpoint else in_worktree and CODING_AGENTS_ROOM) or NO_LIMIT
    step.prompt = _opening(batch, step, in_worktree, room // 5 if briefed else 0)
    step.material_room = room - SET_ASIDE - len(step.prompt.encode())
    fitted = material_of(step, step.material_room)
    step.cut = fitted.cut
    return step.prompt + fitted.text


def as_sent(step: Step) -> str | None:
    if step.prompt is None or step.material_room is None:
        return step.prompt
    return step.prompt + material_of(step, step.material_room).text


def _opening(batch: Batch, step: Step, in_worktree: bool, room: int) -> str:
    given, agent = step.whole_input, batch.held[step]
    sentences = (f"{number}. {sentence}" for number, sentence in enumerate(given.get("done_when", ()), 1))
    wanted = room and step.kind != StepKind.FRAME and batch.has_entries
    known = _briefing(batch, step, in_worktree, room) if wanted else ""
    context = {
        "agent": agent,
        "step": step,
        "input": given,
        "objective": fenced("objective", given["objective"]),
        "done_when": fenced("done_when", "\n".join(sentences)),
        "role_template": f"prompts/roles/{step.role}.txt",
        "step_template": f"prompts/steps/{step.kind}.txt",
        "roles": ROLES.values(),
        "changes_files": changes_files(step),
        "in_worktree": in_worktree,
        "focus": fenced("focus", given.get("focus", "")),
        "asked": fenced("question", given["asked"]["text"]) if "asked" in given else None,
        "follows_up": step.run.settings.get("follow_up") and step.seat,
        "notes": [(note, fenced("note", note.text)) for note in notes.deliver(step, agent, among=batch.notes)],
        "briefing": known and quoted("briefing", known),
        "under_the_rules": step.kind in UNDER_THE_RULES,
    }
    return render_to_string("prompts/step.txt", context | _answers(batch, step, in_worktree))


def _answers(batch: Batch, step: Step, in_worktree: bool) -> dict[str, Any]:
    """A worker puts the diff so far into the worktree, so its prompt leaves that out."""
    so_far = questions.work_so_far(step) or {}
    texts = {"work_so_far": "notes" in so_far and _facts(so_far["notes"]), "diff_so_far": so_far.get("diff")}
    shown = {name: text for name, text in texts.items() if text and not (in_worktree and name == "diff_so_far")}
    return {
        "answers": [
            (each, quoted("question", each.text), fenced("answer", each.answer or ""))
            for each in batch.answered
            if each.step.seat in (None, step.seat)  # A seat's question is that seat's alone.
        ],
        "so_far": so_far,
        "quoted_so_far": [quoted(name, text) for name, text in shown.items()],
    }


def _briefing(batch: Batch, step: Step, in_worktree: bool, room: int) -> str:
    """The standing rules, the pins, and what bears on the step. `room` is the share of a model's window for them."""
    given, repository, authors = step.whole_input, step.run.repository, _authors_judged(step)
    agent, rules, needless = batch.held[step], standing_rules.Rules(), Q()
    if step.kind in UNDER_THE_RULES:
        rules = standing_rules.for_prompt(agent, repository, authors, min(LONGEST_RULES, room * 3 // 4))
        needless = standing_rules.IN_A_RULE_FILE
    if on_code := bool(repository and FLOWS[step.run.flow].dimensions):
        needless |= VERDICTS | (READMES if in_worktree else Q())
    # The task of a fix round is the same for every run.
    topic = given["objective"] if "problems" in given else given.get("task") or given["objective"]
    max_chars = min(LONGEST_BRIEFING, room - len(rules.text))
    search = partial(
        briefing.for_task,
        agent,
        "" if on_code and step.kind in ASSEMBLING else clip(topic, 1000),
        without_authors=authors,
        leaving_out=Q(id__in=rules.entries) | (needless & Q(pin=None)) if needless else None,
        few=on_code and in_worktree,
        max_chars=max_chars,
    )
    found = batch.briefing(step, max_chars, search)
    return "\n".join(filter(None, [rules.text, found, _lessons(step, agent, found)]))


def _lessons(step: Step, agent: Agent, besides: str) -> str:
    """What went wrong before in the files that this step names or judges."""
    if step.seat or step.kind in ASSEMBLING:
        return ""
    given = step.whole_input
    about = " ".join([given["objective"], given.get("task", ""), *given.get("problems", ())])
    return lessons.for_prompt(agent, about, diffs.paths(given.get("diff") or ""), step.run.repository, besides)


def _authors_judged(step: Step) -> set[int]:
    """Those who made the change that this step judges or votes on. Nothing that they wrote may sway it."""
    run, flow = step.run, FLOWS[step.run.flow]
    if not flow.dimensions or not (step.type.taker == Taker.JUDGE or step.kind == StepKind.BALLOT):
        return set()
    making = run.steps.filter(kind__in=[name for name, kind in KINDS.items() if kind.taker == Taker.MAKER])
    earlier = Agent.objects.filter(hive_id=run.hive_id, name__in=run.settings.get("earlier_authors") or ())
    return {
        *(attempt["agent_id"] for lineage in making.values_list("lineage", flat=True) for attempt in lineage),
        *earlier.values_list("id", flat=True),
        *([] if flow.plans else [run.starter_id]),
    } - {None}
