"""The Agents page."""

import shlex
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from apps.hives.agents import presence, revoking, roster
from apps.hives.agents.roles import ROLES
from apps.hives.models import Agent, Token
from apps.hives.schemas import AgentChanges, AgentIn
from apps.hives.vocabulary import Kind, Rank
from apps.llm.models import Endpoint
from apps.memory.entries import quota_usage
from apps.panel import typed
from apps.panel.display import topology
from apps.panel.doors import action, filled, signed_in
from apps.panel.pages.shell import INBOX_TOPICS, RUN_TOPICS, SHELL
from apps.panel.regions import Page, Parameters, common_context, region
from apps.runs.team import autoscaling, scores

TOPICS = ("agent.", *INBOX_TOPICS, *RUN_TOPICS)
OWN_FIELDS = ("rank", "role", "group", "model", "persona")


@region(*TOPICS)
def members(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    hive = viewer.hive
    found = list(hive.agents.present().filter(person=None).select_related("endpoint"))
    quotas, by_agent = quota_usage.of_hive(hive), scores.of_hive(hive)
    with_token = set(Token.objects.filter(agent__hive=hive).values_list("agent", flat=True))
    return {
        "members": [
            (shown, quotas.get(agent.id), by_agent.get(agent.id), agent.id in with_token)
            for agent, shown in zip(found, presence.describe(hive, found), strict=True)
        ]
    }


@region(*TOPICS)
def picture(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    hive = viewer.hive
    workers = presence.describe(hive, hive.agents.workers().select_related("endpoint"))
    return {"picture": topology.draw(hive.topology_in_force, workers)}


PAGE = Page("agents", "agents", (*SHELL, members, picture))


def _choices() -> dict[str, Any]:
    return {"ranks": list(Rank), "roles": ROLES.values(), "models": Endpoint.objects.order_by("name")}


@signed_in
def agents(request: HttpRequest, viewer: Agent) -> HttpResponse:
    return PAGE.respond(request, viewer, {}, **_choices())


@signed_in
def editor(request: HttpRequest, viewer: Agent, name: str) -> HttpResponse:
    viewer.require(Rank.ADMIN, "change an agent")
    context = common_context(viewer) | _choices() | {"agent": roster.named(viewer, name), "kinds": list(Kind)}
    return render(request, "panel/parts/agent_editor.html", context)


def _quota(fields: dict[str, Any]) -> dict[str, Any]:
    return {"max_entries_per_session": typed.number(fields.pop("quota"))} if "quota" in fields else {}


@action
def add(request: HttpRequest, actor: Agent) -> HttpResponse:
    fields = filled(request.POST)
    policy = _quota(fields)
    return _show_token(request, *roster.add(actor, AgentIn.model_validate(fields | {"write_policy": policy})))


@action
def change(request: HttpRequest, actor: Agent, name: str) -> None:
    fields, before = filled(request.POST, "kinds"), roster.named(actor, name).write_policy
    every = fields.get("reads_every_seconds")
    policy = _quota(fields) | {
        "entry_format": fields.get("entry_format"),
        "reads_every_seconds": every and typed.seconds(every, "Reads memory every"),
    }
    # Left alone, the kinds go on following the rank, and a list of occasions stays a list.
    if set(kinds := fields.get("kinds", [])) != set(before.kinds):
        policy["kinds"] = kinds
    if fields.get("writes_on") != before.occasions:
        policy["writes_on"] = fields.get("writes_on")
    changes = {field: fields.get(field) for field in OWN_FIELDS} | {"write_policy": policy}
    roster.update(actor, name, AgentChanges.model_validate(changes))


@action
def set_rank(request: HttpRequest, actor: Agent, name: str) -> None:
    roster.update(actor, name, AgentChanges.model_validate({"rank": request.POST.get("rank", "")}))


@action
def replace_token(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    return _show_token(request, *roster.rotate_token(actor, name))


@action
def revoke_token(request: HttpRequest, actor: Agent, name: str) -> None:
    revoking.revoke_token(actor, name)


@action
def remove(request: HttpRequest, actor: Agent, name: str) -> None:
    roster.remove(actor, name)


@action
def restart_control(request: HttpRequest, actor: Agent) -> None:
    autoscaling.restart(actor)


def _show_token(request: HttpRequest, agent: Agent, token: str) -> HttpResponse:
    origin = request.build_absolute_uri("/").rstrip("/")
    command = f"HIVECENTER_URL={shlex.quote(origin)} HIVECENTER_TOKEN={token} hivecenter connect claude"
    context = {"agent": agent, "token": token, "origin": origin, "command": command}
    return render(request, "panel/parts/token.html", context)


urlpatterns = [
    path("agents/", agents, name="agents"),
    path("agents/add/", add, name="add-agent"),
    path("agents/<name:name>/editor/", editor, name="agent-editor"),
    path("agents/<name:name>/change/", change, name="change-agent"),
    path("agents/<name:name>/rank/", set_rank, name="set-rank"),
    path("agents/<name:name>/token/", replace_token, name="replace-token"),
    path("agents/<name:name>/revoke/", revoke_token, name="revoke-agent-token"),
    path("agents/<name:name>/remove/", remove, name="remove-agent"),
    path("control/restart/", restart_control, name="restart-control"),
]
