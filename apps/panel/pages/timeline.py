"""The Timeline page: the event log, and the replay of a finished run."""

import re
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path

from apps.hives.errors import NotFound
from apps.hives.events.base import EVENT_TYPES
from apps.hives.models import Agent
from apps.hives.vocabulary import CONSOLIDATOR, SERVER
from apps.panel.display.activity import AREAS, describe
from apps.panel.display.replay import replay
from apps.panel.doors import filled, signed_in
from apps.panel.pages.shell import SHELL
from apps.panel.regions import Page, Parameters, region
from apps.runs.models import Run
from apps.runs.output import timeline as log

RUNS_OFFERED = 20
MOST_FRAMES = 2000


@region("", reads=("agent", "run", "about", "type", "cursor"))
def events(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    try:
        found, cursor = log.page(viewer, log.TimelineQuery.model_validate(parameters))
    except NotFound as missing:
        return {"missing": missing.detail}
    rows = [(event, describe(event)) for event in found]
    return {"rows": rows, "next": cursor}


PAGE = Page("timeline", "timeline", (*SHELL, events))


@signed_in
def timeline(request: HttpRequest, viewer: Agent) -> HttpResponse:
    parameters = filled(request.GET)
    # One box takes a run, whose steps and votes then come along, and any other label.
    if "run" in parameters and not re.fullmatch(r"(?i)r-\d+|[-0-9a-f]{36}", parameters["run"]):
        parameters["about"] = parameters.pop("run")
    runs = Run.objects.filter(hive=viewer.hive).only("number", "objective", "status").order_by("-number")
    run = runs.filter(Run.called(parameters.get("run", ""))).first()
    finished = run is not None and not run.active
    names = {SERVER, CONSOLIDATOR, *viewer.hive.agents.values_list("name", flat=True)}
    present = {SERVER, CONSOLIDATOR, *viewer.hive.agents.present().values_list("name", flat=True)}
    return PAGE.respond(
        request,
        viewer,
        parameters,
        run=run,
        replay=run and finished and replay(list(log.of_run(viewer, run).order_by("seq")[:MOST_FRAMES])),
        runs=runs[:RUNS_OFFERED],
        names=sorted(present | {parameters.get("agent", SERVER)} - names, key=str.casefold),
        removed=sorted(names - present, key=str.casefold),
        types=sorted(EVENT_TYPES),
        most_frames=MOST_FRAMES,
        areas=AREAS,
    )


urlpatterns = [path("timeline/", timeline, name="timeline")]
