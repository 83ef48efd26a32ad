"""The owner's list of model endpoints. No other model is ever called."""

from django.db.models import QuerySet

from apps.hives import access
from apps.hives.errors import BadInput, Conflict, NotFound
from apps.hives.models import Agent, Hive
from apps.hives.schemas import EndpointIn
from apps.hives.vocabulary import OutputMode, Provider
from apps.llm.models import Endpoint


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
    endpoint = Endpoint.objects.filter(name=name.lower()).first()
    if endpoint is None:
        raise NotFound("model_not_found", f"There is no model called {name!r}. GET /api/v1/models lists them.")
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


def named(name: str) -> Endpoint:
    if endpoint := Endpoint.objects.filter(name=name).first():
        return endpoint
    raise BadInput("unknown_model", f"model: none is called {name!r}. The owner adds one with POST /api/v1/models.")
