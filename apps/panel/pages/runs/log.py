"""The steps' logs on a run's page. The browser fetches their entries, so a long log does not slow the page."""

from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.hives.models import Agent
from apps.panel.pages.shell import RUN_TOPICS
from apps.panel.regions import ALWAYS, Parameters, region
from apps.panel.routes import view
from apps.runs import board
from apps.runs.models import LogEntry, StepStatus
from apps.runs.steps import logs
from apps.runs.steps.kinds import Taker
from apps.runs.steps.logs import LogQuery

AT_ONCE = 100


@region(ALWAYS, reads=("run",))
def run_log_steps(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    steps = board.find_run(viewer, parameters.get("run", "")).steps.order_by("position")
    logged = steps.filter(Exists(LogEntry.objects.filter(step=OuterRef("id"))))
    return {"steps": logged.values("id", "title", "status", "agent_name")}


@region(*RUN_TOPICS, reads=("run",))
def run_log_note(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    """A hosted model is in the middle of one call, and a check has no agent, so neither hears a note at once."""
    run = board.find_run(viewer, parameters.get("run", ""))
    running = run.steps.filter(status=StepStatus.RUNNING, agent__endpoint=None).only("run", "kind", "agent_name")
    return {"run": run, "at_work": sorted({step.agent_name for step in running if step.type.taker != Taker.MACHINE})}


@view("steps/<slug:reference>/log/", "step-log")
def entries(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    """The entries `after` a position, or else the last ones `before` one."""
    after = request.GET.get("after")
    query = LogQuery(limit=AT_ONCE, cursor=after or request.GET.get("before"))
    page = (logs.read if after else logs.read_back)(viewer, reference, query)
    context = {"page": page, "erasures": viewer.hive.counters.get("erasure", 0)}
    return render(request, "panel/parts/log_entries.html", context)
