"""A delivery is queued in the transaction of its event, so that neither exists without the other, and sent later."""

import asyncio
import hmac
import json
import re
import socket
import ssl
from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from html import escape
from http import HTTPStatus
from secrets import token_bytes

import httpx2
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.http import parse_http_date_safe

from apps.core import transactions
from apps.core.pools import release_connection
from apps.hives import hints, secrets
from apps.hives.models import Agent, Event
from apps.hives.schemas import EventOut
from apps.reports.schemas import Reports
from apps.webhooks.models import Delivery, DeliveryStatus, Topic, Webhook
from apps.webhooks.schemas import DeliveryAttempt, Message
from hivecenter import proxies
from hivecenter.text import clip

LONGEST_TEXT, LONGEST_LINE = 500, 240
DISCORD_LIMIT = 2000
MARKDOWN = re.compile(r"[\\*_~`|\[\]<]")

SECRET_PREFIX = "whsec_"

PATIENCE_SECONDS = 10
CAUSES = {
    socket.gaierror: "no host has that name",
    ConnectionRefusedError: "nothing listens at that address",
    ConnectionError: "it closed the connection",
    ssl.SSLCertVerificationError: "its certificate is not trusted, has expired or is for another name",
    ssl.SSLError: "it does not speak TLS at that address",
}
LEASE = timedelta(minutes=1)
# Seconds from each failure to the next try.
PAUSES = (5, 60, 300, 1800, 7200, 21_600)
KEPT_FOR = timedelta(days=30)

# Discord restricts those who call a deleted webhook again, or use a dead token. Other receivers answer with the same
# statuses during a deploy, so Discord is known by its address, or behind a proxy by the error code in its reply.
DISCORD_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
DISCORD_ADDRESS = re.compile(r"^https?://(\w+\.)?discord(app)?\.com/|/api/(v\d+/)?webhooks/\d{17,20}/")
UNKNOWN_WEBHOOK_OR_TOKEN = re.compile(rb'"code":\s*(10015|50027)\b')
ERROR_BYTES = 1024


@dataclass(frozen=True)
class Notification:
    headline: str
    detail: str
    # The link's path under the hive's address in the panel. An empty one leads to the inbox.
    place: str = ""
    topics: tuple[Topic, ...] = (Topic.NEEDS_YOU,)
    event: Event | None = None
    # Further lines of the message, and for a daily report all that it holds.
    lines: tuple[str, ...] = ()
    reports: Reports | None = None


def asking_for(*topics: Topic) -> QuerySet[Webhook]:
    return Webhook.objects.filter(topics__overlap=list(topics), hive__archived_at=None).select_related("hive")


def owner_of(webhook: Webhook) -> Agent:
    """Webhooks are the owner's, so they say what needs the owner."""
    return webhook.hive.agents.filter(person__is_superuser=True).select_related("hive", "person").latest("id")


def queue(webhook: Webhook, notification: Notification, now: datetime) -> Delivery:
    hive = webhook.hive
    link = f"{webhook.panel_url}/h/{hive.slug}/{notification.place}"
    words = clip(secrets.masked(hive, f"[{hive.slug}] {notification.headline}: {notification.detail}"), LONGEST_TEXT)
    words = "\n".join([words, *(clip(secrets.masked(hive, line), LONGEST_LINE) for line in notification.lines)])
    # Agents wrote some of these words. Slack reads <...> as a mention or a disguised link, and Discord reads Markdown.
    for_slack, for_discord = escape(words, quote=False), MARKDOWN.sub(r"\\\g<0>", words)
    message = Message(
        text=f"{for_slack}\n{link}",
        content=f"{for_discord[: DISCORD_LIMIT - len(link) - 1]}\n{link}",
        hive=hive.slug,
        url=link,
        topics=list(notification.topics),
        event=notification.event and EventOut.model_validate(notification.event),
        reports=notification.reports,
    )
    body = secrets.masked(hive, message.model_dump(mode="json"))
    delivery = webhook.deliveries.create(body=body, due_at=now, created_at=now)
    dispatch(delivery.id)
    return delivery


def dispatch(delivery_id: int) -> None:
    transaction.on_commit(partial(hints.run_soon, "apps.webhooks.tasks.deliver", delivery_id))


def new_secret() -> str:
    return SECRET_PREFIX + b64encode(token_bytes(32)).decode()


