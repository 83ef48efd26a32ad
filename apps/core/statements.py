"""Queries whose SQL is written once. Django takes longer to write that of a page than PostgreSQL takes to run it.

Such a query is built for a stand-in that has only some fields, so one that depends on anything else fails at once.
It may also name the present time, which is put in afresh each time that it runs.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache, wraps
from typing import Any, NoReturn, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Model, QuerySet
from django.utils import timezone

Row = TypeVar("Row", bound=Model)
Statement = tuple[str, Sequence[Any]]
KEPT = 4096


def rows(*known: str) -> Callable[[Callable[[Row], QuerySet[Any, Any]]], Callable[[Row], list[tuple[Any, ...]]]]:
    """Makes a function that gives a `values_list` for a row give its tuples. It may use the id and `known` fields."""

    def decorate(query: Callable[[Row], QuerySet[Any, Any]]) -> Callable[[Row], list[tuple[Any, ...]]]:
        @lru_cache(KEPT)
        def statement(model: type[Row], *values: Any) -> Statement:
            return written(lambda: query(stand_in(model, **dict(zip(("id", *known), values, strict=True)))))

        @wraps(query)
        def fetch(row: Row) -> list[tuple[Any, ...]]:
            return run(*statement(type(row), row.pk, *(getattr(row, name) for name in known)))

        return fetch

    return decorate


def stand_in(model: type[Row], **fields: Any) -> Row:
    names = [field.attname for field in model._meta.concrete_fields if field.attname in fields]
    return model.from_db(DEFAULT_DB_ALIAS, names, [fields[name] for name in names])


def written(query: Callable[[], QuerySet[Any, Any]]) -> Statement:
    began = timezone.now()
    try:
        with connection.execute_wrapper(_refuse):
            sql, values = query().query.sql_with_params()
    except EmptyResultSet:
        return "SELECT WHERE false", []
    if any(isinstance(value, datetime) and abs(value - began) > abs(timezone.now() - began) for value in values):
        _refuse()
    return sql, values


def run(sql: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
    now = timezone.now()
    with connection.cursor() as cursor:
        return cursor.execute(sql, [now if isinstance(value, datetime) else value for value in values]).fetchall()


def _refuse(*_: object) -> NoReturn:
    raise TypeError("A query that is written once may not read the database, or name a time other than the present.")
