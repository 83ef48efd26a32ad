"""The kinds of step that wait in a hive, from one cheap query. It spares most claims a look at every run."""

from typing import NamedTuple

from apps.hives.database import rows
from apps.hives.models import Agent
from apps.runs.models import RunStatus, StepStatus
from apps.runs.repositories.schemas import Offer
from apps.runs.steps.kinds import KINDS, Taker

WAITING = f"""
    SELECT DISTINCT step.kind, step.seat, run.repository FROM runs_step AS step JOIN runs_run AS run ON run.id = run_id
    WHERE step.status = '{StepStatus.PENDING}' AND run.status = '{RunStatus.RUNNING}' AND run.hive_id = %s
"""


class Opening(NamedTuple):
    kind: str
    seat: str | None
    repository: str | None

    def suits(self, agent: Agent, offer: Offer) -> bool:
        """Two programs may share a token, so it is this claim that must list the ability and the repository."""
        able = KINDS[self.kind].taker != Taker.MACHINE or self.kind in offer.abilities
        at_hand = not (self.repository and offer.repositories) or self.repository in offer.repositories
        return able and at_hand and self.seat in (None, agent.name)


def of_hive(hive_id: int) -> list[Opening]:
    return [Opening(*row) for row in rows.fetch(WAITING, hive_id)]


def any_suits(agent: Agent, offer: Offer, found: list[Opening]) -> bool:
    return any(opening.suits(agent, offer) for opening in found)
