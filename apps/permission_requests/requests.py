"""Permission requests: an agent asks, and only a human's yes approves. Every read first closes those that are due."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.utils import timezone
from pydantic import AliasChoices, Field

from apps.core import paging, statements, transactions
from apps.core.errors import BadInput, Conflict, NotFound, TooMany
from apps.core.fields import Input, Line, Name, Output, Prose, Seconds
from apps.core.paging import PageQuery
from apps.hives import long_poll
from apps.hives.agents.roster import Activity
from apps.hives.changes import Change, changing, upkeep
from apps.hives.models import Agent, Event, Hive
from apps.hives.vocabulary import SERVER, Rank, State
from apps.memory.briefings.layout import Item, Section
from apps.memory.schemas import Reason
from apps.permission_requests.events import CLOSINGS, PermissionRequested, about_request
from apps.permission_requests.models import PermissionRequest, PermissionStatus
from apps.runs.board import find_step
from apps.runs.models import Step, StepStatus

STILL_WANTED = Q(step=None) | Q(step__status=StepStatus.RUNNING, step__attempt=F("attempt"))

MAX_OPEN = 20


BRIEFED_FOR = timedelta(days=7)
MOST_BRIEFED = 10


class PermissionIn(Input):
    action: Line = Field(description="What the agent wants to do, in one line.")
    detail: Prose | None = Field(None, description="The exact command or change. The human sees all of it.")
    step: Line | None = Field(None, description="A step that the caller holds. The request ends with that attempt.")
    timeout_seconds: Seconds = 1800
    keepable: bool = Field(False, description="The asker can remember a yes, so the human may approve it for always.")


class PermissionApproval(Reason):
    always: bool = Field(False, description="The asker is to remember this yes. Only for a `keepable` request.")


class PermissionQuery(PageQuery):
    status: PermissionStatus | None = None
    asker: Name | None = None


class PermissionOut(Output):
    id: UUID
    label: str
    asker: str = Field(validation_alias=AliasChoices("asker_name", "asker"))
    action: str
    detail: str | None
    keepable: bool
    always: bool
    step: UUID | None = Field(validation_alias=AliasChoices("step_id", "step"))
    status: PermissionStatus = Field(description="Only `approved` is a yes.")
    closed_by: str | None
    reason: str | None = Field(description="The human's words, or why it ended without an answer.")
    created_at: datetime
    deadline: datetime
    closed_at: datetime | None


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
    """These are still marked open, although their deadline has passed or the attempt that asked is over."""
    return unclosed().filter(Q(deadline__lte=now) | ~STILL_WANTED, hive__archived_at=None)


def ask(actor: Agent, spec: PermissionIn) -> PermissionRequest:
    actor.require(Rank.WORKER, "ask for permission")
    with changing(actor) as change:
        if awaiting_answer(change.hive).filter(asker=actor).count() >= MAX_OPEN:
            raise TooMany(
                "too_many_requests",
                f"{actor.name} has {MAX_OPEN} open permission requests. Wait for an answer, or cancel one.",
                retry_after=60,
            )
        step = _held(actor, spec.step) if spec.step else None
        request = PermissionRequest.objects.create(
            hive=change.hive,
            number=change.next_number("permission"),
            asker=actor,
            asker_name=actor.name,
            step=step,
            attempt=step.attempt if step else None,
            action=spec.action,
            detail=spec.detail,
            keepable=spec.keepable,
            created_at=change.now,
            deadline=change.now + timedelta(seconds=spec.timeout_seconds),
        )
        about_request(change, PermissionRequested, request, deadline=request.deadline)
    return request


def _held(actor: Agent, reference: str) -> Step:
    step = find_step(actor, reference)
    if (step.status, step.agent_id) != (StepStatus.RUNNING, actor.id):
        raise Conflict("stale_attempt", f"{actor.name} does not hold this step. Stop working on it, and claim another.")
    return step


def approve(actor: Agent, reference: str | UUID, reason: str | None, always: bool = False) -> PermissionRequest:
    actor.require(Rank.QUEEN, "approve a permission request", human=True)
    if always and not (request := find(actor, reference)).keepable:
        raise BadInput("invalid_input", f"The asker of {request.label} cannot remember a yes. Approve it this once.")
    return _settle(actor, reference, PermissionStatus.APPROVED, reason, always)


def refuse(actor: Agent, reference: str | UUID, reason: str | None) -> PermissionRequest:
    actor.require(Rank.QUEEN, "refuse a permission request", human=True)
    return _settle(actor, reference, PermissionStatus.REFUSED, reason)


def cancel(actor: Agent, reference: str | UUID, reason: str | None) -> PermissionRequest:
    if find(actor, reference).asker_id != actor.id:
        actor.require(Rank.QUEEN, "cancel another's permission request", human=True)
    return _settle(actor, reference, PermissionStatus.CANCELLED, reason)


def _settle(
    actor: Agent, reference: str | UUID, status: PermissionStatus, reason: str | None, always: bool = False
) -> PermissionRequest:
    with changing(actor) as change:
        _close_due(change)
        request = find(actor, reference)
        if request.status == PermissionStatus.OPEN:
            request.always = always
            _close(change, request, status, reason)
    if (request.status, request.closed_by, request.reason, request.always) != (status, actor.name, reason, always):
        transactions.commit()  # An expiry that this call noticed is kept.
        raise Conflict("permission_closed", f"{request.label} is {request.status} already, and that cannot change.")
    return request


def close_due(hive_id: int) -> None:
    if due(timezone.now()).filter(hive_id=hive_id).exists():
        with upkeep(hive_id) as change:
            _close_due(change)


def _close_due(change: Change) -> None:
    with change.acting_as(SERVER):
        for request in due(change.now).filter(hive=change.hive):
            if request.deadline <= change.now:
                _close(change, request, PermissionStatus.EXPIRED, "Nobody answered in time.")
            else:
                _close(change, request, PermissionStatus.CANCELLED, "The attempt that asked has ended.")


def cancel_with_run(change: Change, event: Event) -> None:
    _cancel_all(change, "The run was stopped.", step__run_id=event.subject)


def cancel_with_hive(change: Change, event: Event) -> None:
    _cancel_all(change, "The hive was stopped.")


def cancel_with_agent(change: Change, event: Event) -> None:
    _cancel_all(change, "The agent was removed.", asker_name=event.subject)


def _cancel_all(change: Change, reason: str, **which: str) -> None:
    for request in unclosed().filter(hive=change.hive, **which):
        _close(change, request, PermissionStatus.CANCELLED, reason)


def _close(change: Change, request: PermissionRequest, status: PermissionStatus, reason: str | None) -> None:
    request.status, request.reason = status, reason
    request.closed_by, request.closed_at = change.actor_name, change.now
    request.save(update_fields=["status", "always", "reason", "closed_by", "closed_at"])
    about_request(change, CLOSINGS[status], request, reason=reason)


async def wait_for(reader: Agent, reference: str | UUID, seconds: float) -> PermissionRequest:
    def look() -> PermissionRequest:
        close_due(reader.hive_id)
        return find(reader, reference)

    return await long_poll.until(reader, seconds, look, lambda request: request.status != PermissionStatus.OPEN)


def page(reader: Agent, query: PermissionQuery) -> paging.Page[PermissionOut]:
    close_due(reader.hive_id)
    filters = {"status": query.status, "asker_name__iexact": query.asker}
    requests = visible(reader).filter(**{name: value for name, value in filters.items() if value})
    rows, cursor = paging.cut(requests, query, "-number")
    return paging.Page[PermissionOut](items=[PermissionOut.model_validate(row) for row in rows], next=cursor)


def own_requests(reader: Agent) -> Section:
    """This tells an agent that was away of the answers. What a step asked for holds for that attempt alone."""
    requests = PermissionRequest.objects.filter(asker=reader)
    if requests.exists():  # Every step's prompt has a briefing, and most agents never ask.
        close_due(reader.hive_id)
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


@statements.rows()
def _asked(hive: Hive) -> QuerySet[PermissionRequest, Any]:
    return awaiting_answer(hive).values_list("asker", "number")


def askers(hive: Hive) -> dict[int, Activity]:
    prefix = PermissionRequest.PREFIX
    return {agent: Activity(State.WAITING, f"{prefix}-{number} · For permission") for agent, number in _asked(hive)}
