"""Whether the agents that an item needs are there."""

from datetime import datetime
from functools import cached_property

from apps.backlog.items import run_specs
from apps.backlog.models import Item
from apps.hives.errors import Refusal
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.runs.flows.index import FLOWS
from apps.runs.options import ReviewMode, RunIn
from apps.runs.team import scores
from apps.runs.team.assignment import Teammate


class Available:
    """The agents that would take a step now: models, and those that claim steps and were heard from within a lease."""

    def __init__(self, hive: Hive, now: datetime) -> None:
        self.hive, self.now = hive, now

    @cached_property
    def mates(self) -> dict[Agent, Teammate]:
        agents = self.hive.agents.present().filter(person=None, temporary=False).exclude(rank=Rank.OBSERVER)
        mates = {agent: scores.mate(agent, self.hive, self.now) for agent in agents.select_related("record")}
        return {
            agent: mate
            for agent, mate in mates.items()
            if mate.model_backed or (mate.present and scores.record_of(agent).claimed_at)
        }

    def can_merge(self, repository: str | None) -> bool:
        return any("merge" in mate.abilities and repository in mate.repositories for mate in self.mates.values())

    def lack(self, item: Item) -> str | None:
        """What keeps the item from starting, in words. A refusal of its run is left for the start to record."""
        try:
            spec = run_specs.of(item)
        except Refusal:
            return None
        flow, served = FLOWS[spec.flow], sorted({name for mate in self.mates.values() for name in mate.repositories})
        if flow.plans and spec.repository and spec.repository not in served:
            others = f" Those that are up serve {', '.join(served)}." if served else ""
            return f"It waits for a worker that serves {spec.repository}.{others}"
        if flow.plans and not spec.repository and len(served) > 1:
            return f"It names no repository, and the workers serve {', '.join(served)}. Give it one."
        needed, found = _needed(spec), len(self._team(item, spec))
        if spec.model or spec.models or found >= needed:
            return None
        if not self.mates:
            return "It waits for a worker: no agent is asking for steps. Start `hivecenter work`, or give it a model."
        return f"It waits for agents: its run needs {needed}, and {found} of those who may take part are there."

    def _team(self, item: Item, spec: RunIn) -> list[Agent]:
        named = None if spec.agents is None else {name.lower() for name in spec.agents}
        flow = FLOWS[spec.flow]
        author = item.author_id if flow.dimensions and not flow.plans else None
        return [
            agent
            for agent, mate in self.mates.items()
            if (agent.is_worker if named is None else agent.name.lower() in named)
            if mate.serves(spec.repository) and agent.id != author and not mate.resting
        ]


def _needed(spec: RunIn) -> int:
    flow = FLOWS[spec.flow]
    if not flow.dimensions:
        return max(flow.fewest_seats, spec.seats or 0)
    judges = 1 if spec.review == ReviewMode.CRITIC else len(spec.dimensions or flow.dimensions)
    return judges + flow.plans
