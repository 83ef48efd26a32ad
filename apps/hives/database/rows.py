"""Whole rows by plain SQL, for the statements of every request. The ORM takes longer to build them than they run."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, models
from pydantic_core import to_json

Row = TypeVar("Row", bound=models.Model)


@cache
def columns(model: type[models.Model]) -> str:
    """For a SELECT whose rows go to `load`."""
    return ", ".join(f'"{model._meta.db_table}"."{field.column}"' for field in model._meta.concrete_fields)


def load(model: type[Row], values: Sequence[Any]) -> Row:
    converted = [
        field.from_db_value(value, None, connection) if hasattr(field, "from_db_value") else value
        for field, value in zip(model._meta.concrete_fields, values, strict=True)
    ]
    return model.from_db(DEFAULT_DB_ALIAS, (), converted)


def fetch(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        return cursor.execute(sql, parameters).fetchall()


def select(model: type[Row], clauses: str, *parameters: Any) -> list[Row]:
    """`clauses` is what follows the table's name, such as `WHERE id = %s`."""
    found = fetch(f'SELECT {columns(model)} FROM "{model._meta.db_table}" {clauses}', *parameters)
    return [load(model, values) for values in found]


def insert(rows: Sequence[models.Model]) -> None:
    """Like `bulk_create` for rows that bring their own primary key, without its cost per value."""
    if not rows:
        return
    meta = rows[0]._meta
    names = [(field.column, field.attname) for field in meta.concrete_fields]
    records = to_json([{column: getattr(row, name) for column, name in names} for row in rows]).decode()
    table = connection.ops.quote_name(meta.db_table)
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} SELECT * FROM jsonb_populate_recordset(NULL::{table}, %s)", [records])
    for row in rows:
        row._state.adding = False
