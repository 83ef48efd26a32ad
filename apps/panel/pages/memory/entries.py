"""One entry in the panel: its drawer, and what a person can do with it."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from pydantic import Json

from apps.core.errors import Conflict, NotFound
from apps.core.messages import Link
from apps.decisions import evidence
from apps.decisions.events import ProposalEvent
from apps.decisions.models import PENDING, Proposal
from apps.hives import undo
from apps.hives.agents.audience import PUBLIC
from apps.hives.models import Agent, Event
from apps.memory import consolidations
from apps.memory.briefings import briefing
from apps.memory.entries import lifecycle, pins, queries, read, write
from apps.memory.models import Entry
from apps.memory.schemas import BriefingQuery, Correction, EntryIn, HistoryQuery, Reason, Wording
from apps.panel.display.activity import describe
from apps.panel.display.entries import actions, excerpts
from apps.panel.navigation import route
from apps.panel.pages.memory.consolidations import may_undo
from apps.panel.pages.shell import MEMORY_TOPICS
from apps.panel.regions import Parameters, region
from apps.panel.routes import Done, action, filled, forward, undo_address, view

FILTERS = ("q", "kind", "status", "tag", "author", "key", "since", "until", "cursor")
# Every link on the page keeps these, so that opening an entry leaves the list as it is.
PLACE = (*FILTERS, "entry")
HISTORY_SHOWN = 20


@region(*MEMORY_TOPICS, ProposalEvent, reads=(*PLACE, "versions"), personal=True)
def drawer(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    if "entry" not in parameters:
        return {}
    try:
        entry = queries.find(viewer, parameters["entry"])
    except NotFound as missing:
        return {"missing": missing.message}
    shown = read.present(viewer, entry)
    paged = HistoryQuery(limit=HISTORY_SHOWN, versions_cursor=parameters.get("versions"))
    history = read.history(viewer, entry.id, paged)
    links: dict[str, list[Any]] = {
        "Newer on the same matter": shown.newer,
        "Conflicts with": shown.conflicts_with,
        "Cites": entry.cites,
        "Summarises": entry.sources,
        "Summarised in": [entry.consolidated_into],
        "Superseded by": [entry.superseded_by],
    }
    linked = excerpts(viewer, (link for each in links.values() for link in each if link))
    made_by = (
        consolidations.of_hive(viewer.hive).filter(summaries__contains=[entry.id]).first() if entry.sources else None
    )
    return {
        "entry": shown,
        "may": actions(viewer, entry),
        "audience": _audience(viewer, entry),
        "history": history,
        "lines": [describe(Event(**dict(event))) for event in history.events],
        "links": [
            (title, found)
            for title, each in links.items()
            if (found := [linked[str(link)] for link in each if str(link) in linked])
        ],
        "vote": Proposal.objects.filter(settles=entry, status__in=PENDING).first(),
        "decision": Proposal.objects.filter(entry=entry).first(),
        "made_by": made_by,
        "may_undo": made_by and may_undo(viewer, made_by),
        # A link to another entry starts at its first versions.
        "place": {name: value for name, value in parameters.items() if name in PLACE},
    }


def _audience(viewer: Agent, entry: Entry) -> str:
    agents = [agent for agent in viewer.hive.agents.present() if not agent.member.sees_all]
    names = [agent.name for agent in agents if agent.member.sees(entry.audience)]
    return "everyone" if PUBLIC in entry.audience else ", ".join([*names, "queens and humans"])


class TypedCorrection(Wording):
    """The form holds the data as JSON text."""

    data: Json[Any] | None = None


@action("memory/add/", "add-entry")
def add(request: HttpRequest, actor: Agent) -> Done | str:
    written = write.write(actor, EntryIn(**filled(request.POST, "tags", "to")))
    label = written.entry.label
    if not (written.new or written.entry.is_live(timezone.now())):
        why = " ".join(written.warnings) or f"{label} said the same, and is {written.entry.status}."
        raise Conflict("not_added", f"Nothing was added. {why}", Link(f"Open {label}", f"memory/?entry={label}"))
    if written.warnings or not written.new:
        outcome = f"Added {label}." if written.new else f"{label} says that already, so no new entry was made."
        return Done(" ".join([outcome, *written.warnings]))
    return route(actor.hive, "memory", entry=label)


@action("memory/<slug:reference>/pin/", "pin-entry", service=pins.pin, verb="Pinned")
@action("memory/<slug:reference>/unpin/", "unpin-entry", service=pins.unpin, verb="Unpinned")
@action("memory/<slug:reference>/retract/", "retract-entry", service=lifecycle.retract, verb="Retracted")
def _undoable(
    request: HttpRequest, actor: Agent, reference: str, service: Callable[[Agent, str, str | None], Entry], verb: str
) -> Done:
    with undo.recording(actor) as record:
        entry = service(actor, reference, Reason(**filled(request.POST)).reason)
        record.subject = entry.id
    return Done(" ".join([f"{verb} {entry.label}.", *entry.warnings]), undo=undo_address(actor, record))


@action("memory/<slug:reference>/restore/", "restore-entry")
def restore(request: HttpRequest, actor: Agent, reference: str) -> Done:
    entry = lifecycle.restore(actor, reference, Reason(**filled(request.POST)).reason)
    return Done(" ".join(entry.warnings) or f"{entry.label} is {entry.status} again.")


@action("memory/<slug:reference>/correct/", "correct-entry")
def correct(request: HttpRequest, actor: Agent, reference: str) -> str:
    spec = Correction(**dict(TypedCorrection(**filled(request.POST))))
    return route(actor.hive, "memory", entry=lifecycle.correct(actor, reference, spec.content, spec.data).label)


@action("memory/<slug:reference>/vote/", "put-to-vote")
def put_to_vote(request: HttpRequest, actor: Agent, reference: str) -> str:
    return route(actor.hive, "decision", evidence.put_to_vote(actor, reference).id)


@view("memory/briefing/", "briefing")
def show_briefing(request: HttpRequest, viewer: Agent) -> HttpResponse:
    brief = briefing.brief(viewer, BriefingQuery(**filled(request.GET)))
    return render(request, "panel/parts/briefing.html", {"briefing": brief})


forward("memory/<slug:reference>/confirm/", "confirm-entry", lifecycle.confirm, Reason, "reason")
forward("memory/<slug:reference>/dispute/", "dispute-entry", lifecycle.dispute, Reason, "reason")
forward("memory/<slug:reference>/answer/", "answer-question", lifecycle.answer, Wording, "content")
