"""Where a run's change lives: the base that it builds on, and the branch that holds it."""

from uuid import UUID

from apps.hives.errors import Forbidden
from apps.hives.events.changes import changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.runs import queries
from apps.runs.event_types import CheckedOut
from apps.runs.events import about_run
from apps.runs.models import Run
from apps.runs.repositories.schemas import Checkout


def record(actor: Agent, reference: str | UUID, spec: Checkout) -> Run:
    """The first word on each stands, so that all the run's steps build on one commit."""
    actor.require(Rank.WORKER, "say where a run's change lives")
    with changing(actor) as change:
        run = queries.find(actor, reference)
        new = {name: value for name, value in spec if value and getattr(run, name) is None}
        if not new:
            return run
        if not actor.is_queen and not run.steps.filter(lineage__contains=[{"agent_id": actor.id}]).exists():
            raise Forbidden("not_your_run", f"{actor.name} has claimed no step of {run.label}.")
        vars(run).update(new)
        run.save(update_fields=list(new))
        about_run(change, run, CheckedOut(base=run.base, branch=run.branch))
    return run
