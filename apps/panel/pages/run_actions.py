"""What a person can do with runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.http import HttpRequest

from apps.hives.errors import BadInput
from apps.hives.models import Agent
from apps.hives.vocabulary import Strategy
from apps.panel.doors import action, chosen, filled
from apps.runs.control import hive_steering, starting, steering
from apps.runs.models import Run
from apps.runs.review import verdicts
from apps.runs.schemas import Approval, Budget, ModeIn, NoteIn, Resumption, RunIn, Waiver

# The Convene form sends every field, also those that it hides for the chosen flow.
SHARED_FIELDS = ("objective", "flow", "model", "agents", "budget")
VOTE_FIELDS = ("options", "strategy", "preset", "sign_off", "seats")
FLOW_FIELDS = {
    "queen": ("dimensions", "review", "approve_plan", "triage"),
    "review": ("dimensions", "diff", "vote_severity"),
    "council": (*VOTE_FIELDS, "rounds", "devils_advocate"),
    "decision": VOTE_FIELDS,
    "implementation": ("dimensions", "approve_plan"),
}
ON_RUN: dict[str, Callable[..., Run]] = {
    "pause": steering.pause,
    "cancel": steering.cancel,
    "dismiss": verdicts.dismiss,
    "approve-as-planned": partial(steering.approve, spec=Approval()),
}
ON_HIVE = {"pause": hive_steering.pause, "resume": hive_steering.resume, "stop": hive_steering.stop}


def _place(actor: Agent, run: Run) -> str:
    return f"/h/{actor.hive.slug}/runs/{run.id}/"


def _take_budget(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields.pop(name) for name in Budget.model_fields if name in fields}


@action
def convene(request: HttpRequest, actor: Agent) -> str:
    fields = filled(request.POST, "dimensions", "agents", "options")
    fields["budget"] = _take_budget(fields)
    if "diff" in fields:  # Blank space matters in a diff, and a browser sends every line end as CRLF.
        fields["diff"] = request.POST["diff"].replace("\r\n", "\n").removesuffix("\n") + "\n"
    shown = {*SHARED_FIELDS, *FLOW_FIELDS.get(fields.get("flow", ""), ())}
    if fields.get("strategy") != Strategy.QUORUM:
        shown.discard("preset")
    if fields.get("strategy") == Strategy.WEIGHTED:
        shown.discard("sign_off")
    return _place(actor, starting.start(actor, RunIn(**{name: fields[name] for name in fields.keys() & shown})))


@action
def act(request: HttpRequest, actor: Agent, reference: str, verb: str) -> None:
    chosen(ON_RUN, verb)(actor, reference)


@action
def change_mode(request: HttpRequest, actor: Agent, reference: str) -> None:
    steering.change_mode(actor, reference, ModeIn(**filled(request.POST)))


@action
def steer_hive(request: HttpRequest, actor: Agent, verb: str) -> None:
    chosen(ON_HIVE, verb)(actor)


@action
def resume(request: HttpRequest, actor: Agent, reference: str) -> None:
    """A second click must not approve a plan that arrived meanwhile."""
    spec = Resumption.model_validate({"budget": _take_budget(filled(request.POST)) or None})
    steering.resume(actor, reference, spec, approving=False)


@action
def approve(request: HttpRequest, actor: Agent, reference: str) -> None:
    """A row with no task is dropped, and the rows after it move up."""
    rows = zip(*(request.POST.getlist(name) for name in ("role", "task", "after")), strict=False)
    kept = {str(number): row for number, row in enumerate(rows, 1) if row[1].strip()}
    numbers = {old: new for new, old in enumerate(kept, 1)}
    subtasks = []
    for number, (role, task, after) in kept.items():
        earlier = after.replace(",", " ").split()
        if gone := [each for each in earlier if each not in numbers]:
            raise BadInput(
                "invalid_input", f"Row {number} comes after {gone[0]!r}, which is not the number of a row with a task."
            )
        subtasks.append(
            {"role": role, "task": task.replace("\r\n", "\n").strip(), "after": [numbers[each] for each in earlier]}
        )
    steering.approve(actor, reference, Approval.model_validate({"subtasks": subtasks}))


@action
def note(request: HttpRequest, actor: Agent, reference: str) -> None:
    steering.note(actor, reference, NoteIn(**filled(request.POST)))


@action
def waive(request: HttpRequest, actor: Agent, reference: str) -> None:
    verdicts.waive(actor, reference, Waiver(**filled(request.POST)))


@action
def send_back(request: HttpRequest, actor: Agent, reference: str) -> str:
    return _place(actor, starting.send_back(actor, reference, NoteIn(**filled(request.POST))))
