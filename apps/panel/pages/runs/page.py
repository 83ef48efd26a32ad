"""The Runs list, a run's page, and what a person can do there."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import yesno
from django.utils import timezone

from apps.core import paging
from apps.core.errors import BadInput
from apps.hives.models import Agent
from apps.hives.vocabulary import ROLES, QueenType
from apps.inbox import needs
from apps.panel import forms, navigation
from apps.panel.display import lanes
from apps.panel.display.text import pretty_json
from apps.panel.navigation import route
from apps.panel.pages.runs import convene
from apps.panel.pages.runs.change import run_change
from apps.panel.pages.runs.councils import DEBATES, run_debate
from apps.panel.pages.runs.log import run_log_note, run_log_steps
from apps.panel.pages.shell import RUN_TOPICS, SHELL
from apps.panel.regions import ALWAYS, Page, Parameters, region
from apps.panel.routes import action, allowed, filled, forward, view
from apps.runs import board, control, launch, runs, transcripts
from apps.runs.board import Board
from apps.runs.models import Run, RunStatus
from apps.runs.options import Budget
from apps.runs.review import verdicts
from apps.runs.schemas import Approval, ModeIn, NoteIn, Resumption, RunOut, RunQuery, Waiver
from apps.runs.steps.outputs import MAX_SUBTASKS

SPARE_ROWS = 2
OTHER_MODE = {QueenType.STRATEGIC: QueenType.TACTICAL, QueenType.TACTICAL: QueenType.STRATEGIC}


@region(*RUN_TOPICS, reads=("q", "status", "cursor"))
def run_list(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    query = RunQuery.model_validate({name: value for name, value in parameters.items() if name != "q"})
    found = Run.objects.filter(navigation.matches(Run, "objective", parameters), hive=viewer.hive)
    found = found.filter(status=query.status) if query.status else found
    rows, cursor = paging.cut(found.defer("diff", "previous", "result", "merge_requests"), query, "-number")
    shown = runs.present_briefs(rows)
    return {"runs": shown, "next": cursor, "planned": lanes.plan_sizes(shown), "statuses": list(RunStatus)}


def _about(viewer: Agent, parameters: Parameters) -> tuple[RunOut, dict[str, Any]]:
    run = runs.get(viewer, parameters.get("run", ""))
    agents = sorted({name for step in run.steps if (name := step.agent or step.seat)})
    return run, {"run": run, "debate": run.flow in DEBATES, "agents": agents}


@region(*RUN_TOPICS, reads=("run",), personal=True)
def run_head(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    run, context = _about(viewer, parameters)
    plan = run.plan or []
    row = board.find_run(viewer, run.id)
    adapts = run.mode and run.queen_type == QueenType.ADAPTIVE and not viewer.hive.archived
    may_turn = adapts and allowed(control.require_mode_change, viewer, Board(viewer.hive, row, timezone.now()))
    return context | {
        "other_mode": run.mode and may_turn and OTHER_MODE[run.mode],
        "earlier": Run.objects.filter(id=run.follows).only("number").first() if run.follows else None,
        "later": Run.objects.filter(follows=run.id).only("number", "settings"),
        "rows": [*plan, *[None] * min(SPARE_ROWS, MAX_SUBTASKS - len(plan))],
        "roles": ROLES,
        "planned": {run.id: 0 if run.finished_at else len(plan)},
        "caps": run.status == RunStatus.PAUSED and _caps(viewer, row),
    }


def _caps(viewer: Agent, run: Run) -> needs.Caps | None:
    """A run that was paused by hand may have reached a cap too, and then cannot simply be resumed."""
    [caps] = needs.caps_holding(viewer, [run])
    return caps if run.spent_budget or caps.own or caps.day else None


@region(ALWAYS, reads=("run",))
def run_lanes(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    [run] = runs.present_briefs([board.find_run(viewer, parameters.get("run", ""))])
    ticks, shown = lanes.timeline(run, timezone.now())
    return {"ticks": ticks, "lanes": shown, "debate": run.flow in DEBATES}


@region(*RUN_TOPICS, reads=("run",))
def run_result(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return _about(viewer, parameters)[1]


LIST = Page("runs", "runs", (*SHELL, run_list))
DETAIL = Page(
    "run", "runs", (*SHELL, run_head, run_debate, run_change, run_lanes, run_log_steps, run_log_note, run_result)
)


@view("runs/", "runs")
def index(request: HttpRequest, viewer: Agent) -> HttpResponse:
    return LIST.respond(request, viewer, filled(request.GET), **convene.form_context(request, viewer))


@view("runs/<slug:reference>/", "run")
def detail(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    return DETAIL.respond(request, viewer, {"run": reference})


@view("steps/<slug:reference>/", "step")
def step(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    shown = runs.step_detail(viewer, board.find_step(viewer, reference))
    output = {
        name: value if isinstance(value, str) else yesno(value) if isinstance(value, bool) else pretty_json(value)
        for name, value in (shown.output or {}).items()
        if value is not None
    }
    return render(request, "panel/parts/step.html", {"step": shown, "output": output.items()})


@view("runs/<slug:reference>/transcript/", "transcript")
def transcript(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    attachment = {"Content-Disposition": f'attachment; filename="{board.find_run(viewer, reference).label}.md"'}
    return HttpResponse(transcripts.write(viewer, reference), "text/markdown; charset=utf-8", headers=attachment)


def resumption(fields: dict[str, Any]) -> Resumption:
    budget = {name: fields[name] for name in Budget.model_fields if name in fields}
    return forms.read(Resumption, {"budget": budget or None})


@action("runs/<slug:reference>/approve-as-planned/", "approve-as-planned")
def approve_as_planned(request: HttpRequest, actor: Agent, reference: str) -> None:
    control.approve(actor, reference, Approval())


@action("runs/<slug:reference>/resume/", "resume-run")
def resume(request: HttpRequest, actor: Agent, reference: str) -> None:
    """A second click must not approve a plan that arrived meanwhile."""
    control.resume(actor, reference, resumption(filled(request.POST)), approving=False)


@action("runs/<slug:reference>/approve/", "approve-plan")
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
    control.approve(actor, reference, Approval.model_validate({"subtasks": subtasks}))


@action("runs/<slug:reference>/notes/", "send-note", even_if_changed=True)
def note(request: HttpRequest, actor: Agent, reference: str) -> None:
    control.add_note(actor, reference, NoteIn(**filled(request.POST, "to")))


@action("runs/<slug:reference>/send-back/", "send-back")
def send_back(request: HttpRequest, actor: Agent, reference: str) -> str:
    return route(actor.hive, "run", launch.send_back(actor, reference, NoteIn(**filled(request.POST))).id)


@action("runs/<slug:reference>/recheck/", "recheck")
def recheck(request: HttpRequest, actor: Agent, reference: str) -> str:
    return route(actor.hive, "run", launch.recheck(actor, reference).id)


forward("runs/<slug:reference>/pause/", "pause-run", control.pause, even_if_changed=True)
forward("runs/<slug:reference>/cancel/", "stop-run", control.cancel, even_if_changed=True)
forward("runs/<slug:reference>/dismiss/", "dismiss-run", verdicts.dismiss)
forward("runs/<slug:reference>/mode/", "change-mode", control.change_mode, ModeIn)
forward("steer/pause/", "pause-hive", control.pause_hive)
forward("steer/resume/", "resume-hive", control.resume_hive)
forward("steer/stop/", "stop-hive", control.stop_hive)
forward("runs/<slug:reference>/waive/", "waive", verdicts.waive, Waiver)