def due() -> QuerySet[Delivery]:
    return Delivery.objects.filter(
        due_at__lte=timezone.now(), webhook__in=Webhook.objects.filter(hive__archived_at=None)
    )


def send(delivery_id: int) -> None:
    now = timezone.now()
    # Of two workers that were handed this delivery, one moves the date. If that one dies, it falls due again.
    if not due().filter(id=delivery_id).update(due_at=now + LEASE):
        return
    held = Delivery.objects.filter(id=delivery_id, due_at=now + LEASE)
    if (delivery := held.select_related("webhook").first()) is None:
        return
    transactions.before_slow_work("A webhook")
    release_connection()
    attempt, asked_to_wait, gone = asyncio.run(_post(delivery, now))
    tries = len(delivery.attempts)
    status, due_at = DeliveryStatus.FAILED if attempt.failure else DeliveryStatus.DELIVERED, None
    if attempt.failure and not gone and tries < len(PAUSES):
        pause = min(max(PAUSES[tries], asked_to_wait), PAUSES[-1])
        status, due_at = DeliveryStatus.PENDING, timezone.now() + timedelta(seconds=pause)
    with transaction.atomic():
        if gone or not attempt.failure:
            Webhook.objects.filter(id=delivery.webhook_id, stopped=not gone).update(stopped=gone)
        held.update(status=status, due_at=due_at, attempts=[*delivery.attempts, attempt.model_dump(mode="json")])
        if gone:  # What waits for another try is given up too. The owner can still retry each message.
            delivery.webhook.deliveries.exclude(due_at=None).update(status=DeliveryStatus.FAILED, due_at=None)
    delivery.webhook.deliveries.filter(due_at=None, created_at__lt=now - KEPT_FOR).delete()


async def _post(delivery: Delivery, now: datetime) -> tuple[DeliveryAttempt, float, bool]:
    """Also returns the seconds in the reply's Retry-After, and whether the receiver is gone. It follows no redirect."""
    webhook, body = delivery.webhook, json.dumps(delivery.body).encode()
    signed = _signature_headers(webhook.secret, str(delivery.message_id), int(now.timestamp()), body)
    headers = signed | {"Content-Type": "application/json", "User-Agent": "Hivecenter", "Accept-Encoding": "identity"}
    try:
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            httpx2.AsyncClient(timeout=None, **proxies.client_options(webhook.url)) as http,
            http.stream("POST", webhook.url, content=body, headers=headers) as reply,
        ):
            gone = await _is_gone(webhook, reply)
            attempt = DeliveryAttempt(at=now, http_status=reply.status_code, failure=_failure(reply, gone))
            return attempt, _seconds_in(reply.headers.get("Retry-After", "")), gone
    except TimeoutError:
        failure = f"It gave no answer within {PATIENCE_SECONDS} s."
    except Exception as error:  # Whatever goes wrong, it must reach the log and use up a try.
        failure = f"It could not be reached: {_cause(error)}."
    return DeliveryAttempt(at=now, http_status=None, failure=failure), 0, False


def _cause(error: BaseException | None) -> str:
    """The client wraps the system's own error in several of its own."""
    while error:
        if words := next((words for kind, words in CAUSES.items() if isinstance(error, kind)), None):
            return words
        error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    return "the connection failed, or the reply was not HTTP"


def _signature_headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """They are in the Standard Webhooks format, so that its libraries can check them."""
    key = b64decode(secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }


async def _is_gone(webhook: Webhook, reply: httpx2.Response) -> bool:
    if reply.status_code not in DISCORD_REFUSALS:
        return reply.status_code == HTTPStatus.GONE
    if DISCORD_ADDRESS.search(webhook.url):
        return True
    return bool(UNKNOWN_WEBHOOK_OR_TOKEN.search(await anext(reply.aiter_raw(ERROR_BYTES), b"")))


def _failure(reply: httpx2.Response, gone: bool) -> str | None:
    if gone:
        return f"It answered HTTP {reply.status_code}, so it gets nothing more until it takes a test message."
    return None if reply.is_success else f"It answered HTTP {reply.status_code}."


def _seconds_in(retry_after: str) -> float:
    """The header holds seconds or a date."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    date = parse_http_date_safe(retry_after)
    return date - timezone.now().timestamp() if date else 0
