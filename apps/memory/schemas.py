from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field

from apps.core.fields import Content, Input, Json, Label, Line, Name, Output, Prose, Seconds, Several, Share, at_most
from apps.core.paging import PageQuery, Serial
from apps.hives.schemas import EventOut, HiveOut, SpendingOut
from apps.hives.vocabulary import Kind, Word, fold
from apps.memory.models import EntryStatus, Pin, Progress

MAX_BATCH = 500
# Each of these is a search.
MAX_RELATED = 50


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


# The text that an entry's writer gives. Storing, correcting, masking and erasing all follow this list.
ENTRY_TEXT = ("content", "key", "data", "tags", "thread")


class EntryIn(Input):
    verbatim = ENTRY_TEXT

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
    supersedes: Several[Line] | None = Field(None, description="Ids or labels of the entries that this one replaces.")
    related: bool | None = Field(None, description="Answer with up to 3 live entries on the same matter.")


def _few_searches(entries: list[EntryIn]) -> list[EntryIn]:
    at_most(MAX_RELATED, "that ask what is related")([entry for entry in entries if entry.related])
    return entries


class BatchIn(Input):
    entries: Annotated[list[EntryIn], BeforeValidator(at_most(MAX_BATCH, "entries")), AfterValidator(_few_searches)]


class Reason(Input):
    reason: Prose | None = None


class Wording(Input):
    verbatim = ENTRY_TEXT

    content: Content


class Correction(Wording):
    data: Json = Field(None, description="The old entry's data is not carried over.")


class Objection(Output):
    by: str
    reason: str | None


class Related(Output):
    id: UUID
    label: str
    content: str
    author: str
    observed_at: datetime


class Answer(Output):
    id: UUID
    content: str
    author: str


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
    status: EntryStatus
    ratified: bool
    pinned: bool
    pin: Pin | None
    confirmations: int
    objector: str | None = Field(description="Who disputed or retracted it.")
    objection: str | None
    objections: list[Objection] = Field([], description="Everyone whose dispute a human has yet to settle.")
    correction: bool = Field(False, description="A human wrote it to put another entry right.")
    secret: str | None = Field(None, description="The kind of credential that it seems to hold.")
    newer: list[UUID] = Field([], description="Later live entries on the same matter, the latest first.")
    conflicts_with: list[UUID] = Field([], description="Entries that may contradict it, until a human decides.")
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
    related: list[Related] = Field([], description="For a write that asked: live entries on the same matter.")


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
    status: Annotated[EntryStatus | Literal["all"], BeforeValidator(fold)] | None = None


class Dated(Input):
    since: Line | None = Field(None, description="Observed then or later: a time, or a day in the hive's zone.")
    until: Line | None = Field(None, description="Observed then or earlier. A day counts to its end.")


class BrowseQuery(EntryQuery, Dated):
    q: Content | None = None


class Browsed(Output):
    items: list[EntryOut]
    next: str | None
    notice: str | None


class HistoryQuery(Input):
    limit: int | None = Field(None, ge=1, le=500, description="By default 100 versions and 50 events.")
    versions_cursor: Prose | None = None
    events_cursor: Prose | None = None


class Told(Output):
    agent: str
    via: str
    at: datetime


class History(Output):
    versions: list[EntryOut] = Field(description="Every entry under its key, latest observation first.")
    events: list[EventOut]
    told: list[Told]
    next_versions: str | None = Field(None, description="The `versions_cursor` of the next page.")
    next_events: str | None = Field(None, description="The `events_cursor` of the next page.")


class Scope(Word):
    OWN = "own"
    FEDERATED = "federated"


class RecallQuery(Dated):
    q: Content
    limit: int = Field(10, ge=1, le=500)
    scope: Scope = Scope.OWN
    kind: Kind | None = None
    tag: Label | None = None
    author: Name | None = None
    max_chars: int | None = Field(None, ge=100, le=10**8, description="The most characters of the reply, as JSON.")


class Hit(EntryOut):
    score: float = 0
    restatements: int = Field(0, description="How many other entries say the same, and take no place of their own.")
    restated_by: list[UUID] = Field([], description="The latest 20 of those.")
    truncated: bool = Field(False, description="Its content or data was cut to fit `max_chars`. Get it by its id.")


class Recalled(Output):
    items: list[Hit]
    method: Literal["words", "words+meaning"]
    partial: bool = Field(description="A shard of the search index did not answer, so entries may be missing.")
    notice: str | None
    omitted: int = Field(0, description="How many results did not fit `max_chars`.")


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
    verbatim = ("question",)  # It is searched for, and not stored.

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
    warnings: list[str] = []


class Keep(Word):
    OLDER = "older"
    NEWER = "newer"
    BOTH = "both"


class Settlement(Reason):
    keep: Keep


class ConflictOut(Output):
    id: Serial
    older: EntryOut
    newer: EntryOut
    found_by: Literal["model", "rule"] = Field(description="`rule`: an agent's entry may contradict a human's word.")
    reason: str | None = Field(description="Why it was raised. A model's reason may be wrong.")
    found_at: datetime
    vote: UUID | None = Field(description="The proposal that is deciding it.")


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
