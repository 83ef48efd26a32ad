"""The command palette: every page, form and setting, and what a label or some words find."""

from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from apps.archives import lifecycle
from apps.backlog.models import Item
from apps.decisions.models import Proposal
from apps.hives import secrets
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.entries import queries, rules
from apps.memory.models import Entry
from apps.panel import navigation
from apps.panel.navigation import SECTIONS, Command, route
from apps.panel.pages import modules
from apps.panel.regions import common_context, hive_titles
from apps.panel.routes import allowed, filled, view
from apps.runs.models import Run

FOUND_EACH = 5
STOP_WARNING = "Stop every run, cancel every open proposal and pause the hive?"
# They find every command that adds something.
ADDS = "add new create"


def _commands(viewer: Agent) -> Iterator[Command]:
    hive, offered = viewer.hive, common_context(viewer)
    is_owner = viewer.person is not None and viewer.person.is_owner
    for section in SECTIONS:
        yield Command(section.icon, section.name.capitalize(), route(hive, section.name), "Page", words=section.words)
    if offered["is_worker"]:
        yield Command("plus", "Convene a run or a council", route(hive, "runs", fragment="convene"), words="start")
        yield Command("plus", "Open a proposal", route(hive, "decisions", fragment="propose"), words="vote decision")
        yield Command("plus", "Add an entry", route(hive, "memory", fragment="add-entry"), words="memory write")
        yield Command("plus", "Learn from notes", route(hive, "memory", fragment="learn"), words="upload files import")
        yield Command("plus", "Import a checklist", route(hive, "backlog", fragment="import"), words="backlog")
        yield Command("mem", "Consolidate memory", route(hive, "memory", fragment="consolidations"))
    yield Command("agent", "See a briefing", route(hive, "memory", fragment="briefing"))
    yield Command("flag", "Conflicts and secrets", route(hive, "conflicts"), "Page", words="erase")
    if allowed(rules.erase, viewer):
        yield Command("x", "Erase a text", route(hive, "conflicts", fragment="erase-text"), words="secret")
    if offered["is_admin"]:
        yield Command("plus", "Add an agent", route(hive, "agents", fragment="add-agent"))
        yield Command(
            "person", "Invite a person", route(hive, "settings-people", fragment="people"), words=f"user {ADDS}"
        )
        yield Command("plus", "Add a persona", route(hive, "settings-councils", fragment="personas"))
        yield Command("plus", "Add a trigger path", route(hive, "settings-runs", fragment="triggers"))
        yield Command("set", "Merging by itself", route(hive, "backlog", fragment="auto-merge"), words="auto merge")
    if offered["is_admin"] and is_owner:
        yield Command("plus", "Add a model", route(hive, "settings-models", fragment="add-model"))
        yield Command("plus", "Add a webhook", route(hive, "settings-webhooks", fragment="webhooks"))
    if viewer.is_queen:
        yield Command("plus", "Save a checkpoint", route(hive, "archives", fragment="save-checkpoint"), words="backup")
    if offered["is_queen"] and hive.paused:
        yield Command("play", "Resume the hive", route(hive, "resume-hive"), posts=True, words="unpause")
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
    yield Command("hex", "All hives", reverse("hives"), "Page")
    if is_owner:
        yield Command("plus", "Create a hive", reverse("hives", fragment="create-hive"))
        yield Command("plus", "Import a hive", route(hive, "archives", fragment="import"), words="restore")
    if viewer.has(Rank.ADMIN):
        yield Command("page", "Export the hive", route(hive, "archives"), words="download")
    if allowed(lifecycle.require_may_archive, viewer):
        verb = "Unarchive" if hive.archived else "Archive"
        yield Command(
            "pause", f"{verb} the hive", route(hive, f"{verb.lower()}-hive"), posts=True, warning=f"{verb} {hive.name}?"
        )
    if allowed(lifecycle.require_may_delete, viewer):
        yield Command("x", "Delete the hive", route(hive, "settings", fragment="housekeeping"), words="remove")
    yield Command(
        "person", "Your password and tokens", reverse("account"), "Account", words=f"account change revoke {ADDS}"
    )
    yield Command("out", "Sign out", reverse("logout"), "Account", posts=True, words="log logout signout")


def _matches(command: Command, words: list[str]) -> bool:
    """Each word must start one of the command's. The settings are many, so they wait until something is typed."""
    known = f" {command.words} {ADDS if command.icon == 'plus' else ''}".casefold()
    rest = _not_in_title(command, words)
    return all(len(word) > 2 and f" {word}" in known for word in rest) if words else command.hint != "Setting"


def _not_in_title(command: Command, words: list[str]) -> list[str]:
    return [word for word in words if f" {word}" not in f" {command.title}".casefold()]


def _found(viewer: Agent, text: str) -> Iterator[Command]:
    hive = viewer.hive
    for entry in queries.visible(viewer).filter(Entry.called(text)):
        yield Command("mem", secrets.masked(hive, entry.excerpt), route(hive, "memory", entry=entry.label), entry.label)
    runs = Run.objects.filter(navigation.matches(Run, "objective", {"q": text}), hive=hive).order_by("-number")
    for run in runs.only("number", "objective")[:FOUND_EACH]:
        yield Command("runs", run.excerpt, route(hive, "run", run.id), run.label)
    if (count := runs.count()) > FOUND_EACH:
        yield Command("find", f"All {count} runs that match", route(hive, "runs", q=text))
    items = Item.objects.filter(navigation.matches(Item, "title", {"q": text}), hive=hive).order_by("-number")
    for item in items.only("number", "title")[:FOUND_EACH]:
        yield Command("list", item.title, route(hive, "item", item.id), item.label)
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
    words = [word for word in text.casefold().split() if word not in ("a", "an", "the", "this", "my")]
    commands = [command for command in _commands(viewer) if _matches(command, words)]
    commands.sort(key=lambda command: len(_not_in_title(command, words)))
    found = list(_found(viewer, text)) if text else []
    return render(request, "panel/parts/commands.html", {"commands": commands + found, "text": text})
