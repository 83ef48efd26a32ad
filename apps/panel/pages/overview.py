"""The Overview page, with the inbox "Needs you" and the actions that only the inbox has."""

from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from apps.core import paging
from apps.core.errors import BadInput
from apps.decisions import outcomes
from apps.decisions.ballot_box import BallotBox
from apps.decisions.events import ProposalEvent
from apps.decisions.models import Proposal
from apps.decisions.proposals import present_all
from apps.hives import hives
from apps.hives.events import AgentEvent, EventType
from apps.hives.models import Agent, Event
from apps.hives.schemas import HiveChanges
from apps.hives.vocabulary import Rank
from apps.inbox.needs import Kind, NeedOut
from apps.memory.entries import queries
from apps.memory.events import EntryEvent
from apps.memory.schemas import Reason
from apps.panel import forms
from apps.panel.display import lanes
from apps.panel.display.activity import describe
from apps.panel.display.entries import listed
from apps.panel.pages.hives import demo_removals
from apps.panel.pages.runs import page
from apps.panel.pages.shell import INBOX_TOPICS, RUN_TOPICS, SHELL, agent_states, waiting_kinds
from apps.panel.regions import Page, Parameters, common_context, region, shared
from apps.panel.routes import action, filled, forward, view
from apps.permission_requests import requests
from apps.runs import control
from apps.runs.board import active_runs
from apps.runs.runs import present_briefs
from apps.runs.schemas import StepAnswer
from apps.runs.steps import questions

# The kinds share a page of the inbox, and each has a few cards on it however many the more urgent ones have.
CARDS, FEWEST_OF_A_KIND = 20, 3

ACTIVE_RUNS = 20
AGENTS = 40
RECENT = 6
EVENTS = 40


def _of_each_kind(counts: list[int]) -> int:
    fitting = (each for each in range(CARDS + 1) if sum(min(count, each) for count in counts) <= CARDS)
    return max(FEWEST_OF_A_KIND, *fitting)


@shared
def inbox_page(viewer: Agent, cursor: str) -> tuple[list[tuple[Kind, NeedOut]], int, int]:
    """Its cards, where the next page begins, and how many cards later pages hold."""
    # An inbox is worked off from the top, so a page is a number of items of each kind to skip.
    start = paging.position(cursor, last=10**6)
    waiting = [(kind, count) for kind, count in waiting_kinds(viewer) if count > start]
    end = start + _of_each_kind([count - start for _, count in waiting])
    cards = [(kind, need) for kind, _ in waiting for need in kind.items(viewer, kind.query(viewer)[start:end])]
    return cards, end, sum(max(0, count - end) for _, count in waiting)


@region(*INBOX_TOPICS, reads=("cursor",), personal=True)
def needs(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    count = sum(count for _, count in waiting_kinds(viewer))
    (cards, end, more), common = inbox_page(viewer, parameters.get("cursor", "0")), common_context(viewer)
    items = [
        render_to_string(
            [f"panel/inbox/{kind.name}.html", "panel/inbox/card.html"],
            common | need.context | {"kind": kind, "need": need},
        )
        for kind, need in cards
    ]
    return {"items": items, "count": count, "more": f"{more} more", "next": more and end}


@region(*RUN_TOPICS)
def runs_under_way(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    runs = present_briefs(active_runs(viewer.hive)[:ACTIVE_RUNS])
    total = len(runs) if len(runs) < ACTIVE_RUNS else active_runs(viewer.hive).count()
    return {"runs": runs, "planned": lanes.plan_sizes(runs), "total": total}


@region(ProposalEvent, EntryEvent, AgentEvent, personal=True)
def recent(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    proposals = Proposal.objects.filter(hive=viewer.hive).order_by("-number")[:RECENT]
    entries = queries.live(viewer).filter(trusted=True).order_by("-number")[:RECENT]
    return {
        "proposals": present_all(viewer, BallotBox.of_all(proposals)),
        "entries": listed(viewer, entries),
    }


@region(AgentEvent, *INBOX_TOPICS, *RUN_TOPICS)
def agent_roster(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    agents = agent_states(viewer)
    return {"agents": agents[:AGENTS], "total": len(agents), "more": max(0, len(agents) - AGENTS)}


@region(EventType)
def activity(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"lines": [describe(event) for event in Event.objects.filter(viewer.visible).order_by("-seq")[:EVENTS]]}


PAGE = Page("overview", "overview", (*SHELL, needs, runs_under_way, recent, agent_roster, activity))


@view("", "overview")
def overview(request: HttpRequest, viewer: Agent) -> HttpResponse:
    outcomes.close_due(viewer.hive_id)
    demos = viewer.person and demo_removals(viewer.person, [viewer.hive])
    return PAGE.respond(request, viewer, filled(request.GET), demos=demos)


@action("inbox/<slug:reference>/daily-budget/", "raise-daily-budget")
def raise_daily_budget(request: HttpRequest, actor: Agent, reference: str) -> None:
    """The form also holds the run's own caps if one of them is reached too."""
    fields = filled(request.POST)
    resumption = page.resumption(fields)
    daily = {name: fields[name] for name in ("daily_tokens", "daily_usd") if name in fields}
    actor.require(Rank.ADMIN, "raise the day's budget")
    if not daily:
        raise BadInput("invalid_input", "Write a higher cap for the day first.")
    hives.update_hive(actor, forms.read(HiveChanges, {"policy": daily}))
    control.resume(actor, reference, resumption, approving=False)


forward("permissions/<slug:reference>/approve/", "approve-permission", requests.approve, Reason, "reason")
forward(
    "permissions/<slug:reference>/always/",
    "always-permission",
    partial(requests.approve, always=True),
    Reason,
    "reason",
)
forward("permissions/<slug:reference>/refuse/", "refuse-permission", requests.refuse, Reason, "reason")
forward("questions/<slug:reference>/answer/", "answer-step", questions.answer, StepAnswer, "content")
