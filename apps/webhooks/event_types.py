"""The events about webhooks. The subject is the webhook's id."""

from apps.hives.events.base import EventType


class WebhookAdded(EventType, name="webhook.added"):
    pass


class WebhookRemoved(EventType, name="webhook.removed"):
    pass
