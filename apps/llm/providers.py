"""How each provider is reached through pydantic-ai."""

from functools import lru_cache
from typing import Any, NamedTuple

import httpx2
from pydantic_ai.models import Model

from apps.llm.models import Endpoint
from hivecenter import proxies


class Route(NamedTuple):
    """All that a connection depends on."""

    provider: str
    model: str
    address: str
    key: str
    timeout_seconds: float

    @classmethod
    def of(cls, endpoint: Endpoint, key: str) -> "Route":
        return cls(endpoint.provider, endpoint.model, endpoint.address, key, endpoint.timeout_seconds)


@lru_cache(maxsize=64)
def connect(route: Route) -> Model:
    """Setting a client up costs more than a call does, so calls share them.

    The SDKs' own retries are off: the caller decides what to try again, and pays for it.
    """
    http = httpx2.AsyncClient(
        timeout=httpx2.Timeout(route.timeout_seconds + 10, connect=15),
        limits=httpx2.Limits(max_keepalive_connections=40),
        event_hooks={"response": [_surface_error]},
        **proxies.client_options(route.address),
    )
    if route.provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(base_url=route.address, api_key=route.key, http_client=http, max_retries=0)
        return AnthropicModel(route.model, provider=AnthropicProvider(anthropic_client=anthropic))
    if route.provider == "google":
        from google.genai import Client
        from google.genai.types import HttpOptions, HttpRetryOptions
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        options = HttpOptions(
            base_url=route.address,
            httpx_async_client=http,
            # For a second client that it sets up, and that we never use.
            client_args={"trust_env": False},
            retry_options=HttpRetryOptions(attempts=1),
        )
        google = Client(vertexai=False, api_key=route.key, http_options=options)
        return GoogleModel(route.model, provider=GoogleProvider(client=google))
    from apps.llm import chat_completions

    return chat_completions.connect(route.provider, route.model, route.address, route.key, http)


async def _surface_error(response: httpx2.Response) -> None:
    """OpenRouter and other gateways put a late error inside a 200. With its own status, it is read like any other."""
    if response.status_code != 200 or "application/json" not in response.headers.get("Content-Type", ""):
        return
    if b'"error"' not in await response.aread():
        return
    try:
        body = response.json()
        error: Any = body.get("error") or body["choices"][0]["error"]
    except (ValueError, LookupError, AttributeError, TypeError):
        return
    if error:
        code = str(error.get("code")) if isinstance(error, dict) else ""
        response.status_code = int(code) if code.isdecimal() and 400 <= int(code) < 600 else 502
