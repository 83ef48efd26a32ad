from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0011_step_logs")]

    operations = [
        migrations.AddField("run", "reverted", models.JSONField(null=True)),
        migrations.AddField("run", "set_aside", models.TextField(null=True)),
        migrations.AddField("run", "delivery", models.TextField(null=True)),
        migrations.AddField("run", "delivery_reason", models.TextField(null=True)),
        migrations.AddIndex(
            "run",
            models.Index(
                models.F("hive"), models.F("delivery"), condition=models.Q(delivery__isnull=False), name="run_delivery"
            ),
        ),
    ]
