"""The command palette: what the person can do or open, narrowed by what they type."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlencode

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.decisions.models import Proposal
from apps.hives.agents import access
from apps.hives.fields import Input, Prose
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.entries import queries
from apps.memory.models import Entry
from apps.panel.doors import filled, signed_in
from apps.panel.regions import SECTIONS
from apps.runs.models import Run

FOUND_EACH = 5
STOP_WARNING = "Stop every run, cancel every open proposal and pause the hive?"


class Typed(Input):
    q: Prose = ""


@dataclass(frozen=True)
class Command:
    icon: str
    title: str
    place: str
    hint: str = ""
    posts: bool = False
    warning: str = ""


def _commands(viewer: Agent, base: str) -> Iterator[Command]:
    for section in SECTIONS:
        yield Command(section.icon, section.name.capitalize(), base + section.path, "Page")
    if viewer.has(Rank.WORKER):
        yield Command("plus", "Convene a run or a council", f"{base}runs/?new")
        yield Command("plus", "Open a proposal", f"{base}decisions/#propose")
        yield Command("plus", "Add an entry", f"{base}memory/#add-entry")
    yield Command("agent", "See a briefing", f"{base}memory/#briefing")
    if viewer.has(Rank.ADMIN):
        yield Command("plus", "Add an agent", f"{base}agents/#add-agent")
        yield Command("person", "Invite a person", f"{base}settings/#people")
    if viewer.is_queen and viewer.hive.paused:
        yield Command("play", "Resume the hive", f"{base}steer/resume/", posts=True)
    elif viewer.is_queen:
        yield Command("pause", "Pause the hive", f"{base}steer/pause/", posts=True)
    if viewer.is_queen:
        yield Command("stop", "Stop the hive", f"{base}steer/stop/", posts=True, warning=STOP_WARNING)
    for hive in access.hives_of(viewer.person or viewer).exclude(id=viewer.hive_id):
        yield Command("hex", f"Switch to {hive.slug}", f"/h/{hive.slug}/", "Hive")
    yield Command("person", "Your password and tokens", "/account/", "Account")


def _found(viewer: Agent, base: str, text: str) -> Iterator[Command]:
    for entry in queries.visible(viewer).filter(Entry.called(text)):
        yield Command("mem", entry.excerpt, f"{base}memory/?entry={entry.label}", entry.label)
    runs = Run.objects.filter(Run.called(text) | Q(objective__icontains=text), hive=viewer.hive)
    for run in runs.only("number", "objective").order_by("-number")[:FOUND_EACH]:
        yield Command("runs", run.excerpt, f"{base}runs/{run.id}/", run.label)
    proposals = Proposal.objects.filter(Proposal.called(text) | Q(question__icontains=text), hive=viewer.hive)
    for proposal in proposals.only("number", "question").order_by("-number")[:FOUND_EACH]:
        yield Command("vote", proposal.excerpt, f"{base}decisions/{proposal.id}/", proposal.label)
    for agent in viewer.hive.agents.present().filter(name__icontains=text)[:FOUND_EACH]:
        yield Command("agent", agent.name, f"{base}timeline/?{urlencode({'agent': agent.name})}", "What it did")
    yield Command("find", f"Search memory for “{text}”", f"{base}memory/?{urlencode({'q': text})}")


@signed_in
def palette(request: HttpRequest, viewer: Agent) -> HttpResponse:
    text, base = Typed(**filled(request.GET)).q, f"/h/{viewer.hive.slug}/"
    words = text.casefold().split()
    commands = [
        command
        for command in _commands(viewer, base)
        if all(f" {word}" in f" {command.title.casefold()}" for word in words)
    ]
    found = list(_found(viewer, base, text)) if text else []
    return render(request, "panel/parts/commands.html", {"commands": commands + found, "text": text})
