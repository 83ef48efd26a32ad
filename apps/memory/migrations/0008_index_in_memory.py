"""Words now live in each process's own index, which follows the entries by the transaction that last changed them."""

from django.db import migrations, models

# Entries change in many places, some in bulk, and none of them may leave an index behind.
STAMP = """
    CREATE FUNCTION memory_stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE memory_searchrow SET changed = DEFAULT WHERE entry_id = NEW.id;
        RETURN NULL;
    END $$;

    CREATE TRIGGER stamp AFTER UPDATE ON memory_entry FOR EACH ROW
    WHEN (({}) IS DISTINCT FROM ({})) EXECUTE FUNCTION memory_stamp()
"""
INDEXED = (
    *("kind", "key", "content", "data", "tags", "thread", "author_id", "author_name", "audience", "federated"),
    *("status", "trusted", "confirmed_by", "observed_at", "expires_at"),
)


class Migration(migrations.Migration):
    dependencies = [("memory", "0007_note_origins")]

    operations = [
        migrations.RemoveField("searchrow", "words"),
        migrations.RemoveField("searchrow", "audience"),
        migrations.RemoveField("searchrow", "federated"),
        migrations.AddField(
            "searchrow",
            "changed",
            models.BigIntegerField(
                db_default=models.Func(
                    template="pg_current_xact_id()::text::bigint", output_field=models.BigIntegerField()
                )
            ),
        ),
        migrations.AddIndex(
            "searchrow", models.Index(models.F("hive_id"), models.F("changed"), name="search_by_change")
        ),
        migrations.RunSQL(STAMP.format(*(", ".join(f"{row}.{name}" for name in INDEXED) for row in ("OLD", "NEW")))),
        migrations.RunSQL("DROP INDEX IF EXISTS memory_shardrow_0_words_idx"),
    ]
