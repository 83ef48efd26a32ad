from collections import Counter
from typing import Any

from django.db import migrations, models


def fill(apps: Any, schema_editor: Any) -> None:
    """Webhooks are numbered within their hive. One whose latest try was answered with 410 stays stopped."""
    counts: Counter[int] = Counter()
    for webhook in apps.get_model("webhooks", "Webhook").objects.order_by("id"):
        counts[webhook.hive_id] += 1
        webhook.name = f"Webhook {counts[webhook.hive_id]}"
        latest = webhook.deliveries.exclude(attempts=[]).order_by("-id").first()
        webhook.stopped = latest is not None and latest.attempts[-1]["http_status"] == 410
        webhook.save(update_fields=["name", "stopped"])


class Migration(migrations.Migration):
    dependencies = [("webhooks", "0003_announced")]

    operations = [
        migrations.AddField("webhook", "name", models.TextField(default=""), preserve_default=False),
        migrations.AddField("webhook", "stopped", models.BooleanField(default=False)),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
