from datetime import datetime
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from apps.hives.errors import NotFound
from apps.hives.models import Agent, Hive
from apps.permissions.models import PermissionRequest, PermissionStatus
from apps.runs.models import StepStatus

STILL_WANTED = Q(step=None) | Q(step__status=StepStatus.RUNNING, step__attempt=F("attempt"))


def visible(reader: Agent) -> QuerySet[PermissionRequest]:
    """A command can hold a secret, so other workers do not see it."""
    requests = PermissionRequest.objects.filter(hive_id=reader.hive_id)
    return requests if reader.member.sees_all else requests.filter(asker=reader)


def find(reader: Agent, reference: str | UUID) -> PermissionRequest:
    if request := visible(reader).filter(PermissionRequest.called(reference)).first():
        return request
    raise NotFound("permission_not_found", f"This hive has no permission request {str(reference)[:60]!r}.")


def unclosed() -> QuerySet[PermissionRequest]:
    return PermissionRequest.objects.filter(status=PermissionStatus.OPEN).order_by("deadline", "number")


def awaiting_answer(hive: Hive) -> QuerySet[PermissionRequest]:
    return unclosed().filter(STILL_WANTED, hive=hive, deadline__gt=timezone.now())


def due(now: datetime) -> QuerySet[PermissionRequest]:
    """Open in name only: the deadline has passed, or the attempt that asked is over."""
    return unclosed().filter(Q(deadline__lte=now) | ~STILL_WANTED, hive__archived_at=None)
