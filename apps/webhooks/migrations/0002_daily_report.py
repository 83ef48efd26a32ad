from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("webhooks", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="webhook",
            name="report_hour",
            field=models.IntegerField(default=8),
        ),
        migrations.AddField(
            model_name="webhook",
            name="reported_until",
            field=models.DateTimeField(null=True),
        ),
    ]
