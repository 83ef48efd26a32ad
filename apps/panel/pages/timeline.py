"""The Timeline page: the event log, and the replay of a finished run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.http import HttpRequest, HttpResponse

from apps.core.errors import NotFound
from apps.hives.events import EVENT_TYPES, EventType
from apps.hives.models import Agent, Event
from apps.hives.vocabulary import CONSOLIDATOR, SERVER
from apps.panel.display.activity import Line, describe
from apps.panel.pages.shell import SHELL
from apps.panel.regions import Page, Parameters, region
from apps.panel.routes import filled, view
from apps.runs.events import RunCancelled, RunDone, RunFailed, WorkerAbsent, WorkerFailed
from apps.runs.models import Run
from apps.runs.steps.kinds import KINDS
from apps.runs.timeline import TimelineQuery, of_run, page

STATUS_AFTER = {
    **{kind.started.event_name: "running" for kind in KINDS.values()},
    **{kind.done.event_name: "done" for kind in KINDS.values()},
    WorkerFailed.event_name: "failed",
    WorkerAbsent.event_name: "absent",
}
ENDINGS = (RunDone.event_name, RunFailed.event_name, RunCancelled.event_name)
# The filter's choices, as values of the `type` parameter: first words of event names, or whole names.
AREAS = {
    "entry": "Entries",
    "entry.pinned,entry.unpinned": "Pins",
    "entry.disputed,entry.kept,entry.retracted,entry.restored": "Disputes and retractions",
    "memory": "Purges and erasures",
    "secret,entry.secret_found,entry.secret_dismissed": "Secrets",
    "consolidation": "Consolidations",
    "proposal": "Proposals",
    "run": "Runs",
    "plan": "Plans",
    "step": "Steps",
    "worker": "Work and failures",
    "review": "Reviews",
    "queen": "Sub-queen failures",
    "verdict": "Verdicts",
    "merge,run.merged": "Merges",
    "item,schedule,auto_merge": "Backlog and schedules",
    "permission": "Permission requests",
    "agent": "Agents",
    "invitation": "Invitations",
    "webhook": "Webhooks",
    "model": "Models",
    "hive": "The hive",
}

RUNS_OFFERED = 20
MOST_FRAMES = 2000


@dataclass
class Span:
    """The frames from `first` to `last`, during which a step had one status."""

    status: str
    agent: str
    first: int
    last: int
    # For an attempt: the status that it ended in.
    ending: str = ""


@dataclass
class Track:
    step: str
    title: str
    spans: list[Span] = field(default_factory=list)

    def turn(self, status: str, agent: str, frame: int, last: int) -> None:
        if self.spans:
            self.spans[-1].last, self.spans[-1].ending = frame - 1, status
        self.spans.append(Span(status, agent, frame, last))


@dataclass(frozen=True)
class Replay:
    """A finished run as frames, one for each of its events. The page holds them all, and shows one at a time."""

    frames: list[Line]
    tracks: list[Track]


def replay(events: Sequence[Event]) -> Replay:
    tracks: dict[str, Track] = {}
    last = len(events)
    for frame, event in enumerate(events, 1):
        if status := STATUS_AFTER.get(event.type):
            track = tracks.setdefault(event.data["step"], Track(event.data["step"], event.data["title"]))
            track.turn(status, event.actor, frame, last)
        elif event.type in ENDINGS:
            for track in tracks.values():
                if track.spans[-1].status == "running":
                    track.turn("cancelled", track.spans[-1].agent, frame, last)
    return Replay([describe(event) for event in events], list(tracks.values()))


@region(EventType, reads=("agent", "run", "about", "type", "cursor"))
def events(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    try:
        found, cursor = page(viewer, TimelineQuery.model_validate(parameters))
    except NotFound as missing:
        return {"missing": missing.message}
    rows = [(event, describe(event)) for event in found]
    return {"rows": rows, "next": cursor}


PAGE = Page("timeline", "timeline", (*SHELL, events))


@view("timeline/", "timeline")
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
        replay=run and finished and replay(list(of_run(viewer, run).order_by("seq")[:MOST_FRAMES])),
        runs=runs[:RUNS_OFFERED],
        names=sorted(present | {parameters.get("agent", SERVER)} - names, key=str.casefold),
        removed=sorted(names - present, key=str.casefold),
        types=sorted(EVENT_TYPES),
        most_frames=MOST_FRAMES,
        areas=AREAS,
    )
