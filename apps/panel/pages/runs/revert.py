"""Revert a merged run, after seeing what was built on it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.backlog import built_on
from apps.hives.models import Agent
from apps.panel.routes import forward, view
from apps.runs import board
from apps.runs.repositories import merges


@view("runs/<slug:reference>/built-on/", "built-on")
def dependents(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    """It reads the diffs of all later merges, so the page fetches it only when it comes into view."""
    found = built_on.of(viewer.hive, board.find_run(viewer, reference))
    return render(request, "panel/change/built_on.html", {"hive": viewer.hive, "dependents": found})


forward("runs/<slug:reference>/revert/", "revert-run", merges.revert)
