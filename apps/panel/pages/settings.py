from django.http import HttpRequest, HttpResponse

from apps.hives import endpoints, founding
from apps.hives.models import Agent
from apps.hives.schemas import EndpointIn, HiveChanges
from apps.hives.vocabulary import Provider, Strategy, Topology
from apps.llm.models import Endpoint
from apps.panel.doors import action, filled, signed_in
from apps.panel.pages.shell import SHELL
from apps.panel.regions import Page

POLICY_FIELDS = {
    "confirmations_required": "Confirmations that a worker's fact needs",
    "max_pinned": "Most pins",
    "stale_after_seconds": "Stale after (seconds)",
    "consolidate_every_seconds": "Consolidate every (seconds)",
    "consolidate_above": "Consolidate at once above",
    "consolidate_min": "Fewest entries to consolidate",
    "daily_tokens": "Tokens a day",
    "daily_usd": "USD a day",
}

PAGE = Page("settings", "settings", SHELL)


@signed_in
def settings(request: HttpRequest, viewer: Agent) -> HttpResponse:
    policy = viewer.hive.policy
    return PAGE.respond(
        request,
        viewer,
        {},
        numbers=[(name, label, f"{getattr(policy, name):.13g}") for name, label in POLICY_FIELDS.items()],
        models=Endpoint.objects.order_by("name"),
        topologies=list(Topology),
        strategies=list(Strategy),
        providers=list(Provider),
    )


def _place(actor: Agent) -> str:
    return f"/h/{actor.hive.slug}/settings/"


@action
def save(request: HttpRequest, actor: Agent) -> HttpResponse:
    fields = filled(request.POST)
    policy = {name: fields.pop(name) for name in POLICY_FIELDS if name in fields} | {"model": fields.pop("model", None)}
    founding.update_hive(actor, HiveChanges.model_validate(fields | {"policy": policy}))
    return HttpResponse("Saved.")


@action
def add_model(request: HttpRequest, actor: Agent) -> str:
    endpoints.add(actor.person or actor, EndpointIn(**filled(request.POST)))
    return _place(actor)


@action
def remove_model(request: HttpRequest, actor: Agent, name: str) -> str:
    endpoints.remove(actor.person or actor, name)
    return _place(actor)
