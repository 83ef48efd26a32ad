"""Hives, their agents and events, and the models that serve them."""

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import Field

from apps.api.calls import AgentRequest, CallerRequest
from apps.api.parameters import Waiting, paged
from apps.archives import lifecycle
from apps.core import paging
from apps.core.fields import Input, Line, Prose
from apps.core.paging import Page, PageQuery
from apps.hives import endpoints, feed, hives
from apps.hives.agents import access, roster
from apps.hives.endpoints import EndpointChanges, EndpointIn, EndpointOut, Trial
from apps.hives.models import Agent, Hive
from apps.hives.schemas import (
    AgentChanges,
    AgentIn,
    AgentOut,
    AgentWithToken,
    EventOut,
    Feed,
    HiveChanges,
    HiveIn,
    HiveOut,
    HiveQuery,
)
from apps.llm.models import Endpoint
from apps.memory.briefings import spec
from apps.memory.entries import quota, read
from apps.memory.schemas import HiveDetail, Spec
from apps.runs import timeline

router = Router(tags=["Hives"])

server_router = Router()


class FeedQuery(Waiting):
    after: Prose | None = Field(None, description="A cursor, or an event's seq. Without it, from the start.")
    limit: int = Field(50, ge=1, le=500)


class Deletion(Input):
    confirm: Line | None = Field(None, description="The hive's slug. Without it nothing is deleted.")


@router.get("", operation_id="get_hive", response=HiveDetail)
def get_hive(request: AgentRequest) -> HiveDetail:
    """The hive, with its policy, memory counts and today's spending."""
    return read.hive_detail(request.auth)


@router.patch("", operation_id="update_hive", response=HiveDetail)
def update_hive(request: AgentRequest, body: HiveChanges) -> HiveDetail:
    """Fields that are left out stay, and so do the other keys of the policy's tables."""
    hives.update_hive(request.auth, body)
    return read.hive_detail(request.auth)


@router.delete("", operation_id="delete_hive", response=HiveOut)
def delete_hive(request: AgentRequest, query: Query[Deletion]) -> Hive:
    """Removes the hive for good. `confirm` must be its slug."""
    lifecycle.delete(request.auth, query.confirm)
    return request.auth.hive


@router.post("/archive", operation_id="archive_hive", response=HiveDetail)
def archive_hive(request: AgentRequest) -> HiveDetail:
    """Pauses the hive and makes it read-only."""
    lifecycle.archive(request.auth)
    return read.hive_detail(request.auth)


@router.post("/unarchive", operation_id="unarchive_hive", response=HiveDetail)
def unarchive_hive(request: AgentRequest) -> HiveDetail:
    """Brings it back. It resumes, unless it was paused before."""
    lifecycle.unarchive(request.auth)
    return read.hive_detail(request.auth)


@router.get("/spec", operation_id="get_spec", response=Spec)
def get_spec(request: AgentRequest) -> Spec:
    """Describes the hive in Markdown, with warnings."""
    return spec.describe(request.auth)


@router.get("/events", operation_id="read_events", response=Feed)
async def read_events(request: AgentRequest, query: Query[FeedQuery]) -> HttpResponse:
    """Follows the log, oldest first. Pass the reply's `cursor` back as `after`."""
    page = await feed.follow(request.auth, query.after, query.limit, query.wait)
    return HttpResponse(page.as_json(), content_type="application/json; charset=utf-8")


@router.get("/timeline", operation_id="read_timeline", response=Page[EventOut])
def read_timeline(request: AgentRequest, query: Query[timeline.TimelineQuery]) -> dict[str, object]:
    """Lists events, newest first. `run` includes the run's votes, and `about` is a label or an agent's name."""
    events, cursor = timeline.page(request.auth, query)
    return {"items": events, "next": cursor}


@router.post("/agents", operation_id="add_agent", response={201: AgentWithToken})
def add_agent(request: AgentRequest, body: AgentIn) -> AgentWithToken:
    """The reply holds its token, which is shown only this once."""
    agent, token = roster.add(request.auth, body)
    return AgentWithToken(**dict(roster.presence(agent.hive, [agent], new=True)[0]), token=token)


@router.get("/agents", operation_id="list_agents", response=Page[AgentOut])
def list_agents(request: AgentRequest, query: Query[PageQuery]) -> Page[AgentOut]:
    """Every member, with its state."""
    hive = request.auth.hive
    agents, cursor = paging.cut(hive.agents.present().select_related("endpoint"), query, "id")
    return Page[AgentOut](items=roster.presence(hive, agents), next=cursor)


