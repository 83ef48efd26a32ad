"""What a person can do on the Memory page and with entries in the inbox."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from apps.decisions import evidence
from apps.hives.models import Agent
from apps.memory.briefings import briefing
from apps.memory.consolidations import consolidation
from apps.memory.entries import pins, questions, retraction, trust, writing
from apps.memory.schemas import BriefingQuery, ConsolidationIn, EntryIn, Reason, Wording
from apps.panel.doors import action, filled, signed_in
from apps.panel.navigation import route


def _place(actor: Agent, label: str) -> str:
    return route(actor.hive, "memory", entry=label)


@action
def add(request: HttpRequest, actor: Agent) -> str:
    return _place(actor, writing.write(actor, EntryIn(**filled(request.POST, "tags", "to"))).entry.label)


@action
def act(request: HttpRequest, actor: Agent, reference: str, service: Callable[..., object]) -> None:
    service(actor, reference, Reason(**filled(request.POST)).reason)


@action
def correct(request: HttpRequest, actor: Agent, reference: str) -> str:
    return _place(actor, retraction.correct(actor, reference, Wording(**filled(request.POST)).content).label)


@action
def answer(request: HttpRequest, actor: Agent, reference: str) -> None:
    questions.answer(actor, reference, Wording(**filled(request.POST)).content)


@action
def put_to_vote(request: HttpRequest, actor: Agent, reference: str) -> str:
    return route(actor.hive, "decision", evidence.put_to_vote(actor, reference).id)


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


urlpatterns = [
    path("memory/add/", add, name="add-entry"),
    path("memory/briefing/", show_briefing, name="briefing"),
    path("memory/<slug:reference>/answer/", answer, name="answer-question"),
    path("memory/<slug:reference>/correct/", correct, name="correct-entry"),
    path("memory/<slug:reference>/vote/", put_to_vote, name="put-to-vote"),
    path("memory/<slug:reference>/pin/", act, {"service": pins.pin}, name="pin-entry"),
    path("memory/<slug:reference>/unpin/", act, {"service": pins.unpin}, name="unpin-entry"),
    path("memory/<slug:reference>/confirm/", act, {"service": trust.confirm}, name="confirm-entry"),
    path("memory/<slug:reference>/dispute/", act, {"service": trust.dispute}, name="dispute-entry"),
    path("memory/<slug:reference>/retract/", act, {"service": retraction.retract}, name="retract-entry"),
    path("memory/<slug:reference>/restore/", act, {"service": retraction.restore}, name="restore-entry"),
    path("consolidations/", consolidate, name="consolidate"),
    path("consolidations/<slug:reference>/undo/", undo, name="undo-consolidation"),
]
