"""A record of who was told goes with its entry, so it needs no constraint on its agent."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("hives", "0007_indexes_for_large_hives"),
        ("memory", "0010_links_in_the_index"),
    ]

    operations = [
        migrations.AlterField(
            model_name="telling",
            name="agent",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="hives.agent",
            ),
        ),
    ]
