"""Permission requests: an agent asks, and a human answers."""

from ninja import Query, Router

from apps.api.calls import AgentRequest
from apps.api.parameters import NO_REASON, Waiting
from apps.core.paging import Page
from apps.memory.schemas import Reason
from apps.permission_requests import requests
from apps.permission_requests.models import PermissionRequest
from apps.permission_requests.requests import PermissionApproval, PermissionIn, PermissionOut, PermissionQuery

router = Router(tags=["Permissions"])
ONCE = PermissionApproval()


@router.post("/permissions", operation_id="ask_permission", response={201: PermissionOut})
def ask_permission(request: AgentRequest, body: PermissionIn) -> PermissionRequest:
    """Puts a request in the inbox. An agent may have 20 open."""
    return requests.ask(request.auth, body)


@router.get("/permissions", operation_id="list_permissions", response=Page[PermissionOut])
def list_permissions(request: AgentRequest, query: Query[PermissionQuery]) -> Page[PermissionOut]:
    """Workers see only their own."""
    return requests.page(request.auth, query)


@router.get("/permissions/{permission_id}", operation_id="get_permission", response=PermissionOut)
async def get_permission(request: AgentRequest, permission_id: str, query: Query[Waiting]) -> PermissionRequest:
    """`wait` lasts until it closes. Only the status `approved` allows anything."""
    return await requests.wait_for(request.auth, permission_id, query.wait)


@router.post("/permissions/{permission_id}/approve", operation_id="approve_permission", response=PermissionOut)
def approve_permission(request: AgentRequest, permission_id: str, body: PermissionApproval = ONCE) -> PermissionRequest:
    """A `keepable` request can be approved with `always`."""
    return requests.approve(request.auth, permission_id, body.reason, body.always)


@router.post("/permissions/{permission_id}/refuse", operation_id="refuse_permission", response=PermissionOut)
def refuse_permission(request: AgentRequest, permission_id: str, body: Reason = NO_REASON) -> PermissionRequest:
    """The reason goes to the agent."""
    return requests.refuse(request.auth, permission_id, body.reason)


@router.post("/permissions/{permission_id}/cancel", operation_id="cancel_permission", response=PermissionOut)
def cancel_permission(request: AgentRequest, permission_id: str, body: Reason = NO_REASON) -> PermissionRequest:
    """Its asker withdraws it."""
    return requests.cancel(request.auth, permission_id, body.reason)
