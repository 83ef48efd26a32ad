"""What every page of a hive has around it: the regions of the top bar and the sidebar."""

from typing import Any

from apps.backlog.events import ItemEvent
from apps.core import fast_sql
from apps.decisions.events import ProposalEvent
from apps.decisions.models import PENDING, Proposal
from apps.hives import ledger
from apps.hives.agents import roster
from apps.hives.events import AgentEvent, CredentialEvent, HiveEvent, ModelEvent
from apps.hives.models import Agent
from apps.hives.schemas import SpendingOut
from apps.hives.vocabulary import Rank, State
from apps.inbox import kinds
from apps.inbox.needs import Kind
from apps.llm import embeddings
from apps.memory.events import ConsolidationEvent, MemoryEvent
from apps.ops import health
from apps.panel.regions import Parameters, hive_titles, region, shared
from apps.permission_requests.events import PermissionEvent
from apps.runs.board import active_runs
from apps.runs.events import BaseEvent, RunEvent, StepAnswered, StepAsked, StepEvent

INBOX_TOPICS = (
    *(ProposalEvent, MemoryEvent, ItemEvent, RunEvent, StepAsked, StepAnswered),
    *(PermissionEvent, CredentialEvent, HiveEvent, BaseEvent),
)
MEMORY_TOPICS = (MemoryEvent, HiveEvent)
RUN_TOPICS = (RunEvent, StepEvent, HiveEvent)


@shared
def agent_states(viewer: Agent) -> list[tuple[Agent, State, str | None]]:
    """The hive's agents, the busiest first, with what each is busy with. People are left out."""
    clauses = "WHERE hive_id = %s AND removed_at IS NULL AND person_id IS NULL ORDER BY id"
    agents = fast_sql.select(Agent, clauses, viewer.hive_id, without=("persona", "write_policy_given"))
    order = {state: place for place, state in enumerate(State)}
    return sorted(roster.states(viewer.hive, agents), key=lambda each: order[each[1]])


@shared
def waiting_kinds(viewer: Agent) -> list[tuple[Kind, int]]:
    return [] if viewer.hive.archived else kinds.counts(viewer)


@region(*INBOX_TOPICS, personal=True)
def badge(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"count": sum(count for _, count in waiting_kinds(viewer))}


@region(AgentEvent, ProposalEvent, ConsolidationEvent, *RUN_TOPICS)
def summary(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    hive, policy = viewer.hive, viewer.hive.policy
    spent = SpendingOut.model_validate(ledger.today(hive))
    agents = agent_states(viewer)
    return {
        "agents": len(agents),
        "working": sum(state == State.WORKING for _, state, _ in agents),
        "runs": active_runs(hive).count(),
        "open": Proposal.objects.filter(hive=hive, status__in=PENDING).count(),
        "spent": spent,
        "share": max(spent.priced_usd / (policy.daily_usd or 1), spent.tokens / (policy.daily_tokens or 1)),
    }


@region(ModelEvent, HiveEvent, ConsolidationEvent)
def faults(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {
        "model": viewer.hive.policy.model and ledger.today(viewer.hive).failure,
        "embedder": embeddings.model_name() and embeddings.trouble(),
        "disk": viewer.has(Rank.ADMIN) and health.disk_warning(),
    }


@region(HiveEvent, AgentEvent, personal=True)
def switcher(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    titles = hive_titles(viewer)
    return {
        "rank": viewer.rank,
        "title": titles[viewer.hive.slug],
        "titles": dict(sorted(titles.items(), key=lambda each: each[1].casefold())),
    }


SHELL = (switcher, badge, summary, faults)
