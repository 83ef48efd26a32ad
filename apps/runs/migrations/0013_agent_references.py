"""Deleting a hive finds its agents' steps without reading every step."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("hives", "0007_indexes_for_large_hives"),
        ("runs", "0012_delivery"),
    ]

    operations = [
        migrations.AlterField(
            model_name="step",
            name="agent",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.agent"
            ),
        ),
    ]
