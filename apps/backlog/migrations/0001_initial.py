import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("hives", "0004_links_that_are_handed_on"),
        ("runs", "0004_attachments_and_questions"),
    ]

    operations = [
        migrations.CreateModel(
            name="Schedule",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("number", models.BigIntegerField()),
                ("cron", models.TextField()),
                ("time_zone", models.TextField(null=True)),
                ("item", models.JSONField()),
                ("next_at", models.DateTimeField(null=True)),
                ("last_at", models.DateTimeField(null=True)),
                ("skipped", models.TextField(null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "author",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.agent"),
                ),
                (
                    "hive",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.hive"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Item",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("number", models.BigIntegerField()),
                ("title", models.TextField()),
                ("objective", models.TextField()),
                ("repository", models.TextField(null=True)),
                ("run_options", models.JSONField(default=dict)),
                ("team_key", models.TextField()),
                ("priority", models.IntegerField(default=2)),
                ("position", models.BigIntegerField()),
                ("source", models.TextField(null=True)),
                ("source_url", models.TextField(null=True)),
                ("closes", models.TextField(null=True)),
                ("status", models.TextField()),
                ("reason", models.TextField(null=True)),
                ("merging", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField()),
                ("changed_at", models.DateTimeField()),
                (
                    "author",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.agent"),
                ),
                (
                    "hive",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.hive"
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="item", to="runs.run"
                    ),
                ),
                (
                    "sponsor",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.agent"
                    ),
                ),
                (
                    "schedule",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="items",
                        to="backlog.schedule",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AutoMerge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("repository", models.TextField()),
                ("allowed_by", models.TextField()),
                ("allowed_at", models.DateTimeField()),
                (
                    "hive",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.hive"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("hive"), models.F("repository"), name="one_auto_merge_per_repository"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Dependency",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "earlier",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="dependents", to="backlog.item"
                    ),
                ),
                (
                    "item",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="dependencies",
                        to="backlog.item",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(models.F("item"), models.F("earlier"), name="one_dependency_per_pair"),
                    models.CheckConstraint(
                        condition=models.Q(("item", models.F("earlier")), _negated=True), name="no_item_after_itself"
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="schedule",
            index=models.Index(
                models.F("next_at"), condition=models.Q(("next_at__isnull", False)), name="schedule_due"
            ),
        ),
        migrations.AddConstraint(
            model_name="schedule",
            constraint=models.UniqueConstraint(models.F("hive"), models.F("number"), name="schedule_number"),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(
                models.F("hive"), models.F("status"), models.F("priority"), models.F("position"), name="item_in_order"
            ),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(models.F("hive"), models.F("status"), models.F("changed_at"), name="item_by_change"),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(
                models.F("hive"),
                models.F("team_key"),
                models.F("priority"),
                models.F("position"),
                condition=models.Q(("status", "ready")),
                name="item_ready",
            ),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(models.F("hive"), models.F("number"), name="item_number"),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(models.F("hive"), models.F("source"), name="one_item_per_source"),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(
                models.F("schedule"),
                condition=models.Q(("status__in", ["done", "dropped"]), _negated=True),
                name="one_open_item_per_schedule",
            ),
        ),
    ]
