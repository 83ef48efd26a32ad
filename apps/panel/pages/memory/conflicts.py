"""The "Conflicts and secrets" page: conflicts between entries, found secrets, and erasing with its preview."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.core import paging, transactions
from apps.core.errors import Conflict, NotFound
from apps.decisions import evidence
from apps.decisions.events import ProposalEvent
from apps.erasing import erasures
from apps.erasing.erasures import Erased, ErasureOptions, TextErasure
from apps.hives import secrets, undo
from apps.hives.events import ModelEvent
from apps.hives.models import Agent
from apps.memory.entries import queries, read, rules
from apps.memory.found_secrets import awaiting, dismiss
from apps.memory.links import conflicts
from apps.memory.schemas import Keep
from apps.panel.pages.shell import MEMORY_TOPICS, SHELL
from apps.panel.regions import Page, Parameters, region
from apps.panel.routes import Done, action, allowed, filled, undo_address, view

PER_PAGE = 20


@region(*MEMORY_TOPICS, ProposalEvent, ModelEvent, reads=("cursor",), personal=True)
def unsettled_conflicts(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    query = paging.PageQuery(limit=PER_PAGE, cursor=parameters.get("cursor"))
    links, cursor = paging.cut(conflicts.unsettled(viewer), query, "-id")
    may_settle = allowed(conflicts.require_may_settle, viewer)
    cards = [
        {"conflict": each, "sides": (each.older, each.newer), "may_settle": may_settle}
        for each in conflicts.present(viewer, links)
    ]
    model = viewer.hive.policy.model
    return {"cards": cards, "next": cursor, "model": model, "progress": model and conflicts.progress(viewer)}


@region(*MEMORY_TOPICS, reads=("secrets",), personal=True)
def found_secrets(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    query = paging.PageQuery(limit=PER_PAGE, cursor=parameters.get("secrets"))
    entries, cursor = paging.cut(awaiting(viewer), query, "-number")
    return {"cards": [{"entry": entry} for entry in read.present_all(viewer, entries)], "next": cursor}


PAGE = Page("conflicts", "memory", (*SHELL, unsettled_conflicts, found_secrets))


@view("conflicts/", "conflicts")
def index(request: HttpRequest, viewer: Agent) -> HttpResponse:
    may_erase = allowed(rules.erase, viewer)
    return PAGE.respond(request, viewer, filled(request.GET), may_erase=may_erase)


@action("conflicts/<slug:reference>/keep/<slug:entry_id>/", "keep-one")
def keep_one(request: HttpRequest, actor: Agent, reference: str, entry_id: str) -> Done:
    """It names the entry, because a repeat can make the older of the two the newer."""
    conflicts.require_may_settle(actor)
    with undo.recording(actor) as record:
        older, newer = conflicts.find(actor, reference).by_age
        if entry_id not in (str(older.id), str(newer.id)):
            raise NotFound("entry_not_found", "That entry is no part of this conflict.")
        keep, kept, lost = (Keep.OLDER, older, newer) if entry_id == str(older.id) else (Keep.NEWER, newer, older)
        conflicts.settle(actor, reference, keep)
        record.subject = lost.id
    return Done(f"Kept {kept.label}, and retracted {lost.label}.", undo=undo_address(actor, record))


@action("conflicts/<slug:reference>/keep-both/", "keep-both")
def keep_both(request: HttpRequest, actor: Agent, reference: str) -> Done:
    older, newer = conflicts.settle(actor, reference, Keep.BOTH).by_age
    return Done(f"Kept both {older.label} and {newer.label}.")


@action("conflicts/<slug:reference>/vote/", "put-conflict-to-vote")
def put_to_vote(request: HttpRequest, actor: Agent, reference: str) -> Done:
    return Done(f"{evidence.put_conflict_to_vote(actor, reference).label} will decide it.")


@action("memory/<slug:reference>/dismiss-secret/", "dismiss-secret")
def dismiss_secret(request: HttpRequest, actor: Agent, reference: str) -> Done:
    return Done(f"{dismiss(actor, reference).label} is no longer withheld.")


# Erasing in the panel. A button first opens the list of places, and only that list's own button erases.


def _previewed(request: HttpRequest, title: str, erase: Callable[[ErasureOptions], Erased]) -> HttpResponse | Done:
    """Erase if the form confirms the places as they are now, and otherwise show them."""
    form, changed = filled(request.POST), None
    options = ErasureOptions(everywhere="everywhere" in form, preview=form.get("preview"))
    if options.preview:
        try:
            return _reported(erase(options))
        except Conflict as conflict:
            if conflict.code != "places_changed":
                raise
            changed = conflict.message
            transactions.commit()  # Nothing was changed, and the next scan must not hold the hive's lock.
    plan = erase(ErasureOptions(dry_run=True, everywhere=options.everywhere))
    context = {"title": title, "plan": plan, "count": sum(plan.places.values()), "form": form, "changed": changed}
    return render(request, "panel/parts/erasure.html", context | {"path": request.path})


def _reported(report: Erased) -> Done:
    count = sum(report.places.values())
    done = f"Erased from {count} place{'s' * (count != 1)}. Copies may remain in checkpoints, exports and backups."
    return Done(" ".join([*([done] if count else []), *report.warnings]))


@action("memory/<slug:reference>/erase/", "erase-entry", even_if_changed=True)
def erase_entry(request: HttpRequest, actor: Agent, reference: str) -> HttpResponse | Done:
    rules.erase(actor)
    title = f"Erase {queries.find(actor, reference).label}"
    return _previewed(request, title, partial(erasures.erase_entry, actor, reference))


@action("memory/<slug:reference>/erase-secret/", "erase-secret", even_if_changed=True)
def erase_secret(request: HttpRequest, actor: Agent, reference: str) -> HttpResponse | Done:
    rules.erase(actor)
    title = f"Erase the secret in {queries.find(actor, reference).label}"
    return _previewed(request, title, partial(erasures.erase_secrets, actor, reference))


@action("memory/erase/", "erase-text")
def erase_text(request: HttpRequest, actor: Agent) -> HttpResponse | Done:
    text = TextErasure(text=filled(request.POST).get("text", "")).text
    return _previewed(request, "Erase the text", partial(erasures.erase_text, actor, text))


@action("secrets/<slug:reference>/erase/", "erase-found", even_if_changed=True)
def erase_found(request: HttpRequest, actor: Agent, reference: str) -> HttpResponse | Done:
    title = f"Erase the secret {secrets.find(actor, reference).label}"
    return _previewed(request, title, partial(erasures.erase_found, actor, reference))


@action("secrets/<slug:reference>/dismiss/", "dismiss-found")
def dismiss_found(request: HttpRequest, actor: Agent, reference: str) -> Done:
    return Done(f"The value of {secrets.dismiss(actor, reference).label} is no longer masked, and blocks no change.")
