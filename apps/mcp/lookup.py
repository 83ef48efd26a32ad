"""What the tool `get` finds under an id or a label."""

import uuid

from apps.backlog.items import queries as items
from apps.backlog.items.presenting import item
from apps.decisions import reading as proposals
from apps.decisions.models import Proposal
from apps.hives.events import waiting
from apps.hives.models import Agent
from apps.mcp import replies, steps
from apps.mcp.tool import Reply
from apps.memory.entries import questions
from apps.memory.entries import reading as entries
from apps.runs.models import Run, Step
from apps.runs.output import reading as runs


async def find(agent: Agent, reference: str, seconds: float) -> Reply:
    def is_a(model: type[Proposal | Run]) -> bool:
        labelled = reference.upper().startswith(f"{model.PREFIX}-")
        return labelled or model.objects.filter(model.called(reference), hive_id=agent.hive_id).exists()

    if reference.upper().startswith("T-"):
        return await waiting.with_database(lambda: replies.lean(item(agent.hive, items.find(agent, reference))))
    if await waiting.with_database(lambda: is_a(Proposal)):
        return replies.proposal(await proposals.wait_for(agent, reference, seconds, until_closed=False))
    if await waiting.with_database(lambda: is_a(Run)):
        return replies.run(await runs.wait_for(agent, reference, seconds))
    if await waiting.with_database(lambda: _is_a_step(agent, reference)):
        return await waiting.with_database(lambda: steps.whole(agent, reference))
    return await settled_entry(agent, reference, seconds)


async def settled_entry(agent: Agent, reference: str, seconds: float) -> Reply:
    entry = await waiting.until(agent, seconds, lambda: entries.get(agent, reference), questions.is_settled)
    return replies.entry(entry)


def _is_a_step(agent: Agent, reference: str) -> bool:
    try:
        return Step.objects.filter(id=uuid.UUID(reference), run__hive_id=agent.hive_id).exists()
    except ValueError:
        return False
