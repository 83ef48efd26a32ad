"""The owner's list of model endpoints. No other model is ever called."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Self

from django.db import transaction
from django.db.models import Q, QuerySet
from pydantic import AfterValidator, BaseModel, Field, HttpUrl, TypeAdapter, ValidationError, model_validator

from apps.core.errors import BadInput, Conflict, NotFound, from_validation
from apps.core.fields import Amount, Input, Line, Name, Output, Positive, Seconds
from apps.core.messages import MODELS, Link, Message, Term
from apps.core.pools import release_connection
from apps.hives.agents import access
from apps.hives.changes import upkeep
from apps.hives.events import ModelChanged
from apps.hives.models import Agent, Hive, Spending
from apps.hives.schemas import Priced
from apps.hives.vocabulary import OutputMode, Word
from apps.llm import calls
from apps.llm.models import VENDORS, Endpoint
from apps.llm.usage import ModelFailed
from hivecenter_client.transport import is_loopback

MOST_NAMED = 8


class Provider(Word):
    OPENAI = "openai"
    ANTHROPIC = "anthropic"
    GOOGLE = "google"
    OPENROUTER = "openrouter"
    AZURE = "azure"
    DEEPSEEK = "deepseek"
    OLLAMA = "ollama"
    VLLM = "vllm"


def _plain_address(address: str) -> str:
    if "://" not in address:
        if not is_loopback(f"http://{address}"):
            raise ValueError("must start with https://, or with http:// for a server without TLS")
        address = f"http://{address}"
    # Azure's portal shows its addresses with this, and its v1 API needs none.
    url = TypeAdapter(HttpUrl).validate_python(re.sub(r"\?api-version=[\w-]+$", "", address))
    if url.username or url.password or url.query:
        raise ValueError(
            Message(
                "must hold no password or query; name the variable that holds the key ", Term("in key_env", "instead")
            )
        )
    return str(url).rstrip("/")


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("must be the upper-case name of an environment variable, such as OPENAI_API_KEY, not the key")
    return name


ModelName = Annotated[Name, AfterValidator(str.lower)]
Timeout = Annotated[Seconds, Field(le=3600)]


class EndpointSettings(Input):
    base_url: Annotated[Line, AfterValidator(_plain_address)] | None = None
    key_env: Annotated[Line, AfterValidator(_variable_name)] | None = Field(
        None, description="The name of the server's environment variable that holds the key."
    )
    output: OutputMode | None = Field(None, description="By default, the mode that suits the provider.")
    timeout_seconds: Timeout = 600
    context_tokens: Annotated[Positive, Field(ge=1024, le=10**9)] | None = Field(
        None, description="The model's window. Material is cut to fit it."
    )
    temperature: Annotated[Amount, Field(le=2)] | None = Field(None, description="None is sent unless it is set.")
    input_usd_per_million: Amount | None = None
    output_usd_per_million: Amount | None = None


class EndpointIn(EndpointSettings):
    name: ModelName = Field(description="Yours to choose. It is what `--model` and a hive's policy name.")
    provider: Provider
    model: Line = Field(description="The provider's own id for it.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.provider == Provider.AZURE and self.base_url is None:
            raise ValueError(
                Message("Azure needs a ", Term("base_url", "base URL"), ", such as https://RESOURCE.openai.azure.com")
            )
        if (self.input_usd_per_million is None) != (self.output_usd_per_million is None):
            raise ValueError(
                Message(
                    "give both ", Term("input_usd_per_million and output_usd_per_million", "prices"), ", or neither"
                )
            )
        return self


class EndpointChanges(EndpointSettings):
    """A field that is left out stays as it is, and null puts it back to its default."""

    provider: Provider | None = None
    model: Line | None = None
    timeout_seconds: Timeout | None = None  # type: ignore[assignment]


class EndpointOut(Output):
    name: str
    provider: Provider
    model: str
    base_url: str | None
    key_env: str | None
    key_missing: bool
    output: OutputMode
    timeout_seconds: float
    context_tokens: int | None = None
    temperature: float | None = None
    input_usd_per_million: float | None = None
    output_usd_per_million: float | None = None


class Trial(Priced):
    """One small call to a model."""

    ok: bool
    failure: str | None
    seconds: float
    tokens: int


@dataclass(frozen=True)
class SampleStep:
    output_type: type[BaseModel]
    instructions: str
    prompt: str


# Higher apps add to these. A user is a hive's slug, and words for what in that hive needs the model.
USERS: list[Callable[[Endpoint], Iterable[tuple[str, str]]]] = []
SAMPLE_STEPS: list[Callable[[], SampleStep]] = []


def add(caller: access.Caller, spec: EndpointIn) -> Endpoint:
    access.require_owner(caller, "add a model")
    endpoint, created = Endpoint.objects.get_or_create(name=spec.name, defaults=_columns(spec))
    if not created:
        raise Conflict("name_taken", f"A model called {spec.name!r} exists already. Choose another name, or edit it.")
    return endpoint


def listing(caller: access.Caller) -> QuerySet[Endpoint]:
    access.require_owner(caller, "list the models")
    return Endpoint.objects.order_by("name")


def one(caller: access.Caller, name: str) -> Endpoint:
    access.require_owner(caller, "read a model's settings")
    return _existing(name)


def edit(caller: access.Caller, name: str, changes: EndpointChanges) -> Endpoint:
    """Runs under way use the new settings from their next call."""
    access.require_owner(caller, "edit a model")
    with transaction.atomic():
        endpoint = _existing(name, Endpoint.objects.select_for_update(no_key=True))
        _apply(endpoint, changes)
        endpoint.save()
    _announce(endpoint, removed=False)
    return endpoint


def remove(caller: access.Caller, name: str) -> Endpoint:
    access.require_owner(caller, "remove a model")
    endpoint = _existing(name)
    if users := _users_of(endpoint):
        places = "; ".join(f"in {slug}, {_listed(who)}" for slug, who in users.items())
        archived = list(
            Hive.objects.filter(slug__in=list(users)).exclude(archived_at=None).values_list("slug", flat=True)
        )
        remedy = f" An archived hive is read-only, so unarchive {_listed(archived)} to do that." if archived else ""
        links = [Link(f"Open the settings of {slug}", f"/h/{slug}/settings/general/") for slug in users][:MOST_NAMED]
        raise Conflict(
            "model_in_use", f"{endpoint.name} is in use: {places}. Change or end those first.{remedy}", *links
        )
    _announce(endpoint, removed=True)
    endpoint.agents.update(endpoint=None)
    endpoint.delete()
    return endpoint


def try_out(caller: access.Caller, name: str, changes: EndpointChanges | None = None) -> Trial:
    """A real step's schema and settings on a tiny input, so it proves all that a step depends on.

    The changes hold for this call alone.
    """
    access.require_owner(caller, "test a model")
    endpoint, failure, step = _existing(name), None, SAMPLE_STEPS[0]()
    if changes:
        _apply(endpoint, changes)
    release_connection()
    started = time.monotonic()
    try:
        usage = calls.call(endpoint, step.output_type, step.instructions, step.prompt).usage
    except ModelFailed as error:
        usage, failure = error.usage, str(error)
    seconds = round(time.monotonic() - started, 2)
    cost = dict(Priced.model_validate(usage))
    return Trial(ok=failure is None, failure=failure, seconds=seconds, tokens=usage.tokens, **cost)


def named(name: str) -> Endpoint:
    if endpoint := Endpoint.objects.filter(name=name).first():
        return endpoint
    raise BadInput(
        "unknown_model",
        f"model: none is called {name!r}. The owner adds one ",
        Term("with POST /api/v1/models.", "in Settings."),
        MODELS,
    )


def _users_of(endpoint: Endpoint) -> dict[str, list[str]]:
    """What needs the model, by the slug of its hive."""
    policies = Hive.objects.filter(policy_departures__model=endpoint.name).values_list("slug", flat=True)
    agents = Agent.objects.present().filter(endpoint=endpoint).order_by("id").values_list("hive__slug", "name")
    users = defaultdict(list)
    for slug, who in (
        *((slug, "its settings") for slug in policies),
        *(user for find in USERS for user in find(endpoint)),
        *((slug, f"the agent {name}") for slug, name in agents),
    ):
        users[slug].append(who)
    return dict(sorted(users.items()))


def _existing(name: str, among: QuerySet[Endpoint] | None = None) -> Endpoint:
    if endpoint := (Endpoint.objects if among is None else among).filter(name=name.lower()).first():
        return endpoint
    raise NotFound(
        "model_not_found", f"There is no model called {name!r}. ", Term("GET /api/v1/models lists them."), MODELS
    )


def _apply(endpoint: Endpoint, changes: EndpointChanges) -> None:
    fields = {field: getattr(endpoint, field) for field in EndpointIn.model_fields}
    if changes.provider not in (None, endpoint.provider):
        del fields["output"]
    fields |= changes.model_dump(exclude_unset=True)
    try:
        spec = EndpointIn(**{key: value for key, value in fields.items() if value is not None})
    except ValidationError as error:
        raise from_validation(error.errors()) from None
    vars(endpoint).update(_columns(spec))


def _columns(spec: EndpointIn) -> dict[str, object]:
    return spec.model_dump() | {"output": spec.output or VENDORS[spec.provider].output}


def _listed(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _announce(endpoint: Endpoint, *, removed: bool) -> None:
    """Tells each hive concerned, and clears its last failure, which says nothing about the new settings."""
    about = Q(failure__startswith=f"Model {endpoint.name} ") | Q(failure__startswith=f"Model {endpoint.name}:")
    failures = Spending.objects.filter(about)
    concerned = Q(id__in=failures.values("hive_id")) | Q(slug__in=list(_users_of(endpoint)))
    for hive_id in Hive.objects.filter(concerned).values_list("id", flat=True):
        with upkeep(hive_id) as change:
            failures.filter(hive_id=hive_id).update(failure=None)
            change.emit(ModelChanged(removed=removed), endpoint.name)
