"""The owner's webhooks. An address is often a secret and makes the server call out, so nobody else sees or sets one."""

from itertools import count

from django.db.models import QuerySet

from apps.core.errors import Conflict, NotFound
from apps.core.messages import Link, Term
from apps.core.paging import serial
from apps.hives.agents import access, roster
from apps.hives.changes import changing
from apps.hives.events import EventType
from apps.hives.models import Agent
from apps.webhooks import deliveries, notifications
from apps.webhooks.deliveries import Notification
from apps.webhooks.models import EVENT_TOPICS, Delivery, DeliveryStatus, Topic, Webhook
from apps.webhooks.schemas import WebhookChanges, WebhookIn, WebhookOut

MAX_WEBHOOKS = 10
TEST = Notification("Test", "this webhook works.", topics=())


class WebhookAdded(EventType, name="webhook.added"):
    phrase = "added a webhook"


class WebhookEdited(EventType, name="webhook.edited"):
    phrase = "changed a webhook"


class WebhookRemoved(EventType, name="webhook.removed"):
    phrase = "removed a webhook"


def of_hive(actor: Agent) -> QuerySet[Webhook]:
    access.require_owner(actor.person or actor, "manage webhooks")
    return Webhook.objects.filter(hive=actor.hive).order_by("id")


def add(actor: Agent, spec: WebhookIn, origin: str) -> Webhook:
    existing, waiting = of_hive(actor), notifications.waiting_for(actor)
    with changing(actor) as change:
        if existing.count() >= MAX_WEBHOOKS:
            raise Conflict("too_many_webhooks", f"A hive may have {MAX_WEBHOOKS} webhooks. Remove one first.")
        taken = {each.name.casefold() for each in existing}
        name = spec.name or next(f"Webhook {number}" for number in count(1) if f"webhook {number}" not in taken)
        _require_distinct(existing, str(spec.url), name)
        webhook = Webhook.objects.create(
            hive=change.hive,
            name=name,
            url=str(spec.url),
            topics=spec.topics,
            report_hour=spec.report_hour,
            secret=deliveries.new_secret(),
            panel_url=str(spec.panel_url or origin).rstrip("/"),
            announced=waiting,
            created_at=change.now,
        )
        change.emit(WebhookAdded(), webhook.id, audience=[])
    return webhook


def edit(actor: Agent, webhook_id: str, changes: WebhookChanges) -> Webhook:
    """It keeps its secret and its log. A new topic starts now, so nothing from before is sent."""
    existing, waiting = of_hive(actor), notifications.waiting_for(actor)
    with changing(actor) as change:
        webhook = find(actor, webhook_id)
        given = changes.model_dump(mode="json", exclude_none=True)
        if given.get("url", webhook.url) != webhook.url:
            given["stopped"] = False
        added = set(given.get("topics", ())) - set(webhook.topics)
        if Topic.NEEDS_YOU in added:
            given["announced"] = waiting
        if added - set(EVENT_TOPICS) and set(webhook.topics) <= set(EVENT_TOPICS):
            given["reported_until"] = change.now
        for field, value in given.items():
            setattr(webhook, field, value)
        _require_distinct(existing.exclude(id=webhook.id), webhook.url, webhook.name)
        if given:
            webhook.save(update_fields=list(given))
            change.emit(WebhookEdited(), webhook.id, audience=[])
    return webhook


def _require_distinct(others: QuerySet[Webhook], url: str, name: str) -> None:
    for other in others:
        if other.url == url:
            raise Conflict("webhook_exists", f"url: {other.name} sends to that address already. Edit that webhook.")
        if other.name.casefold() == name.casefold():
            raise Conflict("name_taken", "name: another webhook of this hive is called that. Choose another name.")


def remove(actor: Agent, webhook_id: str) -> WebhookOut:
    """Its log goes with it, and so does whatever it had not yet sent."""
    with roster.ending_access(actor) as change:
        webhook = find(actor, webhook_id)
        shown = WebhookOut.model_validate(webhook)
        change.emit(WebhookRemoved(), webhook.id, audience=[])
        webhook.delete()
    return shown


def send_test(actor: Agent, webhook_id: str) -> Delivery:
    with changing(actor) as change:
        return deliveries.queue(find(actor, webhook_id), TEST, change.now)


def retry(actor: Agent, webhook_id: str, delivery_id: str) -> Delivery:
    """Tries now, whether it was waiting or had been given up."""
    with changing(actor) as change:
        delivery = find(actor, webhook_id).deliveries.select_for_update().filter(serial(delivery_id)).first()
        if delivery is None:
            raise NotFound("delivery_not_found", "This webhook has no such delivery.")
        if delivery.status == DeliveryStatus.DELIVERED:
            raise Conflict("already_delivered", "This message has been delivered.")
        delivery.status, delivery.due_at = DeliveryStatus.PENDING, change.now
        delivery.save(update_fields=["status", "due_at"])
        deliveries.dispatch(delivery.id)
    return delivery


def find(actor: Agent, webhook_id: str) -> Webhook:
    if webhook := of_hive(actor).filter(serial(webhook_id)).first():
        return webhook
    raise NotFound(
        "webhook_not_found",
        "This hive has no such webhook. ",
        Term("GET webhooks lists them."),
        Link("See the webhooks", "settings/notifications/"),
    )
