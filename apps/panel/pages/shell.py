"""What every page of a hive has around it: the top bar's regions and the command palette."""

from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from apps.backlog.events import ItemEvent
from apps.core import fast_sql
from apps.decisions.events import ProposalEvent
from apps.decisions.models import PENDING, Proposal
from apps.hives import ledger, secrets
from apps.hives.agents import roster
from apps.hives.events import AgentEvent, CredentialEvent, HiveEvent, ModelEvent
from apps.hives.models import Agent
from apps.hives.schemas import SpendingOut
from apps.hives.vocabulary import Rank, State
from apps.inbox import kinds
from apps.inbox.needs import Kind
from apps.llm import embeddings
from apps.memory.entries import queries
from apps.memory.events import ConsolidationEvent, MemoryEvent
from apps.memory.models import Entry
from apps.ops import health
from apps.panel import navigation
from apps.panel.navigation import SECTIONS, Command, route
from apps.panel.pages import modules
from apps.panel.regions import Parameters, common_context, hive_titles, region, shared
from apps.panel.routes import filled, view
from apps.permission_requests.events import PermissionEvent
from apps.runs.board import active_runs
from apps.runs.events import BaseEvent, RunEvent, StepAnswered, StepAsked, StepEvent
from apps.runs.models import Run

INBOX_TOPICS = (
    *(ProposalEvent, MemoryEvent, ItemEvent, RunEvent, StepAsked, StepAnswered),
    *(PermissionEvent, CredentialEvent, HiveEvent, BaseEvent),
)
MEMORY_TOPICS = (MemoryEvent, HiveEvent)
RUN_TOPICS = (RunEvent, StepEvent, HiveEvent)

FOUND_EACH = 5
STOP_WARNING = "Stop every run, cancel every open proposal and pause the hive?"


@shared
def agent_states(viewer: Agent) -> list[tuple[Agent, State, str | None]]:
    """The hive's agents, the busiest first, with what each is busy with. People are left out."""
    clauses = "WHERE hive_id = %s AND removed_at IS NULL AND person_id IS NULL ORDER BY id"
    agents = fast_sql.select(Agent, clauses, viewer.hive_id, without=("persona", "write_policy_given"))
    order = {state: place for place, state in enumerate(State)}
    return sorted(roster.states(viewer.hive, agents), key=lambda each: order[each[1]])


@shared
def waiting_kinds(viewer: Agent) -> list[tuple[Kind, int]]:
    return [] if viewer.hive.archived else kinds.counts(viewer)


@region(*INBOX_TOPICS, personal=True)
def badge(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"count": sum(count for _, count in waiting_kinds(viewer))}


@region(AgentEvent, ProposalEvent, ConsolidationEvent, *RUN_TOPICS)
def summary(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    hive, policy = viewer.hive, viewer.hive.policy
    spent = SpendingOut.model_validate(ledger.today(hive))
    agents = agent_states(viewer)
    return {
        "agents": len(agents),
        "working": sum(state == State.WORKING for _, state, _ in agents),
        "runs": active_runs(hive).count(),
        "open": Proposal.objects.filter(hive=hive, status__in=PENDING).count(),
        "spent": spent,
        "share": max(spent.priced_usd / (policy.daily_usd or 1), spent.tokens / (policy.daily_tokens or 1)),
    }


@region(ModelEvent, HiveEvent, ConsolidationEvent)
def faults(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {
        "model": viewer.hive.policy.model and ledger.today(viewer.hive).failure,
        "embedder": embeddings.model_name() and embeddings.trouble(),
        "disk": viewer.has(Rank.ADMIN) and health.disk_warning(),
    }


@region(HiveEvent, AgentEvent, personal=True)
def switcher(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    titles = hive_titles(viewer)
    return {
        "rank": viewer.rank,
        "title": titles[viewer.hive.slug],
        "titles": dict(sorted(titles.items(), key=lambda each: each[1].casefold())),
    }


SHELL = (switcher, badge, summary, faults)


def _commands(viewer: Agent) -> Iterator[Command]:
    hive, offered = viewer.hive, common_context(viewer)
    for section in SECTIONS:
        yield Command(section.icon, section.name.capitalize(), route(hive, section.name), "Page")
    if offered["is_worker"]:
        yield Command("plus", "Convene a run or a council", route(hive, "runs", fragment="convene"))
        yield Command("plus", "Open a proposal", route(hive, "decisions", fragment="propose"))
        yield Command("plus", "Add an entry", route(hive, "memory", fragment="add-entry"))
    yield Command("agent", "See a briefing", route(hive, "memory", fragment="briefing"))
    yield Command("flag", "Conflicts and secrets", route(hive, "conflicts"), "Page", words="erase")
    if offered["is_admin"]:
        yield Command("plus", "Add an agent", route(hive, "agents", fragment="add-agent"))
        yield Command("person", "Invite a person", route(hive, "settings-people", fragment="people"))
    if offered["is_queen"] and hive.paused:
        yield Command("play", "Resume the hive", route(hive, "resume-hive"), posts=True)
    elif offered["is_queen"]:
        yield Command("pause", "Pause the hive", route(hive, "pause-hive"), posts=True)
    if offered["is_queen"]:
        yield Command("stop", "Stop the hive", route(hive, "stop-hive"), posts=True, warning=STOP_WARNING)
    for module in modules():
        if module_commands := getattr(module, "palette_commands", None):
            yield from module_commands(viewer)
    for slug, title in hive_titles(viewer).items():
        if slug != hive.slug:
            yield Command("hex", f"Switch to {title}", reverse("overview", args=[slug]), "Hive", words=slug)
    yield Command("person", "Your password and tokens", reverse("account"), "Account")


def _found(viewer: Agent, text: str) -> Iterator[Command]:
    hive = viewer.hive
    for entry in queries.visible(viewer).filter(Entry.called(text)):
        yield Command("mem", secrets.masked(hive, entry.excerpt), route(hive, "memory", entry=entry.label), entry.label)
    runs = Run.objects.filter(navigation.matches(Run, "objective", {"q": text}), hive=hive).order_by("-number")
    for run in runs.only("number", "objective")[:FOUND_EACH]:
        yield Command("runs", run.excerpt, route(hive, "run", run.id), run.label)
    if (count := runs.count()) > FOUND_EACH:
        yield Command("find", f"All {count} runs that match", route(hive, "runs", q=text))
    proposals = Proposal.objects.filter(navigation.matches(Proposal, "question", {"q": text}), hive=hive)
    for proposal in proposals.only("number", "question").order_by("-number")[:FOUND_EACH]:
        yield Command("vote", proposal.excerpt, route(hive, "decision", proposal.id), proposal.label)
    if (count := proposals.count()) > FOUND_EACH:
        yield Command("find", f"All {count} decisions that match", route(hive, "decisions", q=text))
    for agent in hive.agents.present().filter(name__icontains=text)[:FOUND_EACH]:
        yield Command("agent", agent.name, route(hive, "timeline", agent=agent.name), "What it did")
    yield Command("find", f"Search memory for “{text}”", route(hive, "memory", q=text))


@view("palette/", "palette")
def palette(request: HttpRequest, viewer: Agent) -> HttpResponse:
    text = navigation.Typed(**filled(request.GET)).q
    words = text.casefold().split()
    commands = [
        command
        for command in _commands(viewer)
        if all(f" {word}" in f" {command.title} {command.words}".casefold() for word in words)
    ]
    found = list(_found(viewer, text)) if text else []
    return render(request, "panel/parts/commands.html", {"commands": commands + found, "text": text})
