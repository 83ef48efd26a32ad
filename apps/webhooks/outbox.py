"""Queue a message in the transaction of its event, so that neither exists without the other."""

from datetime import datetime
from functools import partial
from html import escape

from django.db import transaction

from apps.hives.events import hints
from apps.hives.events.changes import Change
from apps.hives.models import Event, Hive
from apps.hives.schemas import EventOut
from apps.hives.text import clip
from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.news import REPORTERS, News
from apps.webhooks.schemas import Message

LONGEST_TEXT = 500


def report(change: Change, event: Event) -> None:
    if change.hive.archived:
        return
    if news := REPORTERS[event.type](event):
        for webhook in Webhook.objects.filter(hive=change.hive, topics__overlap=list(news.topics)):
            queue(webhook, change.hive, news, change.now, EventOut.model_validate(event))


def queue(webhook: Webhook, hive: Hive, news: News, now: datetime, event: EventOut | None = None) -> Delivery:
    link = f"{webhook.panel_url}/h/{hive.slug}/{news.place}"
    # Slack reads <...> as a mention or a disguised link, and agents wrote some of these words.
    words = escape(clip(f"[{hive.slug}] {news.headline}: {news.detail}", LONGEST_TEXT), quote=False)
    message = Message(text=f"{words}\n{link}", hive=hive.slug, url=link, topics=list(news.topics), event=event)
    delivery = webhook.deliveries.create(body=message.model_dump(mode="json"), due_at=now, created_at=now)
    dispatch(delivery.id)
    return delivery


def dispatch(delivery_id: int) -> None:
    transaction.on_commit(partial(hints.run_soon, "apps.webhooks.tasks.deliver", delivery_id))
