"""The regions that every page of a hive has."""

from typing import Any

from apps.decisions.models import PENDING, Proposal
from apps.hives.agents import presence
from apps.hives.model_calls import spending
from apps.hives.models import Agent
from apps.hives.vocabulary import State
from apps.llm import embeddings
from apps.panel.inbox import Inbox
from apps.panel.regions import Parameters, region
from apps.runs.queries import active

INBOX_TOPICS = ("proposal.", "entry.", "run.", "plan.", "verdict.", "permission.")
RUN_TOPICS = ("run.", "plan.", "step.", "worker.", "review.", "synthesis.", "verdict.", "hive.")


@region(*INBOX_TOPICS, personal=True)
def badge(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"count": Inbox.of(viewer).count()}


@region("agent.", "proposal.", "consolidation.", *RUN_TOPICS)
def summary(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    hive = viewer.hive
    agents = presence.describe(hive, hive.agents.present().filter(person=None).select_related("endpoint"))
    return {
        "agents": len(agents),
        "working": sum(agent.state == State.WORKING for agent in agents),
        "runs": active(hive).count(),
        "open": Proposal.objects.filter(hive=hive, status__in=PENDING).count(),
        "spent": spending.today(hive),
    }


@region("model.", "hive.", "consolidation.")
def faults(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {
        "model": viewer.hive.policy.model and spending.today(viewer.hive).failure,
        "embedder": embeddings.model_name() and embeddings.trouble(),
    }


SHELL = (badge, summary, faults)
