import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0010_step_questions"),
    ]

    operations = [
        migrations.CreateModel(
            name="LogEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.BigIntegerField()),
                ("total_size", models.BigIntegerField()),
                ("attempt", models.IntegerField()),
                ("serial", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("kind", models.TextField()),
                ("text", models.TextField()),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs.run"),
                ),
                (
                    "step",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="log", to="runs.step"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(models.F("step"), models.F("position"), name="one_log_entry_per_position")
                ],
            },
        ),
    ]
