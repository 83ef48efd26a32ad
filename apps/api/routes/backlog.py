"""The backlog, its schedules, and which repositories merge by themselves."""

from ninja import Query, Router

from apps.api.calls import AgentRequest
from apps.backlog import auto_merge, dispatch, imports, item_list, items, progress, schedules
from apps.backlog.models import AutoMerge
from apps.backlog.schemas import (
    AutoMergeIn,
    AutoMergeOut,
    ImportedItems,
    ImportIn,
    ItemChanges,
    ItemIn,
    ItemOut,
    ItemQuery,
    Move,
    ScheduleChanges,
    ScheduleIn,
    ScheduleOut,
)
from apps.core.paging import Page, PageQuery
from apps.runs.repositories.schemas import Repository

router = Router(tags=["Backlog"])


@router.post("/backlog", operation_id="add_item", response={201: ItemOut})
def add_item(request: AgentRequest, body: ItemIn) -> ItemOut:
    """A worker's item is only `proposed`, until a human queen accepts it."""
    return item_list.item(request.auth.hive, items.add(request.auth, body))


@router.get("/backlog", operation_id="list_items", response=Page[ItemOut])
def list_items(request: AgentRequest, query: Query[ItemQuery]) -> Page[ItemOut]:
    """In the order in which they start: by priority, then by age or as they were moved."""
    return item_list.listing(request.auth, query)


@router.post("/backlog/import", operation_id="import_items", response=ImportedItems)
def import_items(request: AgentRequest, body: ImportIn) -> ImportedItems:
    """All or nothing. What an earlier import made is not made again."""
    return imports.bring_in(request.auth, body)


@router.get("/backlog/{item_id}", operation_id="get_item", response=ItemOut)
def get_item(request: AgentRequest, item_id: str) -> ItemOut:
    """One item, with its `status`, its `reason` and its `run`."""
    return item_list.item(request.auth.hive, items.find(request.auth, item_id))


@router.patch("/backlog/{item_id}", operation_id="edit_item", response=ItemOut)
def edit_item(request: AgentRequest, item_id: str, body: ItemChanges) -> ItemOut:
    """Changes the given fields. Once it has started, only its title, priority and status may change."""
    return item_list.item(request.auth.hive, items.edit(request.auth, item_id, body))


@router.delete("/backlog/{item_id}", operation_id="drop_item", response=ItemOut)
def drop_item(request: AgentRequest, item_id: str) -> ItemOut:
    """Stops its run. The item stays on record as `dropped`."""
    return item_list.item(request.auth.hive, items.drop(request.auth, item_id))


@router.post("/backlog/{item_id}/accept", operation_id="accept_item", response=ItemOut)
def accept_item(request: AgentRequest, item_id: str) -> ItemOut:
    """Accepts a proposed item."""
    return item_list.item(request.auth.hive, items.accept(request.auth, item_id))


@router.post("/backlog/{item_id}/retry", operation_id="retry_item", response=ItemOut)
def retry_item(request: AgentRequest, item_id: str) -> ItemOut:
    """Starts it again from nothing."""
    return item_list.item(request.auth.hive, items.retry(request.auth, item_id))


@router.post("/backlog/{item_id}/reopen", operation_id="reopen_item", response=ItemOut)
def reopen_item(request: AgentRequest, item_id: str) -> ItemOut:
    """Opens a done or dropped item again. It goes on from its unmerged change, or else starts anew."""
    return item_list.item(request.auth.hive, progress.reopen(request.auth, item_id))


@router.post("/backlog/{item_id}/start", operation_id="start_item", response=ItemOut)
def start_item(request: AgentRequest, item_id: str) -> ItemOut:
    """Starts a ready item at once, even while the checks fail on its repository's base."""
    return item_list.item(request.auth.hive, dispatch.start(request.auth, item_id))


@router.post("/backlog/{item_id}/done", operation_id="finish_item", response=ItemOut)
def finish_item(request: AgentRequest, item_id: str) -> ItemOut:
    """For work that was done or merged some other way."""
    return item_list.item(request.auth.hive, items.finish(request.auth, item_id))


@router.post("/backlog/{item_id}/move", operation_id="move_item", response=ItemOut)
def move_item(request: AgentRequest, item_id: str, body: Move) -> ItemOut:
    """Puts it above or below another item, whose priority it takes."""
    return item_list.item(request.auth.hive, items.move(request.auth, item_id, body))


@router.post("/schedules", operation_id="add_schedule", response={201: ScheduleOut})
def add_schedule(request: AgentRequest, body: ScheduleIn) -> ScheduleOut:
    """Adds its item at the times of a cron line."""
    return schedules.present(request.auth.hive, schedules.add(request.auth, body))


@router.get("/schedules", operation_id="list_schedules", response=Page[ScheduleOut])
def list_schedules(request: AgentRequest, query: Query[PageQuery]) -> Page[ScheduleOut]:
    """Each with its next times, also in words."""
    return schedules.listing(request.auth, query)


@router.get("/schedules/{schedule_id}", operation_id="get_schedule", response=ScheduleOut)
def get_schedule(request: AgentRequest, schedule_id: str) -> ScheduleOut:
    """One schedule."""
    return schedules.present(request.auth.hive, schedules.find(request.auth, schedule_id))


@router.patch("/schedules/{schedule_id}", operation_id="edit_schedule", response=ScheduleOut)
def edit_schedule(request: AgentRequest, schedule_id: str, body: ScheduleChanges) -> ScheduleOut:
    """Changes the given fields, or pauses it."""
    return schedules.present(request.auth.hive, schedules.edit(request.auth, schedule_id, body))


@router.delete("/schedules/{schedule_id}", operation_id="remove_schedule", response=ScheduleOut)
def remove_schedule(request: AgentRequest, schedule_id: str) -> ScheduleOut:
    """The items that it added stay."""
    return schedules.remove(request.auth, schedule_id)


@router.get("/auto-merge", operation_id="list_auto_merge", response=Page[AutoMergeOut])
def list_auto_merge(request: AgentRequest) -> dict[str, object]:
    """The repositories whose items may go ahead by themselves."""
    return {"items": list(auto_merge.allowed_in(request.auth.hive)), "next": None}


@router.post("/auto-merge", operation_id="allow_auto_merge", response={201: AutoMergeOut})
def allow_auto_merge(request: AgentRequest, body: AutoMergeIn) -> AutoMerge:
    """Its items then merge by themselves, one at a time, when the checks and the review both pass."""
    return auto_merge.allow(request.auth, body)


@router.delete("/auto-merge/{repository}", operation_id="end_auto_merge", response=AutoMergeOut)
def end_auto_merge(request: AgentRequest, repository: Repository) -> AutoMerge:
    """Its items wait for a human again."""
    return auto_merge.end(request.auth, repository)
