"""The Backlog page, with a column for each status and the schedules, and the page of one item."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from pydantic import ValidationError

from apps.backlog import auto_merge, dispatch, imports, item_list, items, progress, schedules
from apps.backlog.events import AutoMergeEvent, ItemEvent, ScheduleEvent
from apps.backlog.models import IN_ORDER, Item, Schedule
from apps.backlog.schemas import (
    AutoMergeIn,
    ImportIn,
    ItemChanges,
    ItemIn,
    ItemOut,
    ItemQuery,
    Move,
    ScheduleChanges,
    ScheduleIn,
    Timing,
)
from apps.core.errors import BadInput, Refusal
from apps.hives import undo
from apps.hives.changes import changing
from apps.hives.events import AgentEvent, HiveEvent
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.inbox.kinds import item_need
from apps.panel import forms
from apps.panel.navigation import Command, route
from apps.panel.pages.shell import SHELL
from apps.panel.regions import Page, Parameters, region
from apps.panel.routes import Done, action, filled, forward, undo_address, view
from apps.runs.events import BaseEvent, RunEvent
from apps.runs.repositories import offers

CARDS = 15
TOPICS = (ItemEvent, RunEvent, HiveEvent, AgentEvent, AutoMergeEvent, BaseEvent)
COLUMNS = ("proposed", "waiting", "ready", "running", "review", "blocked", "done")
ONLY_WHEN_FILLED = ("proposed", "blocked")


# The fields of a schedule's form that belong to the item which it adds.
OF_THE_ITEM = ("objective", "done_when", "repository")


@dataclass(frozen=True)
class Column:
    status: str
    count: int
    cards: list[ItemOut]

    @property
    def more(self) -> int:
        return self.count - len(self.cards)


@region(*TOPICS, reads=("status", "cursor"))
def board(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    """The head of each column or, with a `status`, a page of that one."""
    hive, counts = viewer.hive, items.counts(viewer.hive)
    if "status" in parameters:
        page = item_list.listing(viewer, query := ItemQuery.model_validate(parameters))
        return {"count": counts[query.status or ""], "listed": query.status, "cards": page.items, "next": page.next}
    shown = [status for status in COLUMNS if counts[status] or status not in ONLY_WHEN_FILLED]
    rows = [row for status in shown if counts[status] for row in _head(items.with_status(hive, status), status)]
    cards = item_list.items(hive, rows)
    columns = [Column(status, counts[status], [card for card in cards if card.status == status]) for status in shown]
    return {"counts": counts, "columns": columns}


def _head(items: QuerySet[Item], status: str) -> QuerySet[Item]:
    return item_list.for_showing(items).order_by(*(["-changed_at"] if status == "done" else IN_ORDER))[:CARDS]


@region(ScheduleEvent, HiveEvent)
def schedule_list(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    rows = Schedule.objects.filter(hive=viewer.hive).order_by("number")
    return {"schedules": [schedules.present(viewer.hive, row) for row in rows]}


@region(AutoMergeEvent, AgentEvent)
def merging_alone(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"allowed": auto_merge.allowed_in(viewer.hive), "repositories": offers.served(viewer.hive)}


@region(*TOPICS, reads=("item",))
def backlog_item(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    row = items.find(viewer, parameters.get("item", ""))
    related = item_list.for_showing(Item.objects.order_by("number"))
    return {
        "item": item_list.item(viewer.hive, row),
        "need": item_need(viewer, row) if items.needing_human(viewer.hive).filter(id=row.id).exists() else None,
        "earlier": related.filter(dependents__item=row),
        "later": related.filter(dependencies__earlier=row)[:100],
        "priorities": range(5),
        "started": row.status in items.STARTED,
    }


BOARD = Page("backlog", "backlog", (*SHELL, board, schedule_list, merging_alone))
DETAIL = Page("item", "backlog", (*SHELL, backlog_item))


@view("backlog/", "backlog")
def index(request: HttpRequest, viewer: Agent) -> HttpResponse:
    return BOARD.respond(request, viewer, filled(request.GET), priorities=range(5))


@view("backlog/<slug:reference>/", "item")
def detail(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    return DETAIL.respond(request, viewer, {"item": str(items.find(viewer, reference).id)})


def palette_commands(viewer: Agent) -> Iterator[Command]:
    if viewer.has(Rank.WORKER):
        yield Command(
            "plus", "Add to the backlog", route(viewer.hive, "backlog", fragment="add-item"), words="item task"
        )
    if viewer.is_queen:
        yield Command("plus", "Add a schedule", route(viewer.hive, "backlog", fragment="schedules"), words="cron")


@action("items/add/", "add-item")
def add(request: HttpRequest, actor: Agent) -> Done:
    item = items.add(actor, forms.read(ItemIn, _read(filled(request.POST))))
    return Done(f"Added {item.label}.", undo=route(actor.hive, "take-back-item", item.id))


@action("backlog/<slug:reference>/take-back/", "take-back-item")
def take_back(request: HttpRequest, actor: Agent, reference: str) -> Done:
    gone = items.take_back(actor, reference)
    return Done("Undone." if gone else "The item is dropped. It stays on record, because it was already in use.")


@action("backlog/<slug:reference>/edit/", "edit-item", even_if_changed=True)
def edit(request: HttpRequest, actor: Agent, reference: str) -> Done:
    actor.require(Rank.QUEEN, "change a backlog item")
    with changing(actor):  # The lock lasts until the edit is saved.
        item = item_list.item(actor.hive, items.find(actor, reference))
    shown = {
        "title": item.title,
        "objective": item.objective,
        "done_when": "\n".join(item.done_when),
        "priority": str(item.priority),
        "repository": item.repository or "",
        "after": ", ".join(item.after),
        "run_options": item.options_as_text,
    }
    items.edit(actor, reference, forms.read(ItemChanges, _read(forms.changed(request.POST, shown))))
    return Done(f"Saved {item.label}.")


@action("backlog/<slug:reference>/drop/", "drop-item")
def drop(request: HttpRequest, actor: Agent, reference: str) -> Done:
    """A run that this stops cannot be started again, so only an item without one offers Undo."""
    with undo.recording(actor) as record:
        item = items.drop(actor, reference)
        record.subject = item.id
    return Done(f"Dropped {item.label}.", undo=None if item.run_id else undo_address(actor, record))


@action("items/from/", "import-items")
def import_items(request: HttpRequest, actor: Agent) -> Done | HttpResponse:
    """With `dry_run` it lists what a checklist would add, while that is being pasted or typed."""
    given = filled(request.POST)
    if given.get("dry_run"):
        try:
            context: dict[str, Any] = {"result": imports.bring_in(actor, forms.read(ImportIn, given))}
        except (Refusal, ValidationError):  # The text may be half typed. Importing it says what is wrong.
            context = {}
        return render(request, "panel/parts/import_preview.html", context)
    result = imports.bring_in(actor, forms.read(ImportIn, given))
    known = [f"Already there: {len(result.existing)}."] if result.existing else []
    return Done(" ".join([f"Added to the backlog: {len(result.added)}.", *known, *result.notes]))


def _read(given: dict[str, Any]) -> dict[str, Any]:
    """The fields of an item's form that are not plain text."""
    if "after" in given:
        given["after"] = forms.several("after", given["after"] or "")
    if "repository" in given:
        given["repository"] = given["repository"] or None
    if "run_options" in given:
        try:
            given["run_options"] = json.loads(given["run_options"] or "{}")
        except (ValueError, RecursionError):
            raise BadInput("invalid_input", 'run_options: write them as JSON, such as {"model": "sonnet"}.') from None
    return given


