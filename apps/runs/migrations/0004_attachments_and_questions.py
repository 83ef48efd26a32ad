import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_checks_and_merges"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="questions",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="step",
            name="cut",
            field=django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
        ),
        migrations.AddField(
            model_name="step",
            name="material_room",
            field=models.BigIntegerField(null=True),
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("text", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="attachments", to="runs.run"
                    ),
                ),
            ],
        ),
    ]
