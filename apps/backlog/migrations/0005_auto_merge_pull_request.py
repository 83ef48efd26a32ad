from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("backlog", "0004_item_runs")]

    operations = [
        migrations.AddField("automerge", "pull_request", models.BooleanField(db_default=False, default=False)),
    ]
