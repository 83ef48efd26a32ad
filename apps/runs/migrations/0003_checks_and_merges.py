import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0002_rename_run_vote"),
    ]

    operations = [
        migrations.AddField(
            model_name="record",
            name="abilities",
            field=django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
        ),
        migrations.AddField(
            model_name="record",
            name="claimed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="record",
            name="credits",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="record",
            name="faults",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="record",
            name="repositories",
            field=django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
        ),
        migrations.AddField(
            model_name="record",
            name="rest_reason",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="record",
            name="rests_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="base",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="base_commit",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="branch",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="flow_version",
            field=models.IntegerField(default=1),
        ),
        migrations.AddField(
            model_name="run",
            name="merge_requests",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="run",
            name="merged",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="repository",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="result",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="verdict",
            name="checks",
            field=models.TextField(null=True),
        ),
    ]
