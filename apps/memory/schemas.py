from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field

from apps.hives.database.paging import PageQuery
from apps.hives.fields import Content, Input, Json, Label, Line, Name, Output, Prose, Seconds, Several, Share, at_most
from apps.hives.schemas import EventOut, HiveOut, SpendingOut
from apps.hives.vocabulary import Kind, Word, fold
from apps.memory.models import Pin, Progress, Status

MAX_BATCH = 500


def _in_utc(moment: datetime) -> datetime:
    if not 1000 <= moment.year < 9999:
        raise ValueError("is not a plausible date")
    return moment.astimezone(UTC)


def _date_text(value: Any) -> Any:
    """A bare number, such as 2024, would otherwise be read as seconds since 1970."""
    if isinstance(value, datetime) or (isinstance(value, str) and "-" in value.strip()[1:]):
        return value.strip() if isinstance(value, str) else value
    raise ValueError("must be a time with a zone, such as 2026-01-31T09:00:00Z")


Moment = Annotated[AwareDatetime, BeforeValidator(_date_text), AfterValidator(_in_utc)]


class EntryIn(Input):
    kind: Kind
    content: Content
    key: Line | None = None
    data: Json = None
    tags: Several[Label] | None = None
    to: Several[Name] | None = Field(
        None, max_length=100, description="Agents' names, `humans`, or `all` for a broadcast."
    )
    thread: Line | None = None
    session: Line | None = None
    confidence: Share | None = Field(None, description="0.8 by default.")
    cites: Several[Line] | None = None
    observed_at: Moment | None = None
    ttl_seconds: Seconds | None = None


class BatchIn(Input):
    entries: Annotated[list[EntryIn], BeforeValidator(at_most(MAX_BATCH, "entries"))]


class Reason(Input):
    reason: Prose | None = None


class Wording(Input):
    content: Content


class Answer(Output):
    id: UUID
    content: str
    author: str = Field(validation_alias="author_name")


class EntryOut(Output):
    id: UUID
    label: str
    kind: Kind
    key: str | None
    content: str
    data: Any
    tags: list[str]
    author: str
    author_human: bool
    to: list[str]
    thread: str | None
    session: str | None
    confidence: float
    status: Status
    ratified: bool
    pinned: bool
    pin: Pin | None
    confirmations: int
    objector: str | None = Field(description="Who disputed or retracted it.")
    objection: str | None
    cites: list[UUID]
    sources: list[UUID]
    superseded_by: UUID | None
    consolidated_into: UUID | None
    answer: Answer | None = Field(description="A human's answer, for a question.")
    observed_at: datetime
    created_at: datetime
    ttl_seconds: float | None
    expires_at: datetime | None
    warnings: list[str] = Field([], description="What a write could not do, although it succeeded.")


class Entries(Output):
    items: list[EntryOut]


class EntryQuery(PageQuery):
    kind: Kind | None = None
    key: Line | None = None
    tag: Label | None = None
    author: Name | None = None
    thread: Line | None = None
    to: Name | None = None
    pinned: bool | None = None
    status: Annotated[Status | Literal["all"], BeforeValidator(fold)] | None = None


class Told(Output):
    agent: str
    via: str
    at: datetime


class History(Output):
    versions: list[EntryOut] = Field(description="Every entry under its key, latest observation first.")
    events: list[EventOut]
    told: list[Told]


class Scope(Word):
    OWN = "own"
    FEDERATED = "federated"


class RecallQuery(Input):
    q: Content
    limit: int = Field(10, ge=1, le=500)
    scope: Scope = Scope.OWN


class Hit(EntryOut):
    score: float = 0


class Recalled(Output):
    items: list[Hit]
    method: Literal["words", "words+meaning"]
    partial: bool = Field(description="A shard of the search index did not answer, so entries may be missing.")
    notice: str | None


class BriefingQuery(Input):
    q: Prose | None = None
    tag: Label | None = None
    max_chars: int = Field(9000, ge=100, le=1_000_000)
    agent: Name | None = Field(None, description="For humans and queens: that agent's briefing, as it would get it.")


class Briefing(Output):
    text: str
    entries: list[UUID]
    omitted: int


class Question(Input):
    question: Content


class Reply(Output):
    answer: str
    known: bool
    citations: list[UUID]
    method: Literal["model", "extractive"]
    notice: str | None


class ConsolidationIn(Input):
    dry_run: bool = False


class Draft(Output):
    content: str
    tags: list[str]
    sources: list[UUID]


class ConsolidationOut(Output):
    id: UUID
    label: str
    status: Progress
    method: Literal["model", "extractive"]
    model: str | None
    trigger: str
    requested_by: str
    dry_run: bool
    summaries: list[UUID]
    preview: list[Draft]
    detail: str | None
    created_at: datetime
    finished_at: datetime | None


class MemoryCounts(Output):
    active: int
    pinned: int
    stale: int
    unembedded: int


class HiveDetail(HiveOut):
    memory: MemoryCounts
    spent_today: SpendingOut


class Spec(Output):
    markdown: str
    warnings: list[str]
