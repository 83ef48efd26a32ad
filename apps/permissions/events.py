from typing import Any

from apps.hives.events.changes import Change
from apps.permissions.models import PermissionRequest


def about_request(change: Change, event_type: str, request: PermissionRequest, **data: Any) -> None:
    change.emit(
        event_type,
        request.id,
        audience=[request.asker.member.scope],
        label=request.label,
        asker=request.asker_name,
        excerpt=request.action,
        run=request.step.run_id if request.step else None,
        **data,
    )
