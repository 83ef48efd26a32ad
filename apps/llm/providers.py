"""How each provider is reached through pydantic-ai."""

import asyncio
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import httpx2
from pydantic import ValidationError
from pydantic_ai import Agent, ModelHTTPError, NativeOutput, PromptedOutput, ToolOutput, UnexpectedModelBehavior
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.models import Model

from apps.llm.calls import PROVIDER_SAID
from apps.llm.models import Endpoint

OUTPUT_MODES: dict[str, Callable[..., Any]] = {"native": NativeOutput, "tool": ToolOutput, "prompted": PromptedOutput}
# Stated here so that no *_BASE_URL in the environment can send a call where the owner did not point it.
ADDRESSES = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "google": "https://generativelanguage.googleapis.com",
}
MEANINGS = {
    401: "the key was refused",
    402: "the account has no credit",
    403: "the key may not use this model",
    404: "no such model or address",
    429: "rate limited",
}


class Route(NamedTuple):
    """All that a connection depends on."""

    provider: str
    model: str
    address: str
    key: str
    output: str
    timeout_seconds: float

    @classmethod
    def of(cls, endpoint: Endpoint, key: str) -> "Route":
        address = endpoint.base_url or ADDRESSES[endpoint.provider]
        return cls(endpoint.provider, endpoint.model, address, key, endpoint.output, endpoint.timeout_seconds)


# Every call of this process runs on it. Setting a client up costs more than a call does, so calls share them.
LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, name="model-calls", daemon=True).start()


@lru_cache(maxsize=256)
def agent_for(route: Route, output_type: type) -> Agent[Any, Any]:
    """A run's `deps` become the context of the output's validators."""
    output = OUTPUT_MODES[route.output](output_type)
    return Agent(
        _connect(route), output_type=output, deps_type=object, retries=1, validation_context=lambda run: run.deps
    )


@lru_cache(maxsize=64)
def _connect(route: Route) -> Model:
    """The SDKs' own retries are off: the caller decides what to try again, and pays for it."""
    http = httpx2.AsyncClient(timeout=route.timeout_seconds + 10, limits=httpx2.Limits(max_keepalive_connections=20))
    if route.provider == "openai":
        from openai import AsyncOpenAI
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        openai = AsyncOpenAI(base_url=route.address, api_key=route.key, http_client=http, max_retries=0)
        return OpenAIChatModel(route.model, provider=OpenAIProvider(openai_client=openai))
    if route.provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(base_url=route.address, api_key=route.key, http_client=http, max_retries=0)
        return AnthropicModel(route.model, provider=AnthropicProvider(anthropic_client=anthropic))
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    return GoogleModel(
        route.model, provider=GoogleProvider(api_key=route.key, base_url=route.address, http_client=http)
    )


def describe(error: Exception, endpoint: Endpoint) -> str:
    """Finishes the sentence "Model NAME ..."."""
    if isinstance(error, TimeoutError):
        return f"gave no answer within {endpoint.timeout_seconds:g} s."
    if isinstance(error, ModelHTTPError):
        meaning = MEANINGS.get(error.status_code, "the provider failed")
        return f"answered HTTP {error.status_code} ({meaning}).{PROVIDER_SAID}{error.body}"
    if isinstance(error, ModelConnectionError):
        return f"could not be reached at {endpoint.base_url or ADDRESSES[endpoint.provider]}."
    if isinstance(error, UnexpectedModelBehavior):
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, ValidationError):
            cause = cause.__cause__
        if cause is None:
            return f"gave invalid output: {error.message}"
        fault = cause.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        return f"gave invalid output{f' at {place}' if place else ''}: {fault['msg'].removeprefix('Value error, ')}"
    return f"failed: {type(error).__name__}: {error}"
