"""What each agent is doing now."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from apps.hives.models import Agent, Hive
from apps.hives.schemas import AgentOut
from apps.hives.vocabulary import State


@dataclass(frozen=True)
class Activity:
    state: State
    note: str


ActivitySource = Callable[[Hive], Mapping[int, Activity]]
_sources: list[ActivitySource] = []


def register(source: ActivitySource) -> None:
    """A higher app says what agents are busy with, by agent id. Later sources win."""
    _sources.append(source)


def describe(hive: Hive, agents: Iterable[Agent]) -> list[AgentOut]:
    activities = {agent_id: activity for source in _sources for agent_id, activity in source(hive).items()}
    silent_since = timezone.now() - 2 * hive.lease
    described = []
    for agent in agents:
        out = AgentOut.model_validate(agent)
        activity = activities.get(agent.id)
        out.model = agent.endpoint.name if agent.endpoint else None
        out.state = _state(agent, activity, silent_since)
        out.busy_with = activity.note if activity else None
        described.append(out)
    return described


def _state(agent: Agent, activity: Activity | None, silent_since: datetime) -> State:
    if agent.removed_at:
        return State.REMOVED
    calls = not (agent.human or agent.endpoint_id or agent.spawned_by_id)
    if calls and (agent.last_seen_at or agent.joined_at) < silent_since:
        return State.LOST
    return activity.state if activity else State.IDLE
