"""Whole rows by plain SQL, for the statements of every request. The ORM takes longer to build them than they run."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from pydantic_core import to_json

Row = TypeVar("Row", bound=models.Model)
Other = TypeVar("Other", bound=models.Model)


@cache
def columns(model: type[models.Model]) -> str:
    """For a SELECT whose rows go to `load`."""
    return ", ".join(f'"{model._meta.db_table}"."{field.column}"' for field in model._meta.concrete_fields)


def load(model: type[Row], values: Sequence[Any]) -> Row:
    converted = list(values)
    for place, convert in _converters(model):
        converted[place] = convert(values[place], None, connection)
    return model.from_db(DEFAULT_DB_ALIAS, (), converted)


@cache
def _converters(model: type[models.Model]) -> list[tuple[int, Callable[..., Any]]]:
    fields = enumerate(model._meta.concrete_fields)
    return [(place, field.from_db_value) for place, field in fields if hasattr(field, "from_db_value")]


def fetch_joined(first: type[Row], second: type[Other], clauses: str, *parameters: Any) -> tuple[Row, Other] | None:
    """The first pair. `clauses` is what follows FROM. After an outer join, the second's fields may all be None."""
    border = len(first._meta.concrete_fields)
    for values in fetch(f"SELECT {columns(first)}, {columns(second)} FROM {clauses} LIMIT 1", *parameters):
        return load(first, values[:border]), load(second, values[border:])
    return None


def fetch(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """The statement is prepared, so its text must be one of a few. It may also be one that returns nothing."""
    with connections[DEFAULT_DB_ALIAS].preparing_cursor() as cursor:  # type: ignore[attr-defined]
        done = cursor.execute(sql, parameters)
        return [] if done.rownumber is None else done.fetchall()


def select(model: type[Row], clauses: str, *parameters: Any) -> list[Row]:
    """`clauses` is what follows the table's name, such as `WHERE id = %s`."""
    found = fetch(f'SELECT {columns(model)} FROM "{model._meta.db_table}" {clauses}', *parameters)
    return [load(model, values) for values in found]


def insert(rows: Sequence[models.Model]) -> None:
    """Like `bulk_create`, without its cost per value. A row whose id the database chooses does not learn it."""
    if not rows:
        return
    meta = rows[0]._meta
    chosen_there = meta.auto_field if rows[0].pk is None else None
    names = [(field.column, field.attname) for field in meta.concrete_fields if field is not chosen_there]
    records = to_json([{column: getattr(row, name) for column, name in names} for row in rows]).decode()
    # The columns are named, because a prepared statement may outlive a migration that adds one.
    table, listed = f'"{meta.db_table}"', ", ".join(f'"{column}"' for column, _ in names)
    fetch(f"INSERT INTO {table} ({listed}) SELECT {listed} FROM jsonb_populate_recordset(NULL::{table}, %s)", records)
    for row in rows:
        row._state.adding = False


def update(row: models.Model, *names: str) -> None:
    """Like `save(update_fields=names)`, for columns whose values need no conversion."""
    changes = ", ".join(f'"{name}" = %s' for name in names)
    fetch(f'UPDATE "{row._meta.db_table}" SET {changes} WHERE id = %s', *(getattr(row, name) for name in names), row.pk)
