"""The Memory page and its regions."""

import json
from datetime import timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils import timezone

from apps.decisions.models import PENDING, Proposal
from apps.hives.agents.audience import PUBLIC
from apps.hives.database import paging
from apps.hives.errors import NotFound
from apps.hives.events import feed
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind
from apps.memory.consolidations import consolidation
from apps.memory.entries import presenting, queries, reading
from apps.memory.models import Consolidation, Entry, Status
from apps.memory.schemas import EntryQuery, RecallQuery
from apps.memory.search import recall
from apps.panel.display.activity import describe
from apps.panel.doors import filled, signed_in
from apps.panel.pages.shell import SHELL
from apps.panel.regions import Page, Parameters, region

FILTERS = ("kind", "status", "tag", "author", "key", "cursor")
PLACE = ("q", *FILTERS, "entry")
TOPICS = ("entry.", "consolidation.", "memory.", "hive.")
# Counting stops here, so that a page costs the same however much the hive knows.
COUNT_CAP = 999
PER_PAGE = 25
RUNS_SHOWN, SUMMARIES_SHOWN, SOURCES_SHOWN = 3, 5, 3
HORIZONS = {"10m": 600, "30m": 1800, "1h": 3600, "6h": 21_600, "1d": 86_400, "7d": 604_800}


def _count(entries: QuerySet[Entry]) -> str:
    count = entries[: COUNT_CAP + 1].count()
    return f"{COUNT_CAP}+" if count > COUNT_CAP else str(count)


def _live(viewer: Agent) -> QuerySet[Entry]:
    """Unlike an agent, a person is shown the facts that wait for confirmation."""
    return queries.visible(viewer).filter(queries.unexpired(timezone.now()))


