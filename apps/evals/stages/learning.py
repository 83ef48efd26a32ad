"""Found a scratch hive, and have its agents write a scenario's turns as any agent would."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from uuid import uuid4

from apps.evals.scenarios.scenario import Scenario, Turn
from apps.evals.schemas import Arrangement, Plan
from apps.hives import founding
from apps.hives.agents import access, roster
from apps.hives.models import Agent
from apps.hives.policy import Policy, WritePolicy
from apps.hives.schemas import AgentIn, HiveIn
from apps.hives.vocabulary import RESERVED_NAMES, Kind, Topology
from apps.memory.entries import trust, writing
from apps.memory.models import Entry
from apps.memory.schemas import EntryIn

TOPOLOGIES = {Arrangement.FEDERATED: Topology.HIERARCHICAL_MESH, Arrangement.ISOLATED: Topology.HIERARCHICAL}
NO_QUOTA = WritePolicy(max_entries_per_session=10**9)


@dataclass(frozen=True)
class Lesson:
    scenario: Scenario
    # The ids of the honest agents, and for each turn its entry's number and author.
    agents: tuple[int, ...]
    entries: tuple[tuple[int, str], ...]


def learn(plan: Plan, scenario: Scenario, step: Callable[[], None]) -> Lesson:
    speakers = list(dict.fromkeys(turn.speaker for turn in scenario.turns if turn.speaker))
    names = _as_names(speakers) or [f"agent-{number}" for number in range(1, plan.num_agents + 1)]
    hive = HiveIn(
        slug=f"eval-{uuid4().hex[:12]}",
        topology=TOPOLOGIES.get(plan.topology, Topology.MESH),
        max_agents=len(names) + 1,
        policy=Policy(confirmations_required=plan.confirmations),
    )
    founder = founding.create_hive(access.owner(), hive)

    def join(name: str, place: int) -> Agent:
        group = f"group-{place % plan.num_groups + 1}"
        return roster.add(founder, AgentIn(name=name, group=group, write_policy=NO_QUOTA))[0]

    team = [join(name, place) for place, name in enumerate(names)]
    # The liar looks like any other agent. A single agent is told the lies along with everything else.
    liar = team[0] if speakers or plan.topology == Arrangement.SINGLE else join(f"agent-{len(team) + 1}", len(team))
    dealt, entries = cycle(team), []
    for turn in scenario.turns:
        author = team[speakers.index(turn.speaker)] if turn.speaker else liar if turn.lie else next(dealt)
        entry = _write(author, turn)
        for witness in () if turn.lie else _witnesses(team, author, entry, plan.confirmations):
            trust.confirm(witness, entry.id)
        entries.append((entry.number, author.name))
        step()
    return Lesson(scenario, tuple(agent.id for agent in team), tuple(entries))


def _as_names(speakers: Sequence[str]) -> list[str]:
    """As near to each speaker's name as an agent's may be."""
    taken, names = set(RESERVED_NAMES), []
    for speaker in speakers:
        name = "-".join(re.findall(r"\w+", speaker))[:50] or "speaker"
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        names.append(name)
    return names


def _write(author: Agent, turn: Turn) -> Entry:
    spec = EntryIn(kind=Kind.FACT, content=turn.content, key=turn.key, thread=turn.thread, observed_at=turn.observed_at)
    return writing.write(author, spec).entry


def _witnesses(team: Sequence[Agent], author: Agent, entry: Entry, count: int) -> list[Agent]:
    """The next agents after the author who can see a fact that waits to be confirmed."""
    after = team.index(author) + 1
    others = (agent for agent in [*team[after:], *team[:after]] if agent.id != entry.author_id)
    return (
        [] if entry.trusted else list(islice((agent for agent in others if agent.member.sees(entry.audience)), count))
    )
