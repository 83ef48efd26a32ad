"""One structured call to a model, with a deadline, its usage and its price."""

import asyncio
import os
import threading
from concurrent.futures import wait
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel

from apps.llm.models import Endpoint

if TYPE_CHECKING:
    from pydantic_ai import RunUsage

PROVIDER_SAID = " It said: "

Output = TypeVar("Output", bound=BaseModel)


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # None when the price is unknown, which is not the same as free.
    cost_usd: Decimal | None = Decimal(0)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        cost = None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            cost,
        )


@dataclass(frozen=True)
class Reply(Generic[Output]):
    output: Output
    usage: Usage


class ModelFailed(Exception):
    """The call gave no usable output. `usage` is what it cost all the same."""

    def __init__(
        self, cause: str, usage: Usage, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(cause)
        self.usage = usage
        # Without what the provider said, which may quote a prompt that others must not see.
        self.brief = cause.partition(PROVIDER_SAID)[0]
        self.status = status
        self.retry_after = retry_after


def call(
    endpoint: Endpoint,
    output_type: type[Output],
    instructions: str,
    prompt: str,
    *,
    temperature: float | None = None,
    context: Any = None,
    abandon: threading.Event | None = None,
) -> Reply[Output]:
    """Output that does not fit `output_type` is sent back once with the reason. Its validators get `context`."""
    # These take seconds to import, and most processes never call a model.
    from pydantic_ai import ModelSettings, RunUsage

    from apps.llm import providers

    if endpoint.key_missing:
        cause = f"{endpoint.key_variable} is not set in the server's environment. Set it and restart the server."
        raise ModelFailed(f"Model {endpoint.name}: {cause}", Usage())
    key = os.environ[endpoint.key_variable].strip() if endpoint.key_variable else "no-key"
    used = RunUsage()

    async def run() -> Output:
        agent = providers.agent_for(providers.Route.of(endpoint, key), output_type)
        settings = ModelSettings() if temperature is None else ModelSettings(temperature=temperature)
        async with asyncio.timeout(endpoint.timeout_seconds):
            result = await agent.run(
                prompt, instructions=instructions, model_settings=settings, deps=context, usage=used, infer_name=False
            )
        return result.output

    answering = asyncio.run_coroutine_threadsafe(run(), providers.LOOP)
    try:
        while not wait([answering], timeout=0.25).done:
            if abandon and abandon.is_set() and answering.cancel():
                raise InterruptedError("the call is no longer wanted")
        output = answering.result()
    except Exception as error:  # Whatever an endpoint sends back, the caller sees one kind of failure.
        cause = providers.describe(error, endpoint).replace(key, "[key]")
        raise ModelFailed(
            f"Model {endpoint.name} {_storable(cause)[:400]}",
            _priced(endpoint, used),
            status=getattr(error, "status_code", None),
            retry_after=getattr(error, "retry_after", None),
        ) from None
    return Reply(output, _priced(endpoint, used))


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\x00", "")


def _priced(endpoint: Endpoint, used: "RunUsage") -> Usage:
    import genai_prices

    cost: Decimal | None = Decimal(0)
    if used.requests:
        try:
            cost = genai_prices.calc_price(used, endpoint.model, provider_id=endpoint.provider).total_price
        except (LookupError, ValueError):
            cost = None
    return Usage(max(used.requests, 1), used.input_tokens, used.output_tokens, cost)
