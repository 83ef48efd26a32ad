"""The Settings page: the hive's policy and the server's models. People and webhooks have modules of their own."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.hives import founding
from apps.hives.model_calls import endpoints
from apps.hives.models import Agent
from apps.hives.schemas import EndpointIn, HiveChanges
from apps.hives.vocabulary import OutputMode, Provider, Rank
from apps.llm.models import Endpoint
from apps.panel import setting_forms
from apps.panel.doors import action, filled, signed_in
from apps.panel.pages.people import people
from apps.panel.pages.shell import SHELL
from apps.panel.pages.webhooks import webhooks
from apps.panel.regions import Page, Parameters, region
from apps.runs.team.personas import PERSONAS


@region("hive.")
def triggers(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"paths": viewer.hive.policy.trigger_paths}


@region("hive.")
def personas(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"personas": viewer.hive.policy.personas, "built_in": list(PERSONAS)}


PAGE = Page("settings", "settings", (*SHELL, triggers, personas, people, webhooks))


@signed_in
def settings(request: HttpRequest, viewer: Agent) -> HttpResponse:
    return PAGE.respond(
        request,
        viewer,
        {},
        forms=setting_forms.filled_in(viewer.hive),
        models=Endpoint.objects.order_by("name"),
        providers=list(Provider),
        outputs=list(OutputMode),
        ranks=list(Rank),
    )


def _place(actor: Agent) -> str:
    return f"/h/{actor.hive.slug}/settings/"


@action
def save(request: HttpRequest, actor: Agent) -> HttpResponse:
    founding.update_hive(actor, setting_forms.changes(request.POST))
    return HttpResponse("Saved.")


def _put(actor: Agent, mapping: str, key: str, value: object) -> None:
    """With no value, the key is removed."""
    founding.update_hive(actor, HiveChanges.model_validate({"policy": {mapping: {key: value}}}))


@action
def set_trigger(request: HttpRequest, actor: Agent) -> None:
    fields = filled(request.POST, "dimensions")
    _put(actor, "trigger_paths", fields.get("glob", ""), fields.get("dimensions"))


@action
def set_persona(request: HttpRequest, actor: Agent) -> None:
    fields = filled(request.POST)
    _put(actor, "personas", fields.get("persona", ""), fields.get("method"))


@action
def add_model(request: HttpRequest, actor: Agent) -> str:
    endpoints.add(actor.person or actor, EndpointIn(**filled(request.POST)))
    return _place(actor)


@action
def try_model(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    return render(request, "panel/parts/trial.html", {"trial": endpoints.try_out(actor.person or actor, name)})


@action
def remove_model(request: HttpRequest, actor: Agent, name: str) -> str:
    endpoints.remove(actor.person or actor, name)
    return _place(actor)
