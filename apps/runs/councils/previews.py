"""Who would sit in a run, and how many calls it would take, before it is started."""

from dataclasses import dataclass

from django.db import transaction

from apps.hives.models import Agent
from apps.runs.control import starting
from apps.runs.flows.index import Flow
from apps.runs.options import RunIn, Settings
from apps.runs.team.personas import RunSeat


@dataclass(frozen=True)
class Preview:
    seats: list[RunSeat]
    warnings: list[str]
    # If every answer is valid at the first try. Unknown for a flow whose steps depend on a plan or on findings.
    calls: int | None
    most_calls: int


def of(actor: Agent, spec: RunIn) -> Preview:
    """Starts the run and takes that back, so the seats and any refusal are exactly those of a real start."""
    with transaction.atomic():
        settings = Settings.model_validate(starting.start(actor, spec).settings)
        transaction.set_rollback(True)
    seats = len(settings.seating)
    # An opening, the rebuttals and a ballot from each seat; then the summing-up and, for an open question, the framing.
    calls = {Flow.COUNCIL: seats * (2 + settings.rounds) + 1 + settings.open, Flow.DECISION: seats}
    return Preview(settings.seating, settings.warnings, calls.get(spec.flow), spec.budget.model_calls)  # type: ignore[call-overload]
