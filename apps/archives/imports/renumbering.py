"""Every row gets a new id, and every reference must lead to a row of the same archive.

So one archive can be imported twice, and none can reach into another hive.
"""

import secrets
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from uuid import UUID, uuid5

from django.db import connection
from pydantic import TypeAdapter

from apps.archives.catalogue import AGENTS, MENTIONS, SCOPES, TABLES
from apps.archives.imports.document import Document, checked, invalid
from apps.archives.table import TYPES, Table

AGENT_SCOPE = "agent:"
UUID_LENGTH = 36

Mapper = Callable[[Any], Any]


class Dangling(Exception):
    """Says which reference leads nowhere."""


class Renumbering:
    def __init__(self, document: Document) -> None:
        self.salt = UUID(bytes=secrets.token_bytes(16))
        self.serials: dict[str, dict[int, int]] = {}
        self.uuids: dict[str, set[str]] = {}
        for table in (table for table in TABLES if table.key):
            ids = _ids(document, table)
            if table.key.get_internal_type() == "UUIDField":
                self.uuids[table.name] = {str(old) for old in ids}
            else:  # In order, since serial ids say who joined first and which verdict is the latest.
                self.serials[table.name] = dict(zip(sorted(ids), _reserve(table, len(ids)), strict=True))

    def mappers(self, table: Table) -> list[tuple[str, Mapper]]:
        """For each column that holds ids, what renews them."""
        named = {each.model: each.name for each in TABLES}
        found: list[tuple[str, Mapper]] = []
        for column in table.columns:
            if target := table.name if column is table.key else named.get(column.related_model):
                found.append((column.name, partial(self._reference, target)))
            elif getattr(column, "base_field", column).get_internal_type() == "UUIDField":
                found.append((column.name, partial(_at, (), self._uuid)))
            elif column.name == "audience":
                found.append((column.name, self._audience))
        return found + self.declared(table.ids)

    def declared(self, ids: Mapping[str, str]) -> list[tuple[str, Mapper]]:
        special: dict[str, Mapper] = {SCOPES: self._scope, MENTIONS: self._mentions}
        found: list[tuple[str, Mapper]] = []
        for path, kind in ids.items():
            column, *keys = path.split(".")
            found.append((column, partial(_at, tuple(keys), special.get(kind) or partial(self._reference, kind))))
        return found

    def _reference(self, name: str, old: Any) -> Any:
        if name in self.uuids and str(old) in self.uuids[name]:
            return self._uuid(old)
        if name in self.serials and (old == 0 or old in self.serials[name]):  # 0 is "none yet".
            return old and self.serials[name][old]
        raise Dangling(f"{name} has no row with the id {old}")

    def _uuid(self, old: UUID | str) -> UUID:
        """Also for an id whose row was purged: it then leads nowhere here either."""
        return uuid5(self.salt, str(old))

    def _audience(self, scopes: list[str]) -> list[str]:
        # Sorted as a write sorts it, because a key is unique per audience.
        return sorted(map(self._scope, scopes))

    def _scope(self, scope: str) -> str:
        if not scope.startswith(AGENT_SCOPE):
            return scope
        number = scope.removeprefix(AGENT_SCOPE)[:20]
        return f"{AGENT_SCOPE}{self._reference(AGENTS.name, int(number) if number.isdecimal() else number)}"

    def _mentions(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: _at((), self._mentions, member) for name, member in value.items()}
        if isinstance(value, str) and len(value) >= UUID_LENGTH:
            before, slash, last = value.rpartition("/")
            if any(last in known for known in self.uuids.values()):
                return f"{before}{slash}{self._uuid(last)}"
        return value


def _at(keys: tuple[str, ...], renew: Mapper, value: Any) -> Any:
    """Apply `renew` at the end of a path of keys, going through every list on the way."""
    if isinstance(value, list):
        return [_at(keys, renew, item) for item in value]
    if not keys:
        return None if value is None else renew(value)
    if isinstance(value, dict) and keys[0] in value:
        return value | {keys[0]: _at(keys[1:], renew, value[keys[0]])}
    return value


def _ids(document: Document, table: Table) -> set[Any]:
    name, shape = table.key.name, TypeAdapter(TYPES[table.key.get_internal_type()])
    ids = set()
    for place, row in enumerate(document.rows(table.name)):
        if not isinstance(row, dict) or name not in row:
            raise invalid(f"{table.name}.{place}: must be a JSON object with an {name}.")
        if (old := checked(shape, row[name], table.name, place, name)) in ids:
            raise invalid(f"{table.name}.{place}.{name}: an earlier row has the same.")
        ids.add(old)
    return ids


def _reserve(table: Table, count: int) -> list[int]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT nextval(pg_get_serial_sequence(%s, %s)) FROM generate_series(1, %s)",
            [table.model._meta.db_table, table.key.column, count],
        )
        return sorted(new for (new,) in cursor.fetchall())
