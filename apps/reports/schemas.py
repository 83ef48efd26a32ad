from datetime import date, datetime
from uuid import UUID

from pydantic import Field

from apps.backlog.work import WorkOut
from apps.core.fields import Input, Line, Output
from apps.hives.schemas import Priced
from apps.inbox.needs import NeedOut
from apps.runs.repositories.schemas import Merged


class ReportQuery(Input):
    since: Line | None = Field(None, description="Such as 24h, friday or 2026-01-31. By default seven days earlier.")
    until: Line | None = Field(None, description="By default now. A day is included whole.")


class Cost(Priced):
    calls: int
    tokens: int


class DayCost(Cost):
    day: date


class ModelCost(Cost):
    model: str | None = Field(description="Null where no model was named.")


class AgentCost(Cost):
    agent: str | None = Field(description="Null for the server's own calls, and for what release 0.1.0 booked.")


class Costs(Cost):
    by_day: list[DayCost] = Field(description="The days on which anything was used, in the hive's time zone.")
    by_model: list[ModelCost]
    by_agent: list[AgentCost]


class Tally(Output):
    checked: int = Field(0, description="Its changes whose checks ran.")
    passed_first_time: int = Field(0, description="Those of them that passed without a fix round.")
    findings_against: int = Field(0, description="Confirmed or proved findings in its work, other than of style.")
    findings_proved: int = Field(0, description="Its own findings that a test showed.")
    findings_confirmed: int = Field(0, description="Its own findings that a verifier confirmed, with no such test.")
    findings_refuted: int = 0
    missed: int = Field(0, description="Reviews in which it found nothing, of a change that was shown to be broken.")
    entries_retracted: int = 0

    @property
    def credits(self) -> int:
        return self.passed_first_time + self.findings_proved + self.findings_confirmed

    @property
    def faults(self) -> int:
        failed_checks = self.checked - self.passed_first_time
        return failed_checks + self.findings_against + self.findings_refuted + self.missed + self.entries_retracted


class AgentRecord(Tally):
    agent: str


class ModelRecord(Tally):
    model: str


class TrackRecords(Output):
    agents: list[AgentRecord]
    models: list[ModelRecord]


class MergeLine(Output):
    run: str
    item: str | None
    title: str
    repository: str | None
    commit: str | None
    by: str
    at: datetime
    url: str | None = Field(description="Set if a pull request was opened instead of a merge.")


class RunLine(Priced):
    """Its cost is that of the whole run."""

    id: UUID
    label: str
    flow: str
    objective: str = Field(description="Its start.")
    status: str
    outcome: str | None
    repository: str | None
    merged: Merged | None
    created_at: datetime
    finished_at: datetime | None


class DecisionLine(Output):
    id: UUID
    label: str
    question: str
    status: str
    winner: str | None
    ratified: bool
    outcome: str = Field(description="In words, saying so if it only advises or has been replaced.")
    closed_at: datetime


class Stuck(Output):
    label: str
    title: str
    reason: str
    place: str = Field(description="Its page, under the hive's address in the panel.")
    since: datetime


class ReportOut(TrackRecords):
    """`stuck`, `needs_you` and `backlog` tell of now, and the rest of the period."""

    hive: str
    name: str
    since: datetime
    until: datetime
    time_zone: str
    headline: str
    merged: list[MergeLine]
    decisions: list[DecisionLine]
    stuck: list[Stuck]
    needs_you: list[NeedOut]
    work: list[WorkOut] = Field(
        [], description="Each item, and each run without one, that was worked on in the period or waits to be merged."
    )
    runs: list[RunLine] = Field(description="Those that were going at any time in the period, the latest first.")
    backlog: dict[str, int] = Field(description="How many items have each status.")
    cost: Costs
    left_out: dict[str, int] = Field(description="For each list that was cut, how many more there are.")


class Reports(Output):
    items: list[ReportOut]
    cost: Cost = Field(description="Of all these hives.")
