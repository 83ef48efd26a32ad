import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("hives", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Charge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("agent", models.TextField(null=True)),
                ("model", models.TextField(null=True)),
                ("calls", models.BigIntegerField()),
                ("tokens", models.BigIntegerField()),
                ("cost_usd", models.DecimalField(decimal_places=8, max_digits=20, null=True)),
                (
                    "hive",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="hives.hive"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(models.F("hive"), models.F("at"), name="charge_by_time")],
            },
        ),
    ]
