"""An index also holds each entry's links and standing, so it follows the changes of those too."""

from django.db import migrations, models

STAMPS = """
    DROP TRIGGER stamp ON memory_entry;
    CREATE TRIGGER stamp AFTER UPDATE ON memory_entry FOR EACH ROW
    WHEN (({}) IS DISTINCT FROM ({})) EXECUTE FUNCTION memory_stamp();

    CREATE FUNCTION memory_stamp_link() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        NEW.changed = pg_current_xact_id()::text::bigint;
        RETURN NEW;
    END $$;
    CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON memory_link FOR EACH ROW EXECUTE FUNCTION memory_stamp_link()
"""
INDEXED = (
    *("kind", "key", "content", "data", "tags", "thread", "author_id", "author_name", "audience", "federated"),
    *("status", "trusted", "confirmed_by", "observed_at", "expires_at", "session", "ratified", "pin", "correction"),
)


class Migration(migrations.Migration):
    dependencies = [("memory", "0009_indexes_for_large_hives")]

    operations = [
        migrations.AddField("link", "bearing", models.TextField(default="close", db_default="close")),
        migrations.AddField("link", "changed", models.BigIntegerField(default=0, db_default=0)),
        migrations.AddIndex("link", models.Index(models.F("hive"), models.F("changed"), name="link_by_change")),
        migrations.RunSQL(STAMPS.format(*(", ".join(f"{row}.{name}" for name in INDEXED) for row in ("OLD", "NEW")))),
    ]
