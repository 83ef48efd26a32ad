"""How each provider is reached through pydantic-ai."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from pydantic import ValidationError
from pydantic_ai import ModelHTTPError, NativeOutput, PromptedOutput, ToolOutput, UnexpectedModelBehavior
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


@asynccontextmanager
async def connect(endpoint: Endpoint, key: str) -> AsyncIterator[Model]:
    """The SDKs' own retries are off: the caller decides what to try again, and pays for it."""
    address = endpoint.base_url or ADDRESSES[endpoint.provider]
    async with httpx2.AsyncClient(timeout=endpoint.timeout_seconds + 10) as http:
        if endpoint.provider == "openai":
            from openai import AsyncOpenAI
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai import OpenAIProvider

            openai = AsyncOpenAI(base_url=address, api_key=key, http_client=http, max_retries=0)
            yield OpenAIChatModel(endpoint.model, provider=OpenAIProvider(openai_client=openai))
        elif endpoint.provider == "anthropic":
            from anthropic import AsyncAnthropic
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            anthropic = AsyncAnthropic(base_url=address, api_key=key, http_client=http, max_retries=0)
            yield AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=anthropic))
        else:
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            yield GoogleModel(endpoint.model, provider=GoogleProvider(api_key=key, base_url=address, http_client=http))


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
        return f"gave invalid output: {cause.errors()[0]['msg'] if cause else error.message}"
    return f"failed: {type(error).__name__}: {error}"
