"""A hive's outgoing webhooks and their delivery log."""

from ninja import Query, Router

from apps.api.calls import AgentRequest
from apps.api.parameters import paged
from apps.core.paging import Page, PageQuery
from apps.webhooks import subscriptions
from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.schemas import DeliveryOut, WebhookChanges, WebhookIn, WebhookOut

router = Router(tags=["Webhooks"])


@router.post("/webhooks", operation_id="add_webhook", response={201: WebhookOut})
def add_webhook(request: AgentRequest, body: WebhookIn) -> Webhook:
    """The reply holds the `secret` that signs its messages. A hive may have 10."""
    return subscriptions.add(request.auth, body, request.build_absolute_uri("/"))


@router.get("/webhooks", operation_id="list_webhooks", response=Page[WebhookOut])
def list_webhooks(request: AgentRequest, query: Query[PageQuery]) -> dict[str, object]:
    """The hive's webhooks."""
    return paged(subscriptions.of_hive(request.auth), query, "id")


@router.patch("/webhooks/{webhook_id}", operation_id="edit_webhook", response=WebhookOut)
def edit_webhook(request: AgentRequest, webhook_id: str, body: WebhookChanges) -> Webhook:
    """Changes the given fields. It keeps its secret and its log."""
    return subscriptions.edit(request.auth, webhook_id, body)


@router.delete("/webhooks/{webhook_id}", operation_id="remove_webhook", response=WebhookOut)
def remove_webhook(request: AgentRequest, webhook_id: str) -> WebhookOut:
    """Removes it, with its log and whatever it has not sent."""
    return subscriptions.remove(request.auth, webhook_id)


@router.post("/webhooks/{webhook_id}/test", operation_id="try_webhook", response={201: DeliveryOut})
def try_webhook(request: AgentRequest, webhook_id: str) -> Delivery:
    """Queues a test message."""
    return subscriptions.send_test(request.auth, webhook_id)


@router.get("/webhooks/{webhook_id}/deliveries", operation_id="list_deliveries", response=Page[DeliveryOut])
def list_deliveries(request: AgentRequest, webhook_id: str, query: Query[PageQuery]) -> dict[str, object]:
    """Its messages, newest first, each with its tries."""
    return paged(subscriptions.find(request.auth, webhook_id).deliveries.all(), query, "-id")


@router.post(
    "/webhooks/{webhook_id}/deliveries/{delivery_id}/retry", operation_id="retry_delivery", response=DeliveryOut
)
def retry_delivery(request: AgentRequest, webhook_id: str, delivery_id: str) -> Delivery:
    """Sends that message again now."""
    return subscriptions.retry(request.auth, webhook_id, delivery_id)
