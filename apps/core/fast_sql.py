"""Whole rows by plain SQL, for the statements of every request. The ORM takes longer to build them than they run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.base import ModelState
from pydantic_core import to_json

Row = TypeVar("Row", bound=models.Model)
Other = TypeVar("Other", bound=models.Model)
Names = tuple[str, ...]


def columns(model: type[models.Model], without: Names = ()) -> str:
    """For a SELECT whose rows go to `load`."""
    return _Reading.of(model, without).columns


def load(model: type[Row], values: Sequence[Any], without: Names = ()) -> Row:
    """Like `from_db`, without the model's constructor, which takes longer than the query does."""
    reading, row = _Reading.of(model, without), model.__new__(model)
    vars(row).update(zip(reading.attributes, values, strict=True), _state=ModelState())
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    for place, convert in reading.converters:
        vars(row)[reading.attributes[place]] = convert(values[place], None, connection)
    return row


def fetch_pairs(
    first: type[Row], second: type[Other], clauses: str, *parameters: Any, without: Names = ()
) -> list[tuple[Row, Other]]:
    """`clauses` is what follows FROM. After an outer join, the second's fields may all be None."""
    reading = _Reading.of(first, without)
    border = len(reading.attributes)
    found = fetch(f"SELECT {reading.columns}, {columns(second)} FROM {clauses}", *parameters)
    return [(load(first, values[:border], without), load(second, values[border:])) for values in found]


def fetch_joined(
    first: type[Row], second: type[Other], clauses: str, *parameters: Any, without: Names = ()
) -> tuple[Row, Other] | None:
    """The first of those pairs."""
    return next(iter(fetch_pairs(first, second, f"{clauses} LIMIT 1", *parameters, without=without)), None)


def fetch(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """The statement is prepared, so its text must be one of a few. It may also be one that returns nothing."""
    with connections[DEFAULT_DB_ALIAS].preparing_cursor() as cursor:  # type: ignore[attr-defined]
        done = cursor.execute(sql, parameters)
        return [] if done.rownumber is None else done.fetchall()


def array(values: Iterable[int | UUID]) -> str:
    """As one value. psycopg would look at the type of each."""
    return "{" + ",".join(map(str, values)) + "}"


def select(model: type[Row], clauses: str, *parameters: Any, without: Names = ()) -> list[Row]:
    """`clauses` is what follows the table's name, such as `WHERE id = %s`. The fields in `without` are deferred."""
    found = fetch(f'SELECT {_Reading.of(model, without).columns} FROM "{model._meta.db_table}" {clauses}', *parameters)
    return [load(model, values, without) for values in found]


def insert(rows: Sequence[models.Model], along_with: tuple[Any, ...] = ()) -> None:
    """Like `bulk_create`, without its cost per value. A row whose id the database chooses does not learn it.

    `along_with` is another change and its parameters, to make in the same trip.
    """
    if not rows:
        return
    fields = _Fields.of(type(rows[0]), without_id=rows[0].pk is None)
    statement = f"INSERT INTO {fields.table} ({fields.listed}) {fields.from_json}"
    other = f"WITH other AS ({along_with[0]}) " if along_with else ""
    fetch(other + statement, *along_with[1:], fields.as_json(rows))
    for row in rows:
        row._state.adding = False


def save(row: models.Model, *names: str) -> None:
    """Like `save()`, for a row that is stored already. With `names`, only those fields are saved."""
    if not names and row.get_deferred_fields():
        row.save()
        return
    fields = _Fields.of(type(row), names, without_id=True)
    statement = f"UPDATE {fields.table} SET ({fields.listed}) = ({fields.from_json}) WHERE id = %s"
    fetch(statement, fields.as_json([row]), row.pk)


def save_all(rows: Sequence[models.Model], *names: str, if_same: Names = ()) -> None:
    """Like `bulk_update`. A row is left alone unless its stored values of `if_same` are those that it has."""
    if not rows:
        return
    model = type(rows[0])
    saved, matched = (_Fields.of(model, each, without_id=False) for each in (names, ("id", *if_same)))
    sent = _Fields.of(model, ("id", *if_same, *names), without_id=False)
    updates = ", ".join(f'"{column}" = given."{column}"' for column in saved.attributes)
    same = " AND ".join(f'stored."{column}" = given."{column}"' for column in matched.attributes)
    statement = f"UPDATE {sent.table} stored SET {updates} FROM ({sent.from_json}) given WHERE {same}"
    fetch(f"{statement} AND stored.id = ANY(%s)", sent.as_json(rows), [row.pk for row in rows])


def upsert(row: models.Model, *names: str) -> None:
    """Inserts the row or, if its primary key is taken, saves only these fields."""
    fields, changed = _Fields.of(type(row), without_id=False), _Fields.of(type(row), names, without_id=True)
    updates = ", ".join(f'"{column}" = excluded."{column}"' for column in changed.attributes)
    conflict = f'ON CONFLICT ("{row._meta.pk.column}") DO UPDATE SET {updates}'
    fetch(f"INSERT INTO {fields.table} ({fields.listed}) {fields.from_json} {conflict}", fields.as_json([row]))


@dataclass(frozen=True)
class _Reading:
    columns: str
    attributes: list[str]
    converters: list[tuple[int, Callable[..., Any]]]

    @staticmethod
    @cache
    def of(model: type[models.Model], without: Names) -> "_Reading":
        fields = [field for field in model._meta.concrete_fields if field.name not in without]
        return _Reading(
            ", ".join(f'"{model._meta.db_table}"."{field.column}"' for field in fields),
            [field.attname for field in fields],
            [(place, field.from_db_value) for place, field in enumerate(fields) if hasattr(field, "from_db_value")],
        )


@dataclass(frozen=True)
class _Fields:
    """Rows travel as one JSON value. The columns are named, because a prepared statement may outlive a migration."""

    table: str
    attributes: dict[str, str]
    listed: str

    @staticmethod
    @cache
    def of(model: type[models.Model], only: Names = (), *, without_id: bool) -> "_Fields":
        stored = {field.name: field for field in model._meta.concrete_fields if not (without_id and field.primary_key)}
        attributes = {str(stored[name].column): stored[name].attname for name in only or stored}
        return _Fields(f'"{model._meta.db_table}"', attributes, ", ".join(f'"{column}"' for column in attributes))

    @property
    def from_json(self) -> str:
        return f"SELECT {self.listed} FROM jsonb_populate_recordset(NULL::{self.table}, %s)"

    def as_json(self, rows: Sequence[models.Model]) -> str:
        names = self.attributes.items()
        return to_json([{column: getattr(row, name) for column, name in names} for row in rows]).decode()
