"""Insert many new rows in one statement."""

from collections.abc import Sequence

from django.db import connection, models
from pydantic_core import to_json


def insert(rows: Sequence[models.Model]) -> None:
    """Like `bulk_create` for rows that bring their own primary key, without its cost per value."""
    if not rows:
        return
    meta = rows[0]._meta
    columns = [(field.column, field.attname) for field in meta.concrete_fields]
    records = to_json([{column: getattr(row, name) for column, name in columns} for row in rows]).decode()
    table = connection.ops.quote_name(meta.db_table)
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} SELECT * FROM jsonb_populate_recordset(NULL::{table}, %s)", [records])
    for row in rows:
        row._state.adding = False
