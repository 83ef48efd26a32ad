"""A hive's agents: add, change, shut out and remove them, and say what each is doing."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Func, Q, TextField
from django.db.models.lookups import IExact
from django.utils import timezone

from apps.core.errors import BadInput, Conflict, Forbidden, NotFound
from apps.core.messages import AGENTS, HIVE_SETTINGS, Term, literal
from apps.hives import endpoints
from apps.hives.agents import access
from apps.hives.changes import Change, changing, upkeep
from apps.hives.events import AgentJoined, AgentRemoved, AgentUpdated, TokenReplaced, TokenRevoked
from apps.hives.models import Agent, AgentQuerySet, Hive, Token
from apps.hives.schemas import AgentChanges, AgentIn, AgentOut
from apps.hives.vocabulary import RESERVED_NAMES, Kind, Rank, State
from hivecenter.text import composed


@dataclass(frozen=True)
class Activity:
    state: State
    note: str


ActivitySource = Callable[[Hive], Mapping[int, Activity]]
_sources: list[ActivitySource] = []


def ending_access(actor: Agent) -> AbstractContextManager[Change]:
    """A change that only takes a right away. An archived hive allows it, since its members can still read it."""
    return upkeep(actor.hive_id, actor.name)


def add(actor: Agent, spec: AgentIn) -> tuple[Agent, str]:
    """Returns the agent and its token, which cannot be read again."""
    actor.require(Rank.ADMIN, "add an agent")
    with changing(actor) as change:
        agent = _enrol(change, spec)
        return agent, access.issue_token(agent)


def spawn(actor: Agent, name: str, role: str | None) -> Agent:
    """A worker's seat with no token. The queen who spawned it may relay its ballots."""
    actor.require(Rank.QUEEN, "spawn a seat")
    with changing(actor) as change:
        return _enrol(change, AgentIn(name=name, role=role), spawned_by=actor)


def spawned_seats(hive: Hive) -> AgentQuerySet:
    return hive.agents.present().exclude(spawned_by=None)


def dismiss(actor: Agent, seat: Agent) -> None:
    """Remove a spawned seat. Its ballots stay."""
    actor.require(Rank.QUEEN, "dismiss a seat")
    with changing(actor) as change:
        if not spawned_seats(change.hive).filter(id=seat.id).exists():
            raise Forbidden("not_a_spawned_seat", f"{seat.name} acts by itself, so only an admin may remove it.")
        take_out(change, [seat])


def update(actor: Agent, name: str, changes: AgentChanges) -> Agent:
    actor.require(Rank.ADMIN, "change an agent")
    with ending_access(actor) as change:
        agent = _managed(actor, name)
        if not (changes.model_fields_set == {"rank"} and changes.rank and agent.has(changes.rank)):
            change.hive.require_in_use()
        _apply(change, agent, changes)
        change.emit(AgentUpdated(fields=sorted(changes.model_fields_set)), agent.name)
    return agent


def rotate_token(actor: Agent, name: str) -> tuple[Agent, str]:
    actor.require(Rank.ADMIN, "replace a token")
    with changing(actor) as change:
        agent = named(actor, name)
        if agent.human:
            raise Conflict("not_an_agent", f"{agent.name} is a human, who uses a personal token.")
        agent.tokens.all().delete()
        agent.spawned_by = None
        agent.save(update_fields=["spawned_by"])
        change.emit(TokenReplaced(), agent.name)
        return agent, access.issue_token(agent)


def revoke_token(actor: Agent, name: str) -> Agent:
    """It also loses its model, which would go on working and voting for it.

    It keeps its name, policy and seats, and a new token or a model lets it in again.
    """
    actor.require(Rank.ADMIN, "revoke a token")
    with ending_access(actor) as change:
        agent = named(actor, name)
        if agent.human:
            raise Conflict("not_an_agent", f"{agent.name} is a human, and only they can revoke their personal tokens.")
        had_token = agent.tokens.all().delete()[0]
        if model := agent.endpoint:
            agent.endpoint = None
            agent.save(update_fields=["endpoint"])
            change.emit(TokenRevoked(model=model.name), agent.name)
        elif had_token:
            change.emit(TokenRevoked(), agent.name)
    return agent


def remove(actor: Agent, name: str) -> Agent:
    """Its token dies at once; what it wrote and how it voted stay."""
    actor.require(Rank.ADMIN, "remove an agent")
    with ending_access(actor) as change:
        agent = _managed(actor, name)
        take_out(change, [agent])
    return agent


def take_out(change: Change, agents: Iterable[Agent], *, announced: bool = True) -> None:
    """The one way in which an agent leaves a hive. An agent that joined without an event leaves without one."""
    leaving = [agent for agent in agents if agent.removed_at is None]
    Agent.objects.filter(id__in=[agent.id for agent in leaving]).update(removed_at=change.now)
    Token.objects.filter(agent__in=leaving).delete()
    for agent in leaving:
        agent.removed_at = change.now
        if announced:
            change.emit(AgentRemoved(), agent.name)


