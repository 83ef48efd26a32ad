"""The ruflo side of a hive. A hive that never saw `hive-mind_init`, such as an imported one, works all the same."""

from collections.abc import Iterator
from contextlib import contextmanager

from apps.hives.database import rows
from apps.hives.errors import Conflict
from apps.hives.events.changes import changing
from apps.hives.models import Agent
from apps.mcp.models import RufloHive


@contextmanager
def at_once(actor: Agent) -> Iterator[None]:
    """Holds the hive's lock around several services, so that all of them happen or none.

    It hands out no change: the services number their own events, and events emitted here would collide with them.
    """
    with changing(actor):
        yield


def of(actor: Agent) -> RufloHive:
    hive = actor.hive
    for found in rows.select(RufloHive, "WHERE hive_id = %s", hive.id):
        return found
    return RufloHive(
        hive=hive, queen=actor, queen_alias=actor.name, consensus=hive.strategy, created_at=hive.created_at
    )


def running(actor: Agent) -> RufloHive:
    state = of(actor)
    if not state.running:
        raise Conflict("shut_down", "The hive-mind is shut down. Call hive-mind_init first.")
    return state


def queen(state: RufloHive) -> Agent | None:
    return state.queen if state.queen.is_queen and not state.queen.removed_at else None
