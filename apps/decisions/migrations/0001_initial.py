import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("hives", "0001_initial"),
        ("memory", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Proposal",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("number", models.BigIntegerField()),
                ("question", models.TextField()),
                ("value", models.JSONField(null=True)),
                ("type", models.TextField(null=True)),
                (
                    "cites",
                    django.contrib.postgres.fields.ArrayField(base_field=models.UUIDField(), default=list, size=None),
                ),
                ("proposer_name", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("options", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("strategy", models.TextField()),
                ("preset", models.TextField(null=True)),
                ("workers", models.IntegerField()),
                ("term", models.BigIntegerField(null=True)),
                ("sealed", models.BooleanField(default=False)),
                ("sign_off", models.BooleanField(default=False)),
                ("deadline", models.DateTimeField()),
                ("round_seconds", models.FloatField()),
                ("advisory_reason", models.TextField(null=True)),
                ("status", models.TextField(default="open")),
                ("round", models.IntegerField(default=0)),
                ("round_ends_at", models.DateTimeField(null=True)),
                ("changed_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("awaits_queen", models.BooleanField(default=False)),
                ("winner", models.TextField(null=True)),
                (
                    "absent_at_close",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), null=True, size=None),
                ),
                ("exhausted", models.BooleanField(default=False)),
                ("closed_at", models.DateTimeField(null=True)),
                ("closed_by", models.TextField(null=True)),
                ("reason", models.TextField(null=True)),
                ("ratified", models.BooleanField(default=False)),
                (
                    "entry",
                    models.OneToOneField(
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
                    "proposer",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.agent"),
                ),
                (
                    "settles",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="memory.entry"
                    ),
                ),
                (
                    "superseded_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="decisions.proposal",
                    ),
                ),
                (
                    "supersedes",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="decisions.proposal",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Seat",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(null=True)),
                ("weight", models.IntegerField(default=1)),
                ("queen", models.BooleanField(default=False)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.agent"
                    ),
                ),
                (
                    "proposal",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="seats",
                        to="decisions.proposal",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("choice", models.TextField()),
                ("rationale", models.TextField(null=True)),
                ("version", models.BigIntegerField(null=True)),
                ("standing", models.TextField()),
                ("at", models.DateTimeField()),
                (
                    "proposal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="votes", to="decisions.proposal"
                    ),
                ),
                (
                    "seat",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="votes", to="decisions.seat"
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="proposal",
            index=models.Index(models.F("due_at"), condition=models.Q(("due_at__isnull", False)), name="proposal_due"),
        ),
        migrations.AddIndex(
            model_name="proposal",
            index=models.Index(models.F("hive"), models.F("status"), models.F("number"), name="proposal_by_status"),
        ),
        migrations.AddIndex(
            model_name="proposal",
            index=django.contrib.postgres.indexes.GinIndex(fields=["cites"], name="decisions_p_cites_d129d4_gin"),
        ),
        migrations.AddConstraint(
            model_name="proposal",
            constraint=models.UniqueConstraint(models.F("hive"), models.F("number"), name="proposal_number"),
        ),
        migrations.AddConstraint(
            model_name="proposal",
            constraint=models.UniqueConstraint(
                models.F("hive"),
                models.F("term"),
                condition=models.Q(("status__in", ["open", "awaiting_sign_off"])),
                name="one_open_proposal_per_term",
            ),
        ),
        migrations.AddConstraint(
            model_name="seat",
            constraint=models.UniqueConstraint(models.F("proposal"), models.F("agent"), name="one_seat_per_agent"),
        ),
        migrations.AddConstraint(
            model_name="seat",
            constraint=models.UniqueConstraint(
                models.F("proposal"), condition=models.Q(("queen", True)), name="one_queen_per_proposal"
            ),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(
                models.F("seat"),
                models.F("standing"),
                condition=models.Q(("standing", "void"), _negated=True),
                name="one_ballot_per_seat",
            ),
        ),
    ]
