"""The Decisions list, a decision's page, and what a person can do there."""

from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from apps.core import paging
from apps.core.errors import Conflict, Refusal
from apps.decisions import ballots, outcomes, proposals
from apps.decisions.ballot_box import BallotBox, find
from apps.decisions.events import ProposalEvent
from apps.decisions.models import Proposal
from apps.decisions.rules.tally import Preset, Status
from apps.decisions.schemas import BallotIn, Framing, ProposalIn, ProposalQuery
from apps.hives.models import Agent
from apps.hives.vocabulary import Strategy
from apps.memory.entries import queries
from apps.memory.events import EntryEvent
from apps.memory.schemas import Reason
from apps.panel import navigation
from apps.panel.display.entries import listed
from apps.panel.navigation import route
from apps.panel.pages.runs import page
from apps.panel.pages.shell import SHELL
from apps.panel.regions import Page, Parameters, region
from apps.panel.routes import action, filled, forward, view
from apps.runs import run_votes
from apps.runs.models import Run


@region(ProposalEvent, reads=("q", "status", "cursor"))
def proposal_list(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    outcomes.close_due(viewer.hive_id)
    query = ProposalQuery.model_validate({name: value for name, value in parameters.items() if name != "q"})
    found = Proposal.objects.filter(navigation.matches(Proposal, "question", parameters), hive=viewer.hive)
    rows, cursor = paging.cut(found.filter(status=query.status) if query.status else found, query, "-number")
    shown = proposals.present_all(viewer, BallotBox.of_all(rows))
    return {"proposals": shown, "next": cursor, "statuses": list(Status)}


@region(ProposalEvent, EntryEvent, reads=("proposal",), personal=True)
def decision(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    proposal = proposals.get(viewer, parameters.get("proposal", ""))
    related = Proposal.objects.in_bulk([proposal.supersedes, proposal.superseded_by])
    return {
        "proposal": proposal,
        "cited": listed(viewer, queries.visible(viewer).filter(id__in=proposal.cites).order_by("number")),
        "subject": run_votes.subject(proposal.id),
        "earlier": related.get(proposal.supersedes),
        "later": related.get(proposal.superseded_by),
        "run": Run.objects.filter(divisions__proposal=proposal.id).only("number").first(),
    }


LIST = Page("decisions", "decisions", (*SHELL, proposal_list))
DETAIL = Page("decision", "decisions", (*SHELL, decision))


@view("decisions/", "decisions")
def index(request: HttpRequest, viewer: Agent) -> HttpResponse:
    choices = {"strategies": list(Strategy), "presets": list(Preset), "workers": viewer.hive.agents.workers()}
    fresh = {"opened": "new" in request.GET, "supersedes": request.GET.get("supersedes", "")}
    return LIST.respond(request, viewer, filled(request.GET), **choices, **fresh)


@view("decisions/<slug:reference>/", "decision")
def detail(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    """The vote of a council is shown with its debate."""
    councils = Run.objects.filter(divisions__proposal=find(viewer, reference), flow__in=page.DEBATES)
    if council := councils.only("id").first():
        return replace(page.DETAIL, section="decisions").respond(request, viewer, {"run": str(council.id)})
    return DETAIL.respond(request, viewer, {"proposal": reference})


def _fields(form: QueryDict) -> dict[str, Any]:
    """The form always sends a preset, and no `voters` at all when none is ticked."""
    fields = filled(form, "options", "voters", "cites")
    if fields.get("strategy") != Strategy.QUORUM:
        fields.pop("preset", None)
    if fields.pop("electorate", None) != "chosen":
        return {name: value for name, value in fields.items() if name != "voters"}
    return {"voters": []} | fields


@action("decisions/threshold/", "threshold")
def threshold(request: HttpRequest, actor: Agent) -> HttpResponse:
    framing = {
        name: value
        for name, value in _fields(request.POST).items()
        if name in Framing.model_fields.keys() - {"options"}
    }
    context: dict[str, Any]
    try:
        context = {"threshold": proposals.threshold(actor, Framing(**framing))}
    except Refusal as refusal:
        context = {"refusal": refusal}
    return render(request, "panel/parts/threshold.html", context)


@action("decisions/open/", "propose")
def propose(request: HttpRequest, actor: Agent) -> str:
    return route(actor.hive, "decision", proposals.propose(actor, ProposalIn(**_fields(request.POST))).id)


@action("decisions/<slug:reference>/vote/", "vote")
def vote(request: HttpRequest, actor: Agent, reference: str) -> None:
    box = ballots.vote(actor, reference, BallotIn(**filled(request.POST)))
    if any(seat.late and seat.agent == actor.name for seat in proposals.present(actor, box).seats):
        raise Conflict(
            "ballot_late",
            f"{box.proposal.label} had closed before your ballot arrived: {box.headline}. "
            "Your ballot is on record as late, and does not count.",
        )


forward("decisions/<slug:reference>/ratify/", "ratify-proposal", outcomes.ratify, Reason, "reason")
forward("decisions/<slug:reference>/veto/", "veto-proposal", outcomes.veto, Reason, "reason")
forward("decisions/<slug:reference>/cancel/", "cancel-proposal", outcomes.cancel, Reason, "reason")
