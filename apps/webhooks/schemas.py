import re
from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import BeforeValidator, Field, HttpUrl

from apps.core.fields import Input, Line, Output, Several
from apps.core.paging import Serial
from apps.hives.schemas import EventOut
from apps.reports.schemas import Reports
from apps.webhooks.models import EVENT_TOPICS, DeliveryStatus, Topic


def _hour(typed: object) -> object:
    """Reads a time of day as people write it: 8, 08:00, 8am or 8 p.m."""
    if not isinstance(typed, str):
        return typed
    found = re.fullmatch(r"(\d\d?)(?:[:.h]?00(?::00)?)? ?(?:([ap])\.?m\.?|h)?", " ".join(typed.lower().split()))
    if found is None or (found[2] and not 1 <= int(found[1]) <= 12):
        raise ValueError("write a full hour, such as 8, 08:00 or 8 pm")
    return int(found[1]) % 12 + 12 * (found[2] == "p") if found[2] else int(found[1])


Topics = Annotated[Several[Topic], Field(min_length=1)]
Hour = Annotated[int, Field(ge=0, le=23), BeforeValidator(_hour)]


class WebhookIn(Input):
    url: HttpUrl
    name: Line | None = Field(None, description="What lists call it. By default Webhook 1, Webhook 2 and so on.")
    topics: Topics = list(EVENT_TOPICS)
    report_hour: Hour = Field(
        8, description="When the daily report goes out, in the hive's time zone. 08:00 and 8 pm are read too."
    )
    panel_url: HttpUrl | None = Field(None, description="Where links lead. By default the address of this request.")


class WebhookChanges(Input):
    """Only what is given changes."""

    url: HttpUrl | None = Field(None, description="A new address starts a stopped webhook again.")
    name: Line | None = None
    topics: Topics | None = Field(None, description="Replaces the list.")
    report_hour: Hour | None = None


class WebhookOut(Output):
    id: Serial
    name: str
    url: str
    stopped: bool = Field(description="Its receiver is gone, so it gets nothing until it takes a test message.")
    topics: list[Topic]
    report_hour: int = 8
    panel_url: str
    secret: str
    created_at: datetime


class Message(Output):
    """What is sent. Slack reads the first three fields and Discord the next three, and each ignores the others."""

    text: str
    mrkdwn: bool = False
    unfurl_links: bool = False
    content: str = ""
    allowed_mentions: dict[str, list[str]] = {"parse": []}
    flags: int = Field(4, description="Tells Discord to show no previews of links.")
    hive: str
    url: str
    topics: list[Topic]
    event: EventOut | None = Field(description="Null in a test message and in a daily report.")
    reports: Reports | None = Field(None, description="Only in a daily report.")


class DeliveryAttempt(Output):
    at: datetime
    http_status: int | None
    failure: str | None


class DeliveryOut(Output):
    id: Serial
    message_id: UUID
    body: Message
    status: DeliveryStatus
    attempts: list[DeliveryAttempt]
    due_at: datetime | None
    created_at: datetime