@region(*TOPICS, reads=PLACE)
def kinds(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    counts = {kind: _count(_live(viewer).filter(kind=kind)) for kind in Kind}
    shown = [(kind, count) for kind, count in counts.items() if count != "0" or kind == parameters.get("kind")]
    return {"total": _count(_live(viewer)), "kinds": shown}


@region(*TOPICS, reads=PLACE, personal=True)
def entries(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    query = EntryQuery.model_validate(
        {name: parameters[name] for name in FILTERS if name in parameters} | {"limit": PER_PAGE}
    )
    matching = queries.matching(viewer, query) if query.status else _live(viewer).filter(queries.filters(query))
    pinned, cursor, notice = [], None, None
    if "q" in parameters and query.status:
        # Recall knows only what is live.
        rows, cursor = paging.cut(
            matching.filter(content__icontains=RecallQuery(q=parameters["q"]).q), query, "-number"
        )
    elif "q" in parameters:
        found = recall.search(viewer, RecallQuery(q=parameters["q"]).q, query.limit, within=queries.filters(query))
        rows, notice = found.entries, found.notice
    else:
        pinned = list(matching.exclude(pin=None).order_by("pinned_at"))
        rows, cursor = paging.cut(matching.filter(pin=None), query, "-number")
    return {
        "pinned": presenting.entries(viewer, pinned),
        "entries": presenting.entries(viewer, rows),
        "next": cursor,
        "notice": notice,
        "filtered": parameters.keys() & {"q", *FILTERS},
        "narrowed": {name: parameters[name] for name in ("tag", "author", "key") if name in parameters},
    }


@region(*TOPICS)
def expiring(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    now = timezone.now()
    ends = [now + timedelta(seconds=seconds) for seconds in (0, *HORIZONS.values())]
    windows = {
        name: Count("id", filter=Q(expires_at__gt=start, expires_at__lte=end))
        for name, start, end in zip(HORIZONS, ends, ends[1:], strict=False)
    }
    counts = _live(viewer).filter(expires_at__lte=ends[-1]).aggregate(**windows)
    tallest = max(counts.values()) or 1
    bars = [
        {
            "name": name,
            "count": count,
            "x": 20 + 38 * index,
            "height": (height := round(88 * count / tallest)),
            "y": 108 - height,
        }
        for index, (name, count) in enumerate(counts.items())
    ]
    return {"bars": bars, "total": sum(counts.values())}


@region(*TOPICS)
def consolidations(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    runs = list(consolidation.of_hive(viewer.hive)[:RUNS_SHOWN])
    summaries = queries.visible(viewer).in_bulk([link for run in runs for link in run.summaries[:SUMMARIES_SHOWN]])
    merges = {run: _merges(run, summaries) for run in runs}
    wanted = [link for each in merges.values() for merge in each for link in merge["sources"][:SOURCES_SHOWN]]
    sources = {
        str(entry.id): entry for entry in queries.visible(viewer).filter(id__in=wanted).only("number", "content")
    }
    for merge in (merge for each in merges.values() for merge in each):
        merge["shown"] = [sources[str(link)] for link in merge["sources"][:SOURCES_SHOWN] if str(link) in sources]
        merge["more"] = len(merge["sources"]) - len(merge["shown"])
    shown = [(run, each, len(run.summaries or run.preview) - len(each)) for run, each in merges.items()]
    return {"runs": shown, "stale": _count(queries.stale(viewer.hive, timezone.now()))}


def _merges(run: Consolidation, summaries: dict[Any, Entry]) -> list[dict[str, Any]]:
    written = [summaries[link] for link in run.summaries[:SUMMARIES_SHOWN] if link in summaries]
    merges = [{"summary": entry, "content": entry.content, "sources": entry.sources} for entry in written]
    return merges + run.preview[:SUMMARIES_SHOWN]


@region(*TOPICS, "proposal.", reads=PLACE)
def drawer(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    if "entry" not in parameters:
        return {}
    try:
        entry = queries.find(viewer, parameters["entry"])
    except NotFound as missing:
        return {"missing": missing.detail}
    history = reading.history(viewer, entry.id)
    links: dict[str, list[Any]] = {
        "Cites": entry.cites,
        "Summarises": entry.sources,
        "Summarised in": [entry.consolidated_into],
        "Superseded by": [entry.superseded_by],
    }
    linked = (
        queries.visible(viewer)
        .only("number", "content")
        .in_bulk([link for each in links.values() for link in each if link])
    )
    return {
        "entry": presenting.entry(viewer, entry),
        "data": entry.data is not None and json.dumps(entry.data, indent=2, ensure_ascii=False)[:4000],
        "live": entry.is_live(timezone.now()),
        "awaits_answer": entry.asks_humans and not entry.answered_by,
        "audience": _audience(viewer, entry),
        "lines": [describe(event) for event in feed.about(viewer, entry.id)],
        "versions": history.versions if len(history.versions) > 1 else [],
        "told": history.told,
        "links": [
            (title, found)
            for title, each in links.items()
            if (found := [linked[link] for link in each if link in linked])
        ],
        "vote": Proposal.objects.filter(settles=entry, status__in=PENDING).first(),
        "decision": Proposal.objects.filter(entry=entry).first(),
    }


def _audience(viewer: Agent, entry: Entry) -> str:
    agents = [agent for agent in viewer.hive.agents.present() if not agent.member.sees_all]
    names = [agent.name for agent in agents if agent.member.sees(entry.audience)]
    return "everyone" if PUBLIC in entry.audience else ", ".join([*names, "queens and humans"])


PAGE = Page("memory", "memory", (*SHELL, kinds, entries, expiring, consolidations, drawer))


@signed_in
def memory(request: HttpRequest, viewer: Agent) -> HttpResponse:
    choices = {"statuses": list(Status), "writable": viewer.write_policy.kinds, "members": viewer.hive.agents.present()}
    return PAGE.respond(request, viewer, filled(request.GET), **choices)


urlpatterns = [path("memory/", memory, name="memory")]
