"""Get, list and wait for permission requests. Every read first closes those that are due."""

from datetime import timedelta
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from apps.hives.agents.presence import Activity
from apps.hives.database import paging
from apps.hives.events import waiting
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import State
from apps.memory.briefings.layout import Item, Section
from apps.permissions import closing, queries
from apps.permissions.models import PermissionRequest, PermissionStatus
from apps.permissions.schemas import PermissionOut, PermissionQuery

BRIEFED_FOR = timedelta(days=7)
MOST_BRIEFED = 10


def get(reader: Agent, reference: str | UUID) -> PermissionRequest:
    closing.close_due(reader.hive_id)
    return queries.find(reader, reference)


async def wait_for(reader: Agent, reference: str | UUID, seconds: float) -> PermissionRequest:
    return await waiting.until(
        reader, seconds, lambda: get(reader, reference), lambda request: request.status != PermissionStatus.OPEN
    )


def listing(reader: Agent, query: PermissionQuery) -> paging.Page[PermissionOut]:
    closing.close_due(reader.hive_id)
    filters = {"status": query.status, "asker_name__iexact": query.asker}
    requests = queries.visible(reader).filter(**{name: value for name, value in filters.items() if value})
    rows, cursor = paging.cut(requests, query, "-number")
    return paging.Page[PermissionOut](items=[PermissionOut.model_validate(row) for row in rows], next=cursor)


def own_requests(reader: Agent) -> Section:
    """For an agent that was away when the answer came. What a step asked for holds for that attempt alone."""
    requests = PermissionRequest.objects.filter(asker=reader)
    if requests.exists():  # Every step's prompt has a briefing, and most agents never ask.
        closing.close_due(reader.hive_id)
        recent = Q(closed_at=None) | Q(closed_at__gt=timezone.now() - BRIEFED_FOR)
        items = [_item(request) for request in requests.filter(recent).order_by("-number")[:MOST_BRIEFED]]
    else:
        items = []
    return Section("Your permission requests", items)


def _item(request: PermissionRequest) -> Item:
    answered = request.status in (PermissionStatus.APPROVED, PermissionStatus.REFUSED)
    outcome = f"{request.status} by {request.closed_by} (human)" if answered else f"{request.status}, so not approved"
    scope = ", for one attempt at one step" if request.step_id else ""
    words = f" Reason: {request.reason}" if request.reason else ""
    return Item(f"[{request.label}] {outcome}{scope}:", f"“{request.action}”{words}")


def askers(hive: Hive) -> dict[int, Activity]:
    return {
        request.asker_id: Activity(State.WAITING, f"{request.label} · For permission")
        for request in queries.awaiting_answer(hive).only("number", "asker")
    }
