from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("hives", "0003_archived_hives"),
    ]

    operations = [
        migrations.AddField(
            model_name="loginlink",
            name="handed_on",
            field=models.BooleanField(default=False),
        ),
        # The terminal only ever made links for the owner.
        migrations.RunSQL(
            "UPDATE hives_loginlink SET handed_on = true WHERE person_id IN (SELECT id FROM hives_person WHERE NOT is_superuser)",
            migrations.RunSQL.noop,
        ),
    ]
