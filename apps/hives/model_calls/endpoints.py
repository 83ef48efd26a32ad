"""The owner's list of model endpoints. No other model is ever called."""

import time

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from apps.hives.agents import access
from apps.hives.database.connections import release_connection
from apps.hives.errors import BadInput, Conflict, NotFound
from apps.hives.fields import Output
from apps.hives.models import Agent, Hive
from apps.hives.schemas import EndpointIn
from apps.hives.vocabulary import OutputMode, Provider
from apps.llm import calls
from apps.llm.models import Endpoint


class Ready(BaseModel):
    ready: bool


class Trial(Output):
    """One small call to a model."""

    ok: bool
    failure: str | None
    seconds: float
    tokens: int
    cost_usd: float | None = Field(description="Null when the price is unknown.")


def add(caller: access.Caller, spec: EndpointIn) -> Endpoint:
    access.require_owner(caller, "add a model")
    output = spec.output or (OutputMode.NATIVE if spec.provider == Provider.OPENAI else OutputMode.TOOL)
    endpoint, created = Endpoint.objects.get_or_create(name=spec.name, defaults=spec.model_dump() | {"output": output})
    if not created:
        raise Conflict(
            "name_taken", f"A model called {spec.name!r} exists already. Choose another name, or remove it first."
        )
    return endpoint


def listing(caller: access.Caller) -> QuerySet[Endpoint]:
    access.require_owner(caller, "list the models")
    return Endpoint.objects.order_by("name")


def remove(caller: access.Caller, name: str) -> Endpoint:
    access.require_owner(caller, "remove a model")
    endpoint = _existing(name)
    users = {hive.slug for hive in Hive.objects.filter(policy_departures__model=endpoint.name)}
    users.update(Agent.objects.present().filter(endpoint=endpoint).values_list("hive__slug", flat=True))
    if users:
        raise Conflict(
            "model_in_use",
            f"The policy or an agent of {', '.join(sorted(users))} uses {endpoint.name}. Change that first.",
        )
    endpoint.agents.update(endpoint=None)
    endpoint.delete()
    return endpoint


def try_out(caller: access.Caller, name: str) -> Trial:
    """Asks for structured output as a step would, so it proves the address, the key and the output mode."""
    access.require_owner(caller, "test a model")
    endpoint, failure = _existing(name), None
    release_connection()
    started = time.monotonic()
    try:
        usage = calls.call(endpoint, Ready, "This is a test of the connection.", "Answer with ready set to true.").usage
    except calls.ModelFailed as error:
        usage, failure = error.usage, str(error)
    seconds = round(time.monotonic() - started, 2)
    cost = None if usage.cost_usd is None else float(usage.cost_usd)
    return Trial(ok=failure is None, failure=failure, seconds=seconds, tokens=usage.tokens, cost_usd=cost)


def _existing(name: str) -> Endpoint:
    if endpoint := Endpoint.objects.filter(name=name.lower()).first():
        return endpoint
    raise NotFound("model_not_found", f"There is no model called {name!r}. GET /api/v1/models lists them.")


def named(name: str) -> Endpoint:
    if endpoint := Endpoint.objects.filter(name=name).first():
        return endpoint
    raise BadInput("unknown_model", f"model: none is called {name!r}. The owner adds one with POST /api/v1/models.")
