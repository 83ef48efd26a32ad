from uuid import UUID

from django.db.models import Q, QuerySet

from apps.hives.errors import NotFound
from apps.hives.models import Agent, Hive
from apps.runs.models import ACTIVE, Run, RunStatus, Step


def find(reader: Agent, reference: str | UUID) -> Run:
    if run := Run.objects.filter(Run.called(reference), hive_id=reader.hive_id).first():
        return run
    raise NotFound("run_not_found", f"This hive has no run {str(reference)[:60]!r}.")


def find_step(reader: Agent, reference: str | UUID) -> Step:
    try:
        return Step.objects.get(id=UUID(str(reference)), run__hive_id=reader.hive_id)
    except (ValueError, Step.DoesNotExist):
        raise NotFound("step_not_found", f"This hive has no step {str(reference)[:60]!r}.") from None


def active(hive: Hive) -> QuerySet[Run]:
    return Run.objects.filter(hive=hive, status__in=ACTIVE).order_by("number")


def needing_human(hive: Hive) -> QuerySet[Run]:
    """One that waits on a vote is left out: its proposal asks for the human."""
    waiting = Q(status=RunStatus.WAITING, awaited=None) | Q(status=RunStatus.PAUSED, spent_budget__isnull=False)
    return Run.objects.filter(Q(blocked=True) | waiting, hive=hive).order_by("number")
