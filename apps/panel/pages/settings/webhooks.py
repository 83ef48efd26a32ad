"""The owner's webhooks and their log, on the Settings page."""

from typing import Any

from django.db.models import Prefetch
from django.http import HttpRequest

from apps.hives.changes import changing
from apps.hives.models import Agent
from apps.panel import forms
from apps.panel.regions import ALWAYS, Parameters, region
from apps.panel.routes import Done, action, allowed, filled, forward
from apps.webhooks import subscriptions
from apps.webhooks.models import EVENT_TOPICS, Delivery, Topic, Webhook
from apps.webhooks.schemas import DeliveryOut, WebhookChanges, WebhookIn

DELIVERIES_SHOWN = 20
TOPICS = (
    (Topic.NEEDS_YOU, "Whatever needs a human"),
    (Topic.VERDICT, "Every verdict"),
    (Topic.REPORT, "This hive's daily report"),
    (Topic.ALL_REPORTS, "A daily report of all my hives"),
)
# What the form that adds a webhook needs.
NEW_WEBHOOK = {"topics": TOPICS, "new_webhook": {"topics": EVENT_TOPICS}}


def _values(webhook: Webhook) -> dict[str, forms.Value]:
    """As the form shows them."""
    hour = f"{webhook.report_hour:02}:00"
    return {"url": webhook.url, "name": webhook.name, "topics": webhook.topics, "report_hour": hour}


@region(ALWAYS, personal=True)
def webhooks(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    if not allowed(subscriptions.of_hive, viewer):
        return {"owner_only": True}
    latest = Prefetch("deliveries", Delivery.objects.order_by("-id")[:DELIVERIES_SHOWN], to_attr="log")
    return {
        "topics": TOPICS,
        "webhooks": [
            (webhook, _values(webhook), [DeliveryOut.model_validate(each) for each in webhook.log])
            for webhook in subscriptions.of_hive(viewer).prefetch_related(latest)
        ],
    }


@action("settings/webhooks/", "add-webhook")
def add(request: HttpRequest, actor: Agent) -> None:
    fields: dict[str, Any] = {"topics": []} | filled(request.POST, "topics")
    spec = WebhookIn.model_validate(fields | {"url": forms.address(request.POST.get("url", ""))})
    subscriptions.add(actor, spec, request.build_absolute_uri("/"))


@action("settings/webhooks/<slug:webhook_id>/edit/", "edit-webhook")
def edit(request: HttpRequest, actor: Agent, webhook_id: str) -> Done:
    with changing(actor):
        given = forms.changed(request.POST, _values(subscriptions.find(actor, webhook_id)))
        if "url" in given:
            given["url"] = forms.address(given["url"])
        return Done(f"Saved {subscriptions.edit(actor, webhook_id, WebhookChanges.model_validate(given)).name}.")


forward("settings/webhooks/<slug:webhook_id>/test/", "test-webhook", subscriptions.send_test)
forward("settings/webhooks/<slug:webhook_id>/remove/", "remove-webhook", subscriptions.remove)
forward("settings/webhooks/<slug:webhook_id>/retry/<slug:delivery_id>/", "retry-delivery", subscriptions.retry)
