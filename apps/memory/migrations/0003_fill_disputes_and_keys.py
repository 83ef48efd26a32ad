"""Fill the new columns of stored hives from their logs, and give their keys and tags one Unicode form."""

from typing import Any

from django.db import migrations

from apps.memory.entries import upgrading


def catch_up(apps: Any, schema_editor: Any) -> None:
    for hive_id in apps.get_model("hives", "Hive").objects.values_list("id", flat=True):
        upgrading.catch_up(hive_id)


class Migration(migrations.Migration):
    dependencies = [("memory", "0002_links_corrections_secrets")]

    operations = [migrations.RunPython(catch_up, migrations.RunPython.noop)]
