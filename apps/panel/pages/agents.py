from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.hives import presence, roster
from apps.hives.models import Agent
from apps.hives.roles import ROLES
from apps.hives.schemas import AgentIn
from apps.hives.vocabulary import Rank
from apps.panel.doors import action, filled, signed_in
from apps.panel.pages.shell import INBOX_TOPICS, SHELL
from apps.panel.regions import Page, Parameters, region


@region("agent.", *INBOX_TOPICS)
def members(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"agents": presence.describe(viewer.hive, viewer.hive.agents.present().select_related("endpoint"))}


PAGE = Page("agents", "agents", (*SHELL, members))


@signed_in
def agents(request: HttpRequest, viewer: Agent) -> HttpResponse:
    return PAGE.respond(request, viewer, {}, ranks=list(Rank), roles=ROLES.values())


@action
def add(request: HttpRequest, actor: Agent) -> HttpResponse:
    fields = filled(request.POST)
    quota = {"max_entries_per_session": fields.pop("quota")} if "quota" in fields else {}
    return _show_token(request, *roster.add(actor, AgentIn.model_validate(fields | {"write_policy": quota})))


@action
def replace_token(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    return _show_token(request, *roster.rotate_token(actor, name))


@action
def remove(request: HttpRequest, actor: Agent, name: str) -> None:
    roster.remove(actor, name)


def _show_token(request: HttpRequest, agent: Agent, token: str) -> HttpResponse:
    address = request.build_absolute_uri(f"/api/v1/hives/{agent.hive.slug}")
    return render(request, "panel/parts/token.html", {"agent": agent, "token": token, "address": address})
