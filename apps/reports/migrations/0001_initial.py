import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("hives", "0004_links_that_are_handed_on"),
        ("memory", "0003_fill_disputes_and_keys"),
        ("runs", "0004_attachments_and_questions"),
    ]

    operations = [
        migrations.CreateModel(
            name="Evidence",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("model", models.TextField(null=True)),
                ("at", models.DateTimeField()),
                ("checked", models.IntegerField(default=0)),
                ("passed_first_time", models.IntegerField(default=0)),
                ("findings_against", models.IntegerField(default=0)),
                ("findings_proved", models.IntegerField(default=0)),
                ("findings_confirmed", models.IntegerField(default=0)),
                ("findings_refuted", models.IntegerField(default=0)),
                ("missed", models.IntegerField(default=0)),
                ("entries_retracted", models.IntegerField(default=0)),
                (
                    "agent",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.agent"),
                ),
                (
                    "entry",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="memory.entry"
                    ),
                ),
                (
                    "hive",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.hive"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs.run"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(models.F("hive"), models.F("at"), name="evidence_by_time")],
            },
        ),
    ]
