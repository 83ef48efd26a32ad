from django.db import migrations, models

# The event log names each run that an item has had, as far back as it is kept.
FROM_THE_LOG = """
    INSERT INTO backlog_itemrun (item_id, run_id)
    SELECT item.id, run.id FROM backlog_item AS item
    JOIN hives_event AS event ON event.subject = item.id::text AND event.type = 'item.status_changed'
    JOIN runs_run AS run ON run.hive_id = item.hive_id AND 'R-' || run.number = event.data ->> 'run'
    UNION SELECT id, run_id FROM backlog_item WHERE run_id IS NOT NULL
    ON CONFLICT DO NOTHING
"""


class Migration(migrations.Migration):
    dependencies = [("backlog", "0003_done_when"), ("runs", "0010_step_questions")]

    operations = [
        migrations.CreateModel(
            name="ItemRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("item", models.ForeignKey("backlog.item", models.CASCADE, related_name="runs")),
                ("run", models.OneToOneField("runs.run", models.CASCADE, related_name="+")),
            ],
        ),
        migrations.RunSQL(FROM_THE_LOG, migrations.RunSQL.noop),
    ]
