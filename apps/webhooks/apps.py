from django.apps import AppConfig


class WebhooksConfig(AppConfig):
    name = "apps.webhooks"

    def ready(self) -> None:
        from apps.hives.events import changes
        from apps.webhooks import news, outbox

        for event_type in news.REPORTERS:
            changes.subscribe(event_type, outbox.report)
