"""The Runs list and a run's page."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from apps.hives.models import Agent
from apps.hives.roles import ROLES
from apps.llm.models import Endpoint
from apps.panel import lanes
from apps.panel.doors import filled, signed_in
from apps.panel.pages.shell import RUN_TOPICS, SHELL
from apps.panel.regions import ALWAYS, Page, Parameters, region
from apps.runs import presenting, queries, reading
from apps.runs.diffs import Patch
from apps.runs.models import Run
from apps.runs.outputs import MAX_SUBTASKS
from apps.runs.schemas import RunBrief, RunQuery

SPARE_ROWS = 2
LONGEST_DIFF_SHOWN = 200_000


@region(*RUN_TOPICS, reads=("cursor",))
def runs(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"page": reading.listing(viewer, RunQuery.model_validate(parameters))}


def _brief(viewer: Agent, parameters: Parameters) -> RunBrief:
    return presenting.briefs([queries.find(viewer, parameters.get("run", ""))])[0]


@region(*RUN_TOPICS, reads=("run",))
def run_head(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    run = reading.get(viewer, parameters.get("run", ""))
    plan = run.plan or []
    return {
        "run": run,
        "earlier": Run.objects.filter(id=run.follows).only("number").first() if run.follows else None,
        "later": Run.objects.filter(follows=run.id).only("number"),
        "rows": [*plan, *[None] * min(SPARE_ROWS, MAX_SUBTASKS - len(plan))],
        "roles": ROLES,
    }


@region(ALWAYS, reads=("run",))
def run_lanes(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    ticks, shown = lanes.timeline(_brief(viewer, parameters), timezone.now())
    return {"ticks": ticks, "lanes": shown}


@region(*RUN_TOPICS, reads=("run",))
def run_result(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    run = reading.get(viewer, parameters.get("run", ""))
    patch = Patch(run.diff or "")
    blocks = run.verdict.blocks if run.verdict else []
    blocking = {label for block in blocks if block.run == run.label and not block.waived_by for label in block.findings}
    return {
        "run": run,
        "patch": patch,
        "diff": (run.diff or "")[:LONGEST_DIFF_SHOWN],
        "findings": [(each, patch.around(each.path, each.line), each.id in blocking) for each in run.findings],
        "agents": sorted({step.agent for step in run.steps if step.agent}),
    }


LIST = Page("runs", "runs", (*SHELL, runs))
DETAIL = Page("run", "runs", (*SHELL, run_head, run_lanes, run_result))


@signed_in
def index(request: HttpRequest, viewer: Agent) -> HttpResponse:
    choices = {"models": Endpoint.objects.order_by("name"), "workers": viewer.hive.agents.workers().filter(person=None)}
    return LIST.respond(request, viewer, filled(request.GET), opened="new" in request.GET, **choices)


@signed_in
def detail(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    return DETAIL.respond(request, viewer, {"run": reference})


@signed_in
def step(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    shown = presenting.step_detail(viewer, queries.find_step(viewer, reference))
    output = {
        name: value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        for name, value in (shown.output or {}).items()
        if value is not None
    }
    return render(request, "panel/parts/step.html", {"step": shown, "output": output.items()})


@signed_in
def transcript(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    attachment = {"Content-Disposition": f'attachment; filename="{queries.find(viewer, reference).label}.md"'}
    return HttpResponse(reading.transcript(viewer, reference), "text/markdown; charset=utf-8", headers=attachment)
