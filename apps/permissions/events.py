from typing import Any

from apps.hives.events.changes import Change
from apps.permissions.event_types import AboutRequest
from apps.permissions.models import PermissionRequest


def about_request(change: Change, event_type: type[AboutRequest], request: PermissionRequest, **fields: Any) -> None:
    run = request.step.run_id if request.step else None
    event = event_type(label=request.label, asker=request.asker_name, excerpt=request.action, run=run, **fields)
    change.emit(event, request.id, audience=[request.asker.member.scope])
