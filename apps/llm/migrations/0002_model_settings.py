from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("llm", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="endpoint",
            name="context_tokens",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="input_usd_per_million",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="output_usd_per_million",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="temperature",
            field=models.FloatField(null=True),
        ),
    ]
