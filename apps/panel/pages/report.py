"""The Report page, for one hive or all of a person's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from operator import attrgetter
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from more_itertools import map_reduce

from apps.backlog import merge_order, work
from apps.backlog.work import WorkOut
from apps.core.errors import BadInput
from apps.decisions import outcomes
from apps.hives.models import Agent
from apps.inbox.needs import InboxOut
from apps.panel import forms
from apps.panel.navigation import route
from apps.panel.pages.overview import inbox_page, needs
from apps.panel.pages.shell import RUN_TOPICS, SHELL, waiting_kinds
from apps.panel.regions import Page, Parameters, region, sharing
from apps.panel.routes import action, filled, view
from apps.reports import reports
from apps.reports.reports import of_all_hives, of_hive
from apps.reports.schemas import Cost, ReportOut, ReportQuery, Stuck
from apps.runs.models import Run
from apps.runs.repositories import merge_queue, offers

MOST_BARS = 10
# Up to this many days, those on which nothing was used get a line too.
FULL_CALENDAR = 14

PERIODS = {"24h": "24 hours", "friday": "Since Friday", "7d": "7 days", "30d": "30 days"}


@region(*RUN_TOPICS, reads=("merging",))
def merge_results(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    """How each of the runs stands that were just chosen for merging, in the order of their turns."""
    labels = parameters.get("merging", "").split()[: merge_queue.MOST_AT_ONCE]
    if not labels:
        return {}
    runs = Run.objects.filter(Q(*map(Run.called, labels), _connector=Q.OR), hive=viewer.hive)
    found = {each.run: each for each in work.of_runs(runs)}
    rows, served = [found[label] for label in labels if label in found], offers.served(viewer.hive)
    merging = {each.repository for each in rows if each.stage == "going"}
    return {"rows": rows, "no_worker": merging and not (served and merging - {None} <= {each.name for each in served})}


PAGE = Page("report", "report", (*SHELL, merge_results, needs))


@dataclass(frozen=True)
class Bar:
    name: str
    cost: Cost
    # It is in percent of the longest bar. Only what has a known price has a length.
    length: float


@dataclass(frozen=True)
class Chart:
    title: str
    bars: list[Bar]


@dataclass(frozen=True)
class Shown:
    """What stands higher on the page is left out of `stuck` and `work`."""

    report: ReportOut
    stuck: list[Stuck]
    # By stage.
    work: dict[str, list[WorkOut]]
    charts: list[Chart]


@view("report/", "report")
@sharing()
def report(request: HttpRequest, viewer: Agent) -> HttpResponse:
    """Only what she can act on is live. The rest is read from top to bottom, and should hold still."""
    given = {name: value for name, value in filled(request.GET).items() if name in ("since", "until", "hives")}
    query = forms.read(ReportQuery, {name: given[name] for name in given.keys() - {"hives"}})
    context: dict[str, Any] = {"given": given, "periods": PERIODS.items()}
    try:
        everything = of_all_hives(viewer.person or viewer, query) if "hives" in given else None
        reports = everything.items if everything else [of_hive(viewer, query, _shown_inbox(viewer, request))]
    except BadInput as refusal:
        return PAGE.respond(request, viewer, {}, fault=refusal.message, **context)
    chosen = request.GET.get("merging", "").split()
    shown = [_shown(each, [] if everything else [*chosen, *_in_the_inbox(each)]) for each in reports]
    context |= {"reports": shown, "total": everything and everything.cost}
    return PAGE.respond(request, viewer, filled(request.GET), **context)


@action("report/merge/", "merge-several")
def merge_several(request: HttpRequest, actor: Agent) -> str:
    """Each value is a run's label and the hash of the change that the page showed."""
    seen = {label: digest for label, _, digest in (each.partition(" ") for each in request.POST.getlist("run"))}
    turns = merge_order.request_all(actor, seen)
    shown = parse_qsl(urlsplit(request.headers.get("HX-Current-URL", "")).query)
    period = {name: value for name, value in shown if name in ("since", "until")}
    return route(actor.hive, "report", **period, merging=" ".join(turn.run for turn in turns))


def _shown_inbox(viewer: Agent, request: HttpRequest) -> InboxOut:
    outcomes.close_due(viewer.hive_id)
    cards, *_ = inbox_page(viewer, filled(request.GET).get("cursor", "0"))
    return InboxOut(items=[need for _, need in cards], count=sum(count for _, count in waiting_kinds(viewer)))


def _in_the_inbox(report: ReportOut) -> list[str]:
    """The labels of the items and runs whose cards tell all that the report would."""
    return [label for need in report.needs_you if need.work for label in (need.work.label, need.work.run)]


def _shown(report: ReportOut, above: Collection[str]) -> Shown:
    by_stage = map_reduce((each for each in report.work if each.run not in above), attrgetter("stage"))
    return Shown(report, [each for each in report.stuck if each.label not in above], dict(by_stage), _charts(report))


def _charts(report: ReportOut) -> list[Chart]:
    cost = report.cost
    if not cost.by_day:
        return []
    return [
        _chart("By day", _days(report)),
        _chart("By model", _costliest([(each.model or "Not named", each) for each in cost.by_model])),
        _chart("By agent", _costliest([(each.agent or "No agent", each) for each in cost.by_agent])),
    ]


def _days(report: ReportOut) -> list[tuple[str, Cost]]:
    used = {each.day: each for each in report.cost.by_day}
    end = report.until - timedelta(microseconds=1)  # A period that ends at midnight holds none of the next day.
    first, last = (moment.astimezone(ZoneInfo(report.time_zone)).date() for moment in (report.since, end))
    length = (last - first).days + 1
    calendar = [first + timedelta(days=number) for number in range(length if length <= FULL_CALENDAR else 0)]
    return [
        (f"{day:%a} {day.day} {day:%b}", used.get(day) or reports.total_cost([])) for day in sorted({*used, *calendar})
    ]


def _costliest(rows: Sequence[tuple[str, Cost]]) -> list[tuple[str, Cost]]:
    rest = [cost for _, cost in rows[MOST_BARS:]]
    return [*rows[:MOST_BARS], *([(f"{len(rest)} more", reports.total_cost(rest))] if rest else [])]


def _chart(title: str, rows: Sequence[tuple[str, Cost]]) -> Chart:
    longest = max(cost.priced_usd for _, cost in rows) or 1
    return Chart(title, [Bar(name, cost, round(100 * cost.priced_usd / longest, 1)) for name, cost in rows])