def named(reader: Agent, name: str) -> Agent:
    if agent := reader.hive.agents.present().filter(_called(name)).first():
        return agent
    raise NotFound(
        "agent_not_found", f"The hive has no agent called {name!r}. ", Term("GET agents lists them."), AGENTS
    )


def all_named(members: Sequence[Agent], names: Sequence[str], field: str) -> list[Agent]:
    """The members with these names, in any letter case, for a field of a request."""
    by_name = {composed(agent.name).casefold(): agent for agent in members}
    if unknown := [name for name in names if name.casefold() not in by_name]:
        raise BadInput(
            "unknown_agent",
            f"{field}: the hive has no agent called {', '.join(unknown)}. ",
            Term("GET agents lists them."),
            AGENTS,
        )
    return list(dict.fromkeys(by_name[name.casefold()] for name in names))


def register_activity(source: ActivitySource) -> None:
    """A higher app says what agents are busy with, by agent id. Later sources win."""
    _sources.append(source)


def states(hive: Hive, agents: Iterable[Agent], *, new: bool = False) -> Iterator[tuple[Agent, State, str | None]]:
    """Each agent with its state and what it is busy with. Those that are `new` are busy with nothing yet."""
    sources = [] if new else _sources
    activities = {agent_id: activity for source in sources for agent_id, activity in source(hive).items()}
    silent_since = timezone.now() - 2 * hive.lease
    for agent in agents:
        activity = activities.get(agent.id)
        yield agent, _state(agent, activity, silent_since), activity.note if activity else None


def presence(hive: Hive, agents: Iterable[Agent], *, new: bool = False) -> list[AgentOut]:
    described = []
    for agent, state, busy_with in states(hive, agents, new=new):
        out = AgentOut.model_validate(agent)
        out.model, out.state, out.busy_with = agent.endpoint.name if agent.endpoint else None, state, busy_with
        described.append(out)
    return described


def _called(name: str) -> Q:
    """Release 0.1.0 stored names as they were typed, so PostgreSQL composes them too."""
    return Q(IExact(Func("name", function="normalize", output_field=TextField()), composed(name)))


def _enrol(change: Change, spec: AgentIn, spawned_by: Agent | None = None) -> Agent:
    taken = (*RESERVED_NAMES, *change.hive.agents.present().values_list("name", flat=True))
    if spec.name.casefold() in map(str.casefold, taken):
        raise Conflict("name_taken", f"The name {spec.name!r} is taken or reserved. Choose another.")
    agent = Agent(hive=change.hive, name=spec.name, joined_at=change.now, spawned_by=spawned_by)
    _apply(change, agent, spec)
    change.emit(AgentJoined(rank=Rank(agent.rank), role=agent.role, group=agent.group), agent.name)
    return agent


def _managed(actor: Agent, name: str) -> Agent:
    agent = named(actor, name)
    if agent.person and agent.person.is_owner:
        raise Forbidden("owner_is_fixed", "The owner is an admin of every hive, and cannot be changed or removed.")
    return agent


def _apply(change: Change, agent: Agent, changes: AgentChanges) -> None:
    given = changes.model_fields_set
    agent.rank = changes.rank or agent.rank
    for name in given & {"role", "group", "persona"}:
        setattr(agent, name, getattr(changes, name))
    if "model" in given:
        if agent.human and changes.model:
            raise Conflict("not_an_agent", f"{agent.name} is a human, and no model may act in a human's name.")
        agent.endpoint = endpoints.named(changes.model) if changes.model else None
    if agent.endpoint_id or not agent.is_worker:
        agent.spawned_by = None
    if changes.write_policy:
        agent.write_policy_given |= changes.write_policy.model_dump(mode="json", exclude_unset=True)
    if Kind.SYSTEM in agent.write_policy.kinds and not agent.is_queen:
        raise BadInput(
            "invalid_input",
            "write_policy.kinds: only queens write ",
            literal("system"),
            ". Remove it, or raise the rank.",
        )
    workers = change.hive.agents.workers().filter(person=None)
    joins_workers = agent.is_worker and not agent.human and not workers.filter(id=agent.id).exists()
    if joins_workers and workers.count() >= change.hive.max_agents:
        raise Conflict(
            "hive_full",
            f"The hive has its {change.hive.max_agents} workers. Remove one, or ",
            Term("raise max_agents.", "allow more."),
            HIVE_SETTINGS,
        )
    agent.save()


def _state(agent: Agent, activity: Activity | None, silent_since: datetime) -> State:
    if agent.removed_at:
        return State.REMOVED
    calls = not (agent.human or agent.endpoint_id or agent.spawned_by_id)
    if calls and (agent.last_seen_at or agent.joined_at) < silent_since:
        return State.LOST
    return activity.state if activity else State.IDLE
