"""The Report page, for one hive or all of a person's."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path

from apps.hives.errors import BadInput
from apps.hives.models import Agent
from apps.panel import typed
from apps.panel.display import cost_charts
from apps.panel.doors import filled, signed_in
from apps.panel.pages.shell import SHELL
from apps.panel.regions import Page
from apps.reports import reporting
from apps.reports.schemas import ReportQuery

PERIODS = {"24h": "24 hours", "friday": "Since Friday", "7d": "7 days", "30d": "30 days"}

PAGE = Page("report", "report", SHELL)


@signed_in
def report(request: HttpRequest, viewer: Agent) -> HttpResponse:
    """It is not live: a page that is read from top to bottom should hold still."""
    given = {name: value for name, value in filled(request.GET).items() if name in ("since", "until", "hives")}
    query = typed.read(ReportQuery, {name: given[name] for name in given.keys() - {"hives"}})
    context: dict[str, Any] = {"given": given, "periods": PERIODS.items()}
    try:
        everything = reporting.of_all_hives(viewer.person or viewer, query) if "hives" in given else None
        reports = everything.items if everything else [reporting.of_hive(viewer, query)]
    except BadInput as refusal:
        return PAGE.respond(request, viewer, {}, fault=refusal.detail, **context)
    shown = [(each, cost_charts.of(each)) for each in reports]
    return PAGE.respond(request, viewer, {}, reports=shown, total=everything and everything.cost, **context)


urlpatterns = [path("report/", report, name="report")]
