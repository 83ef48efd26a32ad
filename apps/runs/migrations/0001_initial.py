import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("hives", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("number", models.BigIntegerField()),
                ("flow", models.TextField()),
                ("objective", models.TextField()),
                ("diff", models.TextField(null=True)),
                ("text", models.TextField(null=True)),
                ("settings", models.JSONField()),
                ("starter_name", models.TextField()),
                (
                    "named_agents",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), null=True, size=None
                    ),
                ),
                (
                    "temporary_agents",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("previous", models.JSONField(null=True)),
                ("approved_plan", models.JSONField(null=True)),
                ("status", models.TextField(default="running")),
                ("spent_budget", models.TextField(null=True)),
                ("budget", models.JSONField()),
                ("calls", models.BigIntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("priced_usd", models.DecimalField(decimal_places=8, default=0, max_digits=20)),
                ("price_unknown", models.BooleanField(default=False)),
                ("running_seconds", models.FloatField(default=0)),
                ("refusing", models.JSONField(default=dict)),
                ("cooling", models.JSONField(default=dict)),
                ("blocked", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField()),
                ("swept_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "follows",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="runs.run"
                    ),
                ),
                (
                    "hive",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.hive"
                    ),
                ),
                (
                    "starter",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.agent"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.TextField()),
                ("author", models.TextField()),
                ("author_human", models.BooleanField()),
                (
                    "to",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("created_at", models.DateTimeField()),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="notes", to="runs.run"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Block",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("number", models.BigIntegerField()),
                ("rule", models.TextField()),
                ("text", models.TextField()),
                ("findings", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("diff_sha256", models.TextField(db_index=True, null=True)),
                ("waived_by", models.TextField(null=True)),
                ("waiver", models.TextField(null=True)),
                (
                    "hive",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.hive"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="blocks", to="runs.run"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("position", models.IntegerField()),
                ("kind", models.TextField()),
                ("role", models.TextField()),
                ("title", models.TextField()),
                ("input", models.JSONField()),
                ("verifies", models.TextField(null=True)),
                ("status", models.TextField(default="pending")),
                ("attempt", models.IntegerField(default=0)),
                ("lineage", models.JSONField(default=list)),
                ("agent_name", models.TextField(null=True)),
                ("claim_key", models.TextField(null=True)),
                ("ready_at", models.DateTimeField()),
                ("lease_until", models.DateTimeField(null=True)),
                ("extended", models.BooleanField(default=False)),
                ("prompt", models.TextField(null=True)),
                ("last_note", models.BigIntegerField(default=0)),
                ("progress", models.TextField(null=True)),
                ("output", models.JSONField(null=True)),
                ("cause", models.TextField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hives.agent",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="steps", to="runs.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("outcome", models.TextField()),
                ("summary", models.TextField()),
                ("blocks", models.JSONField()),
                ("notes", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("absent", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("dimensions", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("diff_sha256", models.TextField(db_index=True, null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "hive",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.hive"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="verdicts", to="runs.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent", models.TextField()),
                (
                    "note",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="runs.note",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(models.F("note"), models.F("agent"), name="one_delivery_per_agent")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                models.F("hive"),
                condition=models.Q(("status__in", ["running", "paused", "waiting"])),
                name="run_active",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(models.F("hive"), condition=models.Q(("blocked", True)), name="run_blocked"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(models.F("hive"), models.F("number"), name="run_number"),
        ),
        migrations.AddConstraint(
            model_name="block",
            constraint=models.UniqueConstraint(models.F("hive"), models.F("number"), name="block_number"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                models.F("status"), condition=models.Q(("status__in", ["pending", "running"])), name="step_open"
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(models.F("run"), models.F("key"), name="one_step_per_key"),
        ),
    ]
