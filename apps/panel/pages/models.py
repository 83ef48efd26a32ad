"""The server's models, on the Settings page."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from apps.hives.model_calls import endpoints
from apps.hives.model_calls.schemas import EndpointIn, Provider
from apps.hives.models import Agent
from apps.hives.vocabulary import OutputMode
from apps.llm.models import Endpoint
from apps.panel.doors import action, filled
from apps.panel.navigation import route


def section_context() -> dict[str, Any]:
    """What parts/models.html needs."""
    return {"models": Endpoint.objects.order_by("name"), "providers": list(Provider), "outputs": list(OutputMode)}


@action
def add_model(request: HttpRequest, actor: Agent) -> str:
    endpoints.add(actor.person or actor, EndpointIn(**filled(request.POST)))
    return route(actor.hive, "settings")


@action
def try_model(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    return render(request, "panel/parts/trial.html", {"trial": endpoints.try_out(actor.person or actor, name)})


@action
def remove_model(request: HttpRequest, actor: Agent, name: str) -> str:
    endpoints.remove(actor.person or actor, name)
    return route(actor.hive, "settings")


urlpatterns = [
    path("settings/models/", add_model, name="add-model"),
    path("settings/models/<name:name>/remove/", remove_model, name="remove-model"),
    path("settings/models/<name:name>/test/", try_model, name="test-model"),
]