@router.get("/agents/{name}", operation_id="get_agent", response=AgentOut)
def get_agent(request: AgentRequest, name: Line) -> AgentOut:
    """One member."""
    return _described(roster.named(request.auth, name))


@router.patch("/agents/{name}", operation_id="update_agent", response=AgentOut)
def update_agent(request: AgentRequest, name: Line, body: AgentChanges) -> AgentOut:
    """Changes the given fields. It also sets a person's rank."""
    return _described(roster.update(request.auth, name, body))


@router.delete("/agents/{name}", operation_id="remove_agent", response=AgentOut)
def remove_agent(request: AgentRequest, name: Line) -> AgentOut:
    """Ends its token at once, and keeps its history."""
    return _described(roster.remove(request.auth, name))


@router.post("/agents/{name}/token", operation_id="replace_token", response=AgentWithToken)
def replace_token(request: AgentRequest, name: Line) -> AgentWithToken:
    """Gives it a new token, and ends the old one."""
    agent, token = roster.rotate_token(request.auth, name)
    return AgentWithToken(**dict(_described(agent)), token=token)


@router.delete("/agents/{name}/token", operation_id="revoke_token", response=AgentOut)
def revoke_token(request: AgentRequest, name: Line) -> AgentOut:
    """Takes away its token and any model that serves it, and leaves its seats in votes."""
    return _described(roster.revoke_token(request.auth, name))


@router.get("/quotas", operation_id="list_quotas", response=Page[quota.QuotaUse])
def list_quotas(request: AgentRequest) -> dict[str, object]:
    """Each agent's quota, and what it wrote in the past hour and in its latest session."""
    return {"items": list(quota.of_hive(request.auth.hive).values()), "next": None}


def _described(agent: Agent) -> AgentOut:
    return roster.presence(agent.hive, [agent])[0]


@server_router.post("/hives", operation_id="create_hive", response={201: HiveDetail}, tags=["Hives"])
def create_hive(request: CallerRequest, body: HiveIn) -> HiveDetail:
    """Creates a hive."""
    return read.hive_detail(hives.create_hive(request.auth, body))


@server_router.get("/hives", operation_id="list_hives", response=Page[HiveOut], tags=["Hives"])
def list_hives(request: CallerRequest, query: Query[HiveQuery]) -> dict[str, object]:
    """The caller's hives. With `archived`, those that were put away."""
    return paged(access.hives_of(request.auth, archived=query.archived), query, "id")


@server_router.post("/models", operation_id="add_model", response={201: EndpointOut}, tags=["Models"])
def add_model(request: CallerRequest, body: EndpointIn) -> Endpoint:
    """Adds a model, which can then serve every hive."""
    return endpoints.add(request.auth, body)


@server_router.get("/models", operation_id="list_models", response=Page[EndpointOut], tags=["Models"])
def list_models(request: CallerRequest, query: Query[PageQuery]) -> dict[str, object]:
    """The models that the owner has added."""
    return paged(endpoints.listing(request.auth), query, "id")


@server_router.get("/models/{name}", operation_id="get_model", response=EndpointOut, tags=["Models"])
def get_model(request: CallerRequest, name: Line) -> Endpoint:
    """One model and its settings."""
    return endpoints.one(request.auth, name)


@server_router.patch("/models/{name}", operation_id="edit_model", response=EndpointOut, tags=["Models"])
def edit_model(request: CallerRequest, name: Line, body: EndpointChanges) -> Endpoint:
    """Null puts a field back to its default. Runs under way use the change from their next call."""
    return endpoints.edit(request.auth, name, body)


@server_router.delete("/models/{name}", operation_id="remove_model", response=EndpointOut, tags=["Models"])
def remove_model(request: CallerRequest, name: Line) -> Endpoint:
    """Refused while a policy, a run or an agent uses it. The refusal names them."""
    return endpoints.remove(request.auth, name)


@server_router.post("/models/{name}/test", operation_id="try_model", response=Trial, tags=["Models"])
def try_model(request: CallerRequest, name: Line) -> Trial:
    """Makes one small call with a review step's schema, on no hive's budget."""
    return endpoints.try_out(request.auth, name)
