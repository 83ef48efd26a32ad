"""What a person can do with runs."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest
from django.urls import path

from apps.hives.errors import BadInput
from apps.hives.models import Agent
from apps.panel import typed
from apps.panel.doors import action, even_if_changed, filled
from apps.panel.navigation import route
from apps.runs.control import hive_steering, starting, steering
from apps.runs.options import Budget
from apps.runs.review import verdicts
from apps.runs.schemas import Approval, ModeIn, NoteIn, Resumption, Waiver


def resumption(fields: dict[str, Any]) -> Resumption:
    budget = {name: fields[name] for name in Budget.model_fields if name in fields}
    return typed.read(Resumption, {"budget": budget or None})


@action
@even_if_changed
def pause(request: HttpRequest, actor: Agent, reference: str) -> None:
    steering.pause(actor, reference)


@action
@even_if_changed
def stop(request: HttpRequest, actor: Agent, reference: str) -> None:
    steering.cancel(actor, reference)


@action
def dismiss(request: HttpRequest, actor: Agent, reference: str) -> None:
    verdicts.dismiss(actor, reference)


@action
def approve_as_planned(request: HttpRequest, actor: Agent, reference: str) -> None:
    steering.approve(actor, reference, Approval())


@action
def change_mode(request: HttpRequest, actor: Agent, reference: str) -> None:
    steering.change_mode(actor, reference, ModeIn(**filled(request.POST)))


@action
def steer_hive(request: HttpRequest, actor: Agent, service: Callable[[Agent], None]) -> None:
    service(actor)


@action
def resume(request: HttpRequest, actor: Agent, reference: str) -> None:
    """A second click must not approve a plan that arrived meanwhile."""
    steering.resume(actor, reference, resumption(filled(request.POST)), approving=False)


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
@even_if_changed
def note(request: HttpRequest, actor: Agent, reference: str) -> None:
    steering.note(actor, reference, NoteIn(**filled(request.POST, "to")))


@action
def waive(request: HttpRequest, actor: Agent, reference: str) -> None:
    verdicts.waive(actor, reference, Waiver(**filled(request.POST)))


@action
def send_back(request: HttpRequest, actor: Agent, reference: str) -> str:
    return route(actor.hive, "run", starting.send_back(actor, reference, NoteIn(**filled(request.POST))).id)


urlpatterns = [
    path("runs/<slug:reference>/approve/", approve, name="approve-plan"),
    path("runs/<slug:reference>/approve-as-planned/", approve_as_planned, name="approve-as-planned"),
    path("runs/<slug:reference>/mode/", change_mode, name="change-mode"),
    path("runs/<slug:reference>/notes/", note, name="send-note"),
    path("runs/<slug:reference>/resume/", resume, name="resume-run"),
    path("runs/<slug:reference>/send-back/", send_back, name="send-back"),
    path("runs/<slug:reference>/waive/", waive, name="waive"),
    path("runs/<slug:reference>/pause/", pause, name="pause-run"),
    path("runs/<slug:reference>/cancel/", stop, name="stop-run"),
    path("runs/<slug:reference>/dismiss/", dismiss, name="dismiss-run"),
    path("steer/pause/", steer_hive, {"service": hive_steering.pause}, name="pause-hive"),
    path("steer/resume/", steer_hive, {"service": hive_steering.resume}, name="resume-hive"),
    path("steer/stop/", steer_hive, {"service": hive_steering.stop}, name="stop-hive"),
]
