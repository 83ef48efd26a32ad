"""Shut an agent out without removing it."""

from apps.hives.agents import roster
from apps.hives.errors import Conflict
from apps.hives.event_types import TokenRevoked
from apps.hives.events.changes import changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank


def revoke_token(actor: Agent, name: str) -> Agent:
    """It also loses its model, which would go on working and voting for it.

    It keeps its name, policy and seats, and a new token or a model lets it in again.
    """
    actor.require(Rank.ADMIN, "revoke a token")
    with changing(actor) as change:
        agent = roster.named(actor, name)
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
