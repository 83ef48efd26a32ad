"""What a person can do on the Memory page and with entries in the inbox."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.decisions import evidence
from apps.hives.models import Agent
from apps.memory.briefings import briefing
from apps.memory.consolidations import consolidation
from apps.memory.entries import pins, questions, retraction, trust, writing
from apps.memory.schemas import BriefingQuery, ConsolidationIn, EntryIn, Reason, Wording
from apps.panel.doors import action, chosen, filled, signed_in

WITH_REASON = {
    service.__name__: service
    for service in (pins.pin, pins.unpin, trust.confirm, trust.dispute, retraction.retract, retraction.restore)
}


def _place(actor: Agent, label: str) -> str:
    return f"/h/{actor.hive.slug}/memory/?entry={label}"


@action
def add(request: HttpRequest, actor: Agent) -> str:
    return _place(actor, writing.write(actor, EntryIn(**filled(request.POST, "tags", "to"))).entry.label)


@action
def act(request: HttpRequest, actor: Agent, reference: str, verb: str) -> None:
    chosen(WITH_REASON, verb)(actor, reference, Reason(**filled(request.POST)).reason)


@action
def correct(request: HttpRequest, actor: Agent, reference: str) -> str:
    return _place(actor, retraction.correct(actor, reference, Wording(**filled(request.POST)).content).label)


@action
def answer(request: HttpRequest, actor: Agent, reference: str) -> None:
    questions.answer(actor, reference, Wording(**filled(request.POST)).content)


@action
def put_to_vote(request: HttpRequest, actor: Agent, reference: str) -> str:
    return f"/h/{actor.hive.slug}/decisions/{evidence.put_to_vote(actor, reference).id}/"


@action
def consolidate(request: HttpRequest, actor: Agent) -> None:
    consolidation.request(actor, dry_run=ConsolidationIn(**filled(request.POST)).dry_run)


@action
def undo(request: HttpRequest, actor: Agent, reference: str) -> None:
    consolidation.undo(actor, reference)


@signed_in
def show_briefing(request: HttpRequest, viewer: Agent) -> HttpResponse:
    return render(
        request, "panel/parts/briefing.html", {"briefing": briefing.brief(viewer, BriefingQuery(**filled(request.GET)))}
    )
