import json
from datetime import datetime
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, computed_field, model_validator

from apps.backlog import cron
from apps.backlog.models import ItemStatus
from apps.core.fields import Content, Input, Line, Output, Several, TimeZone, at_most, storable
from apps.core.messages import Message, mention
from apps.core.paging import PageQuery
from apps.hives.schemas import Priced
from apps.runs.options import DoneWhen
from apps.runs.repositories.schemas import DeliveryOut, Repository

MOST_IMPORTED = 1000


def _priority(value: Any) -> Any:
    """Trackers write a priority as P1."""
    if isinstance(value, bool):
        raise ValueError("must be a number from 0, the most urgent, to 4")
    return value.strip().upper().removeprefix("P") if isinstance(value, str) else value


Priority = Annotated[int, Field(ge=0, le=4, description="0 is the most urgent."), BeforeValidator(_priority)]
Cron = Annotated[str, Field(max_length=200), BeforeValidator(storable), AfterValidator(cron.normal)]
NewCron = Annotated[Cron, AfterValidator(cron.without_long_steps)]
Document = Annotated[str, BeforeValidator(storable), BeforeValidator(at_most(2**20, "characters"))]


class ItemIn(Input):
    objective: Content
    done_when: DoneWhen = []
    title: Line | None = Field(None, description="By default the objective's first line.")
    priority: Priority = 2
    after: Several[Line] = Field([], description="The items that must be done first, such as T-3.")
    repository: Repository | None = None
    run_options: dict[str, Any] = Field({}, description="Any fields of a run. The flow is `queen` by default.")


class ItemChanges(Input):
    """Only what is given changes."""

    objective: Content | None = None
    done_when: DoneWhen | None = Field(None, description="Replaces the list.")
    title: Line | None = None
    priority: Priority | None = None
    after: Several[Line] | None = Field(None, description="Replaces the list.")
    repository: Repository | None = Field(None, description="Null removes it.")
    run_options: dict[str, Any] | None = Field(None, description="Replaces them all.")
    status: ItemStatus | None = Field(None, description="`ready` accepts or retries it. Also `done` or `dropped`.")


class Move(Input):
    """The item takes the priority of its new neighbour."""

    above: Line | None = None
    below: Line | None = None

    @model_validator(mode="after")
    def _one_neighbour(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError(
                Message("give either ", mention("above"), " or ", mention("below"), ", naming another item")
            )
        return self


class ItemQuery(PageQuery):
    status: ItemStatus | None = None
    repository: Repository | None = None
    open: bool = Field(False, description="Leave out what is done or dropped.")


class WholeCost(Priced):
    calls: int
    runs: list[str] = Field(description="The labels of the runs that it adds up.")

    @computed_field(description="Such as `$1.20 and 3 calls of unknown cost`.")  # type: ignore[prop-decorator]
    @property
    def in_words(self) -> str:
        return super().in_words if self.calls or self.cost_usd != 0 else "no usage reported"


class ItemOut(Output):
    id: UUID
    label: str
    title: str
    objective: str
    done_when: list[str]
    priority: int
    after: list[str] = Field(description="Labels.")
    repository: str | None
    run_options: dict[str, Any]
    status: ItemStatus
    reason: str | None = Field(description="Why it is not moving, and what would move it.")
    run: UUID | None = Field(description="Its latest run.")
    run_label: str | None
    cost: WholeCost | None = Field(description="Of all its runs: the first, and each retry, send-back and recheck.")
    delivery: DeliveryOut | None = Field(None, description="Of its latest run's change.")
    pull_request: str | None = Field(description="The address of its pull request, if one was opened.")
    author: str
    source_url: str | None
    created_at: datetime
    changed_at: datetime

    @property
    def options_as_text(self) -> str:
        return json.dumps(self.run_options, ensure_ascii=False) if self.run_options else ""


class IssueIn(Input):
    url: Annotated[str, StringConstraints(pattern=r"^https?://[\w.:-]+/[\w.-]+/[\w.-]+/issues/\d+$", max_length=300)]
    title: Document
    body: Document = ""
    priority: Priority | None = None


class ImportIn(Input):
    checklist: Document | None = Field(None, description="Markdown. Each open box becomes an item.")
    issues: Annotated[list[IssueIn], BeforeValidator(at_most(MOST_IMPORTED, "issues"))] | None = None
    plan: Line | None = Field(None, description="A run. Each sub-task of its plan becomes an item.")
    decision: Line | None = Field(None, description="A council or a proposal. Carrying it out becomes an item.")
    in_order: bool = Field(False, description="Each item comes after the one before it.")
    dry_run: bool = Field(False, description="Answers as the import would, and changes nothing.")
    priority: Priority = 2
    repository: Repository | None = None
    run_options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(each is not None for each in (self.checklist, self.issues, self.plan, self.decision)) != 1:
            raise ValueError("give exactly one of checklist, issues, plan and decision")
        return self


class ImportedItems(Output):
    added: list[ItemOut]
    existing: list[ItemOut] = Field(description="Those that an earlier import made.")
    notes: list[str]


class Timing(Input):
    cron: NewCron = Field(description="Minute, hour, day of the month, month and day of the week.")
    time_zone: TimeZone | None = Field(None, description="By default the hive's.")


class ScheduleIn(Timing):
    item: ItemIn
    paused: bool = False


class ScheduleChanges(Input):
    cron: NewCron | None = None
    item: ItemIn | None = Field(None, description="Replaces the whole item.")
    time_zone: TimeZone | None = Field(None, description="Null goes back to the hive's.")
    paused: bool | None = None


class ScheduleOut(Output):
    id: UUID
    label: str
    title: str
    cron: str
    time_zone: str
    item: ItemIn
    paused: bool
    in_words: str = Field(description="The cron line as a sentence.")
    next_at: datetime | None = Field(description="Null while it is paused.")
    next_times: list[str] = Field(description="The next three times in words, in its time zone.")
    last_at: datetime | None
    skipped: str | None = Field(description="Why it added nothing the last time that it was due.")


class AutoMergeIn(Input):
    repository: Repository
    pull_request: bool = Field(False, description="Its items open pull requests in place of merging.")


class AutoMergeOut(Output):
    repository: str
    pull_request: bool
    allowed_by: str
    allowed_at: datetime
