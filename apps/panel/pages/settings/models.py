"""The server's models, on the Settings page."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh

from apps.hives import endpoints
from apps.hives.endpoints import EndpointChanges, EndpointIn
from apps.hives.models import Agent
from apps.hives.vocabulary import OutputMode
from apps.llm.models import VENDORS, Endpoint
from apps.panel import forms
from apps.panel.routes import action, filled, view

CHOICES = {"vendors": VENDORS.items(), "outputs": list(OutputMode)}


def section_context() -> dict[str, Any]:
    """What parts/models.html needs."""
    return {"models": Endpoint.objects.order_by("name"), **CHOICES}


def _values(endpoint: Endpoint) -> dict[str, str]:
    """As the form shows them."""
    values = {name: getattr(endpoint, name) for name in EndpointChanges.model_fields}
    return {
        name: "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
        for name, value in values.items()
    }


def _read(fields: dict[str, str]) -> dict[str, str | None]:
    return {name: (forms.address(value) if name == "base_url" else value) or None for name, value in fields.items()}


@action("settings/models/", "add-model")
def add_model(request: HttpRequest, actor: Agent) -> HttpResponse:
    endpoints.add(actor.person or actor, forms.read(EndpointIn, _read(filled(request.POST))))
    return HttpResponseClientRefresh()


@view("settings/models/<name:name>/", "model-editor")
def model_editor(request: HttpRequest, viewer: Agent, name: str) -> HttpResponse:
    endpoint = endpoints.one(viewer.person or viewer, name)
    closed = "closed" in request.GET
    context = {"hive": viewer.hive, "model": endpoint, "values": _values(endpoint), "closed": closed, **CHOICES}
    return render(request, "panel/parts/model_row.html" if closed else "panel/parts/model_editor.html", context)


@action("settings/models/<name:name>/edit/", "edit-model")
def edit_model(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    stored = _values(endpoints.one(actor.person or actor, name))
    changed = forms.changed(request.POST, stored)
    if "provider" in changed and "output" in request.POST:  # A new provider would reset the mode that the form shows.
        changed.setdefault("output", stored["output"])
    changes = forms.read(EndpointChanges, _read(changed))
    endpoints.edit(actor.person or actor, name, changes)
    return HttpResponseClientRefresh()


@action("settings/models/<name:name>/test/", "test-model")
def try_model(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    """The editor's Test sends its fields, saved or not."""
    stored = _values(endpoints.one(actor.person or actor, name))
    shown = {field: request.POST.get(field, value).strip() for field, value in stored.items()}
    trial = endpoints.try_out(actor.person or actor, name, forms.read(EndpointChanges, _read(shown)))
    return render(request, "panel/parts/trial.html", {"trial": trial, "unsaved": shown != stored})


@action("settings/models/<name:name>/remove/", "remove-model")
def remove_model(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    endpoints.remove(actor.person or actor, name)
    return HttpResponseClientRefresh()
