"""The events about permission requests. Their subject is the request's id."""

from datetime import datetime
from uuid import UUID

from apps.hives.events.base import EventType
from apps.permissions.models import PermissionStatus


class AboutRequest(EventType):
    label: str
    asker: str
    excerpt: str
    run: UUID | None


class PermissionRequested(AboutRequest, name="permission.requested"):
    deadline: datetime


class PermissionClosed(AboutRequest):
    reason: str | None


class PermissionApproved(PermissionClosed, name="permission.approved"):
    pass


class PermissionRefused(PermissionClosed, name="permission.refused"):
    pass


class PermissionExpired(PermissionClosed, name="permission.expired"):
    pass


class PermissionCancelled(PermissionClosed, name="permission.cancelled"):
    pass


CLOSINGS: dict[PermissionStatus, type[PermissionClosed]] = {
    PermissionStatus.APPROVED: PermissionApproved,
    PermissionStatus.REFUSED: PermissionRefused,
    PermissionStatus.EXPIRED: PermissionExpired,
    PermissionStatus.CANCELLED: PermissionCancelled,
}
