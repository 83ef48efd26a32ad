from apps.backlog.models import ItemStatus
from apps.hives.events import EventType


class ItemEvent(EventType):
    label: str
    title: str
    status: ItemStatus


class ItemAdded(ItemEvent, name="item.added"):
    phrase = "added the item"


class ItemEdited(ItemEvent, name="item.edited"):
    phrase = "edited"
    fields: list[str]


class ItemStatusChanged(ItemEvent, name="item.status_changed"):
    phrase = "gave the status {status} to"
    previous: ItemStatus
    reason: str | None
    run: str | None


class ScheduleEvent(EventType):
    label: str
    title: str


class ScheduleAdded(ScheduleEvent, name="schedule.added"):
    phrase = "added the schedule"


class ScheduleEdited(ScheduleEvent, name="schedule.edited"):
    phrase = "edited the schedule"
    fields: list[str]


class ScheduleRemoved(ScheduleEvent, name="schedule.removed"):
    phrase = "removed the schedule"


class ScheduleFired(ScheduleEvent, name="schedule.fired"):
    phrase = "added {item} from the schedule"
    item: str


class ScheduleSkipped(ScheduleEvent, name="schedule.skipped"):
    phrase = "skipped a turn of the schedule"
    cause: str


class AutoMergeEvent(EventType):
    repository: str


class AutoMergeAllowed(AutoMergeEvent, name="auto_merge.allowed"):
    phrase = "let passing changes go on by themselves in {repository}"
    pull_request: bool = False


class AutoMergeEnded(AutoMergeEvent, name="auto_merge.ended"):
    phrase = "ended merging by itself in {repository}"
