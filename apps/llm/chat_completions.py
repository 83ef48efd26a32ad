"""The providers that speak OpenAI's chat completions. pydantic-ai knows how each departs from the original."""

from decimal import Decimal
from typing import Any

import httpx2
from openai import AsyncOpenAI
from pydantic_ai import RequestUsage
from pydantic_ai.models import Model
from pydantic_ai.models.deepseek import DeepSeekChatModel
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_ai.providers.vllm import VLLMProvider


def _with_cost(usage: RequestUsage, reply: Any) -> RequestUsage:
    cost = getattr(reply.usage, "cost", None)
    if isinstance(cost, int | float) and 0 <= cost < 10**6:
        usage.cost = Decimal(str(cost))
    return usage


class CostedStream(OpenAIStreamedResponse):
    def _map_usage(self, response: Any) -> RequestUsage:
        return _with_cost(super()._map_usage(response), response)


class CostedModel(OpenAIChatModel):
    """A compatible server may be a gateway that reports `usage.cost`, as OpenRouter does."""

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return CostedStream

    def _map_usage(self, response: Any) -> RequestUsage:
        return _with_cost(super()._map_usage(response), response)


CLASSES: dict[str, tuple[Any, Any]] = {
    "openai": (CostedModel, OpenAIProvider),
    "openrouter": (OpenRouterModel, OpenRouterProvider),
    "azure": (OpenAIChatModel, AzureProvider),
    "deepseek": (DeepSeekChatModel, DeepSeekProvider),
    "ollama": (OllamaModel, OllamaProvider),
    "vllm": (OpenAIChatModel, VLLMProvider),
}


def connect(provider: str, model: str, address: str, key: str, http: httpx2.AsyncClient) -> Model:
    model_class, provider_class = CLASSES[provider]
    client = AsyncOpenAI(base_url=address, api_key=key, http_client=http, max_retries=0)
    # pydantic-ai would also cut <think> tags out of the answer's own strings. `structure.read` removes the thinking.
    profile = {"thinking_tags": ("<no-thinking-tag>", "</no-thinking-tag>")}
    return model_class(model, provider=provider_class(openai_client=client), profile=profile)
