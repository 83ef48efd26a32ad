"""The Settings page: the hive's policy. Models, people and webhooks have modules of their own."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path

from apps.hives import founding
from apps.hives.models import Agent
from apps.hives.schemas import HiveChanges
from apps.hives.vocabulary import Rank
from apps.panel import setting_forms
from apps.panel.doors import action, filled, signed_in
from apps.panel.pages import models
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
        ranks=list(Rank),
        **models.section_context(),
    )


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


urlpatterns = [
    path("settings/", settings, name="settings"),
    path("settings/save/", save, name="save-settings"),
    path("settings/triggers/", set_trigger, name="set-trigger"),
    path("settings/personas/", set_persona, name="set-persona"),
]
