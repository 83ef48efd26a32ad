"""A hive's outgoing webhooks and their delivery log."""

from ninja import Query, Router

from apps.api.auth import AgentRequest
from apps.hives.database import paging
from apps.hives.database.paging import Page, PageQuery
from apps.webhooks import managing
from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.schemas import DeliveryOut, WebhookIn, WebhookOut

router = Router(tags=["Webhooks"])


@router.post("/webhooks", response={201: WebhookOut})
def add_webhook(request: AgentRequest, body: WebhookIn) -> Webhook:
    return managing.add(request.auth, body, request.build_absolute_uri("/"))


@router.get("/webhooks", response=Page[WebhookOut])
def list_webhooks(request: AgentRequest, query: Query[PageQuery]) -> dict[str, object]:
    webhooks, cursor = paging.cut(managing.listing(request.auth), query, "id")
    return {"items": webhooks, "next": cursor}


@router.delete("/webhooks/{webhook_id}", response=WebhookOut)
def remove_webhook(request: AgentRequest, webhook_id: str) -> WebhookOut:
    return managing.remove(request.auth, webhook_id)


@router.post("/webhooks/{webhook_id}/test", response={201: DeliveryOut})
def try_webhook(request: AgentRequest, webhook_id: str) -> Delivery:
    return managing.send_test(request.auth, webhook_id)


@router.get("/webhooks/{webhook_id}/deliveries", response=Page[DeliveryOut])
def list_deliveries(request: AgentRequest, webhook_id: str, query: Query[PageQuery]) -> dict[str, object]:
    deliveries, cursor = paging.cut(managing.find(request.auth, webhook_id).deliveries.all(), query, "-id")
    return {"items": deliveries, "next": cursor}


@router.post("/webhooks/{webhook_id}/deliveries/{delivery_id}/retry", response=DeliveryOut)
def retry_delivery(request: AgentRequest, webhook_id: str, delivery_id: str) -> Delivery:
    return managing.retry(request.auth, webhook_id, delivery_id)
