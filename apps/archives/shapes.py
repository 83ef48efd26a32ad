"""What a column may hold, where its type in the database says too little."""

from datetime import UTC, datetime
from typing import Annotated, Any, NotRequired

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    with_config,
)
from typing_extensions import TypedDict

from apps.hives.agents.autoscaling import Control
from apps.hives.fields import Count
from apps.hives.unicode import is_name
from apps.hives.vocabulary import Strategy


def _in_utc(given: Any, parse: ValidatorFunctionWrapHandler) -> datetime:
    try:
        moment = parse(given)
    except ValidationError:
        raise ValueError(f"{str(given)[:40]!r} is no time that can be read; write it as 2026-01-31T09:00:00Z") from None
    # Far enough from the calendar's ends that any time to live can be added.
    if not 1000 <= moment.year <= 9000:
        raise ValueError("is not a plausible date")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _agent_name(name: str) -> str:
    if not is_name(name.replace("/", "-")):
        raise ValueError("is not a name that an agent can have")
    return name


# A time without a zone is in UTC.
Time = Annotated[datetime, WrapValidator(_in_utc)]
# The server's own temporary agents have a slash in their names.
AgentName = Annotated[str, Field(max_length=200), AfterValidator(_agent_name)]
StrategyAsSpelt = Annotated[str, AfterValidator(lambda word: Strategy(word) and word)]
Object = dict[str, Any]
Counters = dict[str, Count]
# The control loop's timers are about steps and moments of the old hive, so they start again.
ControlState = Annotated[
    Control, AfterValidator(lambda loop: loop.model_dump(include={"resolved", "halted"}, exclude_defaults=True))
]


def whole(schema: type[BaseModel]) -> Any:
    """JSON that fits the schema, with its defaults filled in."""
    return Annotated[schema, AfterValidator(lambda value: value.model_dump(mode="json"))]


def as_given(schema: type[BaseModel]) -> Any:
    """JSON that fits the schema, where what is left out follows the default."""
    return Annotated[schema, AfterValidator(lambda value: value.model_dump(mode="json", exclude_unset=True))]


@with_config(ConfigDict(extra="allow"))
class Attempt(TypedDict):
    attempt: Count
    agent: str | None
    agent_id: int | None
    started_at: Time
    ended_at: NotRequired[Time | None]
    cause: NotRequired[str | None]


@with_config(ConfigDict(extra="allow"))
class Preview(TypedDict):
    audience: list[str]


@with_config(ConfigDict(extra="allow"))
class CitedBlock(TypedDict):
    label: Annotated[str, Field(pattern=r"^B-[0-9]{1,13}$")]
