"""Shut an agent out without removing it."""

from apps.hives.agents import roster
from apps.hives.errors import Conflict
from apps.hives.events.changes import changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank


def revoke_token(actor: Agent, name: str) -> Agent:
    """It keeps its name, policy and seats, and a new token lets it in again."""
    actor.require(Rank.ADMIN, "revoke a token")
    with changing(actor) as change:
        agent = roster.named(actor, name)
        if agent.human:
            raise Conflict("not_an_agent", f"{agent.name} is a human, and only they can revoke their personal tokens.")
        if agent.tokens.all().delete()[0]:
            change.emit("agent.token_revoked", agent.name)
    return agent