@view("schedules/preview/", "preview-schedule")
def preview_schedule(request: HttpRequest, viewer: Agent) -> HttpResponse:
    """What the cron line means, while it is being typed."""
    given = {name: value for name, value in filled(request.GET).items() if name in Timing.model_fields}
    return render(request, "panel/parts/cron_words.html", {"words": schedules.explain(viewer.hive, given)})


@action("schedules/add/", "add-schedule")
def add_schedule(request: HttpRequest, actor: Agent) -> None:
    given = filled(request.POST)
    item = {name: given.pop(name) for name in OF_THE_ITEM if name in given}
    schedules.add(actor, forms.read(ScheduleIn, given | {"item": item}))


@action("schedules/<slug:reference>/edit/", "edit-schedule", even_if_changed=True)
def edit_schedule(request: HttpRequest, actor: Agent, reference: str) -> None:
    actor.require(Rank.QUEEN, "change a schedule")
    with changing(actor):  # The lock lasts until the edit is saved.
        schedule = schedules.find(actor, reference)
    now = schedules.present(actor.hive, schedule)
    shown = {
        "cron": now.cron,
        "time_zone": now.time_zone,
        "objective": now.item.objective,
        "done_when": "\n".join(now.item.done_when),
        "repository": now.item.repository or "",
    }
    given: dict[str, Any] = {name: value or None for name, value in forms.changed(request.POST, shown).items()}
    if item := {name: given.pop(name) for name in OF_THE_ITEM if name in given}:
        given["item"] = schedule.item | item
    schedules.edit(actor, reference, forms.read(ScheduleChanges, given))


@action("schedules/<slug:reference>/pause/", "pause-schedule", even_if_changed=True, paused=True)
@action("schedules/<slug:reference>/resume/", "resume-schedule", even_if_changed=True, paused=False)
def pause_schedule(request: HttpRequest, actor: Agent, reference: str, paused: bool) -> None:
    schedules.edit(actor, reference, ScheduleChanges.model_validate({"paused": paused}))


forward("schedules/<slug:reference>/remove/", "remove-schedule", schedules.remove, even_if_changed=True)
forward("backlog/<slug:reference>/move/", "move-item", items.move, Move, even_if_changed=True)
forward("backlog/<slug:reference>/accept/", "accept-item", items.accept)
forward("backlog/<slug:reference>/start/", "start-item", dispatch.start)
forward("backlog/<slug:reference>/retry/", "retry-item", items.retry)
forward("backlog/<slug:reference>/reopen/", "reopen-item", progress.reopen)
forward("backlog/<slug:reference>/done/", "finish-item", items.finish)
forward("auto-merge/allow/", "allow-auto-merge", auto_merge.allow, AutoMergeIn)
forward("auto-merge/end/", "end-auto-merge", auto_merge.end, AutoMergeIn, "repository")
