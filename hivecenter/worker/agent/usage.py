"""What a coding agent has used."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from acp.connection import StreamDirection, StreamEvent
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError
from pydantic.alias_generators import to_camel

from hivecenter.worker.rests import Rest


class Tokens(BaseModel):
    """Reading a cache is left out of the counts, since an agent rereads its context at a tenth of the price."""

    model_config = ConfigDict(alias_generator=to_camel)

    total_tokens: NonNegativeInt | None = None
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    thought_tokens: NonNegativeInt | None = None
    cached_read_tokens: NonNegativeInt | None = Field(
        None, validation_alias=AliasChoices("cachedReadTokens", "cachedInputTokens")
    )
    cached_write_tokens: NonNegativeInt | None = None

    def of_turn(self) -> tuple[int, int]:
        """In a turn's reply the cache stands beside the input. Only the total shows whether thoughts do likewise."""
        read, written = (self.input_tokens or 0) + (self.cached_write_tokens or 0), self.output_tokens or 0
        rest = max(0, (self.total_tokens or 0) - (self.cached_read_tokens or 0) - read - written)
        return read, written + min(rest, self.thought_tokens or 0)

    def of_session(self) -> tuple[int, int]:
        """In a running total, which covers sub-agents, the input includes the cache and the output the thoughts."""
        written = self.output_tokens or 0
        return (self.total_tokens or 0) - written - (self.cached_read_tokens or 0), written


class Cost(BaseModel):
    amount: float = Field(allow_inf_nan=False)
    currency: str


class Meter:
    """It hands each piece of usage to `spend`, which takes the arguments of the client's `Step.spend`."""

    def __init__(self, spend: Callable[..., None] = lambda *usage, **named: None) -> None:
        self._spend = spend
        # This is the program's own name for its model, if it gives one.
        self.model: str | None = None
        self._booked, self._by_turn, self._by_session = (0, 0), (0, 0), (0, 0)
        self._cost_usd = 0.0
        self._ran_to_its_end = False

    def start(self) -> None:
        """Says that nothing is used yet, since the server takes silence for one call of unknown cost."""
        self._book(0, 0.0)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """A turn is one call. Its cost is known only if it ran to its end and the session's cost rose."""
        cost_before, calls, self._ran_to_its_end = self._cost_usd, 1, False
        try:
            yield
        except Rest:  # The provider turned it away. A weekend of such tries must not use up a run's calls.
            calls = 0
            raise
        finally:
            # Programs say 0 for a model whose price they do not know.
            known = not calls or (self._ran_to_its_end and self._cost_usd > cost_before)
            self._book(calls, 0.0 if known else None)

    def observe(self, event: StreamEvent) -> None:
        match event.message if event.direction == StreamDirection.INCOMING else None:
            case {"result": {"stopReason": reason} as reply}:
                self._ran_to_its_end = reason != "cancelled"
                read, written = max(_tokens(reply.get("usage")).of_turn(), _of_all_models(reply), key=sum)
                self._by_turn = self._by_turn[0] + read, self._by_turn[1] + written
            case {"method": "session/update", "params": {"update": {"sessionUpdate": "usage_update"} as update}}:
                self._by_session = max(self._by_session, _tokens(update.get("cumulativeUsage")).of_session(), key=sum)
                with suppress(ValidationError):
                    cost = Cost.model_validate(update.get("cost"))
                    if cost.currency == "USD" and cost.amount > self._cost_usd:
                        self._book(0, cost.amount - self._cost_usd)
                        self._cost_usd = cost.amount

    def _book(self, calls: int, cost_usd: float | None) -> None:
        (read, written), before = max(self._by_turn, self._by_session, key=sum), self._booked
        self._booked = max(read, before[0]), max(written, before[1])
        self._spend(self._booked[0] - before[0], self._booked[1] - before[1], cost_usd, calls, model=self.model)


def _of_all_models(reply: dict[str, Any]) -> tuple[int, int]:
    """Claude's `usage` covers only its main loop. Its rows by model also cover sub-agents and compaction."""
    match reply:
        case {"_meta": {"quota": {"model_usage": list(rows)}}}:
            counts = [_tokens(row.get("token_count")).of_turn() for row in rows if isinstance(row, dict)]
            return sum(read for read, _ in counts), sum(written for _, written in counts)
    return 0, 0


def _tokens(given: Any) -> Tokens:
    with suppress(ValidationError):
        return Tokens.model_validate(given)
    return Tokens()
