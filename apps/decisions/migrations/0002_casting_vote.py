from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("decisions", "0001_initial")]

    operations = [
        migrations.AddField("proposal", "casting_vote", models.BooleanField(default=False, db_default=False)),
    ]
