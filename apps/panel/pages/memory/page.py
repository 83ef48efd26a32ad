"""The Memory page: one search with its filters, what expires next, and the drop zone for notes."""

import posixpath
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from pydantic import ValidationError

from apps.core import failures
from apps.core.errors import BadInput, Refusal, TooLarge, TooMany
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind, Rank
from apps.memory.entries import queries
from apps.memory.models import Entry, EntryStatus
from apps.memory.notes import files as note_files
from apps.memory.notes import sources
from apps.memory.notes.schemas import MAX_CHARACTERS, Learned, LearnIn
from apps.memory.schemas import BrowseQuery
from apps.memory.search import recall
from apps.panel.display.entries import capped_count, with_actions
from apps.panel.pages.memory.consolidations import consolidation_list
from apps.panel.pages.memory.entries import FILTERS, PLACE, drawer
from apps.panel.pages.shell import MEMORY_TOPICS, SHELL
from apps.panel.regions import Page, Parameters, common_context, region
from apps.panel.routes import action, filled, view

PER_PAGE = 25
MOST_PINS = 500
HORIZONS = {"10m": 600, "30m": 1800, "1h": 3600, "6h": 21_600, "1d": 86_400, "7d": 604_800}


def _live(viewer: Agent) -> QuerySet[Entry]:
    """Unlike an agent, a person is shown the facts that wait for confirmation."""
    return queries.visible(viewer).filter(queries.unexpired(timezone.now()))


def _query(parameters: Parameters, **fixed: object) -> BrowseQuery:
    given = {name: parameters[name] for name in FILTERS if name in parameters}
    return BrowseQuery.model_validate(given | {"limit": PER_PAGE} | fixed)


def _fault(viewer: Agent, parameters: Parameters) -> Refusal | None:
    """A filter that cannot be read is explained under the form, which keeps what was typed."""
    try:
        queries.observed(viewer.hive, _query(parameters))
    except (ValidationError, BadInput) as error:
        return failures.as_refusal(error)
    return None


@region(*MEMORY_TOPICS, reads=PLACE)
def kinds(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    counts = {kind: capped_count(_live(viewer).filter(kind=kind)) for kind in Kind}
    # Entries that are no longer live may be of any kind.
    every = "status" in parameters
    shown = [(kind, count) for kind, count in counts.items() if every or count != "0" or kind == parameters.get("kind")]
    return {"total": capped_count(_live(viewer)), "kinds": shown}


@region(*MEMORY_TOPICS, reads=PLACE, personal=True)
def entries(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    if fault := _fault(viewer, parameters):
        return {"fault": fault.message}
    pins_apart = "q" not in parameters
    found = recall.browse(viewer, _query(parameters, pinned=False if pins_apart else None))
    pinned = []
    if pins_apart and "cursor" not in parameters:
        pinned = recall.browse(viewer, _query(parameters, pinned=True, limit=MOST_PINS)).items
    return {
        "pinned": with_actions(viewer, pinned),
        "entries": with_actions(viewer, found.items),
        "next": found.next,
        "notice": found.notice,
        "filtered": parameters.keys() & set(FILTERS),
    }


@region(*MEMORY_TOPICS)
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


PAGE = Page("memory", "memory", (*SHELL, kinds, entries, expiring, consolidation_list, drawer))


@view("memory/", "memory")
def memory(request: HttpRequest, viewer: Agent) -> HttpResponse:
    parameters = filled(request.GET)
    choices = {
        "statuses": list(EntryStatus),
        "writable": viewer.write_policy.kinds,
        "members": viewer.hive.agents.present(),
    }
    response = PAGE.respond(request, viewer, parameters, **choices)
    if fault := _fault(viewer, parameters):
        response.status_code = fault.status
    return response


@dataclass(frozen=True)
class Result:
    source: str
    learned: Learned | None = None
    fault: str | None = None


@action("memory/learn/", "learn")
def learn(request: HttpRequest, actor: Agent) -> HttpResponse:
    actor.require(Rank.WORKER, "write memory")
    if not (uploads := request.FILES.getlist("files")):
        raise BadInput("invalid_input", "files: choose at least one Markdown file.")
    folder, preview = request.POST.get("folder", "").strip(), "preview" in request.POST
    names = [upload.name for upload in uploads]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BadInput("invalid_input", f"files: two are called {twice}. Learn them one by one, each with its folder.")
    results = [_learn(actor, folder, each, preview) for each in uploads]
    return render(request, "panel/parts/learned.html", common_context(actor) | {"results": results, "preview": preview})


def _learn(actor: Agent, folder: str, upload: UploadedFile, preview: bool) -> Result:
    source = posixpath.join(folder, upload.name or "")
    if (upload.size or 0) > 2 * MAX_CHARACTERS:
        return Result(source, fault=f"It has {upload.size:,} bytes, which is too large for notes. Split it.")
    try:
        spec = LearnIn(source=source, text=upload.read().decode("utf-8-sig"), dry_run=preview)
        spec.source = spec.source if folder else sources.source_called(actor, spec.source, spec.text)
        return Result(spec.source, note_files.learn(actor, spec))
    except UnicodeDecodeError as error:
        return Result(source, fault=f"It is not UTF-8 text (byte {error.start}). Save it as UTF-8.")
    except (ValidationError, BadInput, TooLarge, TooMany) as error:
        return Result(source, fault=failures.as_refusal(error).message)
