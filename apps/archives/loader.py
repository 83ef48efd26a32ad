"""Turn a document in our format into the rows of a new hive. The caller holds the transaction.

Every id is replaced, so one archive can be imported twice, and none can reach into another hive.
"""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import UUID, uuid5

from django.db import DatabaseError, DataError, IntegrityError, connection
from django.utils import timezone
from pydantic import TypeAdapter

from apps.archives.catalogue import AGENTS, ENTRIES, HIVE, IN_SERVER_ENTRIES, MENTIONS, SCOPES, TABLES
from apps.archives.documents import Document, checked, invalid
from apps.archives.tables import NAMED_BY, TYPES, Table
from apps.core.errors import Conflict
from apps.core.fast_sql import insert
from apps.core.messages import Term, about
from apps.hives.changes import Change
from apps.hives.events import HiveUpdated
from apps.hives.models import Hive
from apps.memory.entries import drafts
from apps.memory.entries.drafts import draft
from apps.memory.models import Entry
from apps.runs import board

AGENT_SCOPE = "agent:"
UUID_LENGTH = 36

Mapper = Callable[[Any], Any]

# PostgreSQL's class of errors for a value past one of its limits, such as the size of an index row.
PAST_A_LIMIT = "54"


class Loader:
    def __init__(self, document: Document, known: Mapping[Any, Mapping[str, int]]) -> None:
        """`known` gives the ids, by model and name, of the people and model endpoints that rows may refer to."""
        self.document, self.known = document, known
        self.renumbering = Renumbering(document)
        # By column: the rows that named one that is not known, and that name.
        self.orphans: dict[Any, dict[Any, str]] = {}

    def load(self, slug: str | None) -> Hive:
        given = self.document.value(HIVE.name)
        given = given | {"slug": slug} if slug and isinstance(given, dict) else given
        hive = Hive(**self._values(HIVE, self.renumbering.mappers(HIVE), given, HIVE.name), paused=True)
        with _refusing(HIVE):
            try:
                hive.save()
            except IntegrityError:
                raise slug_taken(hive.slug) from None
        for table in TABLES:
            self._load_table(table, hive)
        _block_violations(hive)
        return hive

    def _load_table(self, table: Table, hive: Hive) -> None:
        mappers, place = self.renumbering.mappers(table), 0
        home = {column.attname: hive.id for column in table.model._meta.concrete_fields if column.related_model is Hive}
        for batch in self.document.batches(table.name):
            rows = [
                self._row(table, home | self._values(table, mappers, given, f"{table.name}.{number}"))
                for number, given in enumerate(batch, place)
            ]
            place += len(batch)
            with _refusing(table):
                self._store_entries(hive, rows) if table is ENTRIES else insert(rows)

    def _values(self, table: Table, mappers: Sequence[tuple[str, Mapper]], given: Any, place: str) -> dict[str, Any]:
        values = checked(table.schema, _upgraded(given), place)
        for name, renew in mappers:
            try:
                if values.get(name) is not None:
                    values[name] = renew(values[name])
            except Dangling as dangling:
                raise invalid(f"{place}.{name}: {dangling}.") from None
        return values

    def _row(self, table: Table, values: dict[str, Any]) -> Any:
        for column in table.relations:
            target = values.pop(column.name, None)
            if column.related_model in NAMED_BY and (name := target) is not None:
                target = self.known[column.related_model].get(name)
                if target is None:
                    self.orphans.setdefault(column, {})[values.get("id")] = name
            values[column.attname] = target
        return table.model(**values)

    def _store_entries(self, hive: Hive, entries: Sequence[Entry]) -> None:
        change, mappers = Change(hive, "", timezone.now()), self.renumbering.declared(IN_SERVER_ENTRIES)
        for entry in entries:
            for name, renew in mappers if entry.author_id is None else ():
                setattr(entry, name, renew(getattr(entry, name)))
            twin = draft(change, entry.kind, entry.content, key=entry.key, thread=entry.thread, data=entry.data)  # type: ignore[arg-type]
            entry.fingerprint, entry.claim = twin.fingerprint, twin.claim
        drafts.store(entries)


def slug_taken(slug: str) -> Conflict:
    return Conflict("slug_taken", f"A hive called {slug!r} exists already. An import makes a new one, so name another.")


class Dangling(Exception):
    """A reference leads nowhere. The message says which."""


class Renumbering:
    def __init__(self, document: Document) -> None:
        self.salt = UUID(bytes=secrets.token_bytes(16))
        self.serials: dict[str, dict[int, int]] = {}
        self.uuids: dict[str, set[str]] = {}
        for table in (table for table in TABLES if table.key):
            ids = _ids(document, table)
            if table.key.get_internal_type() == "UUIDField":
                self.uuids[table.name] = {str(old) for old in ids}
            else:  # They keep their order, since serial ids say who joined first and which verdict is the latest.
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
        """An id whose row was purged is replaced too, and then leads nowhere here either."""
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


@contextmanager
def _refusing(table: Table) -> Iterator[None]:
    """The database has the last word on what a row may hold."""
    try:
        yield
    except DatabaseError as error:
        state = getattr(error.__cause__, "sqlstate", None) or ""
        if not isinstance(error, DataError | IntegrityError) and not state.startswith(PAST_A_LIMIT):
            raise
        cause = str(error).partition("\n")[0][:200]
        if "Unicode escape" in cause or "NUL" in cause:
            cause = "it contains a NUL character (U+0000)"
        raise invalid(about(table.name, "a row cannot be stored", Term(f": {cause}"), ".")) from None


def _upgraded(given: Any) -> Any:
    """Releases 0.1.0 and 0.2.0 stored some rows in another way. Migrations do the same for their databases."""
    if isinstance(given, dict) and "flow" in given:
        given.pop("flow_version", None)
    return _with_unpriced_calls(given)


def _with_unpriced_calls(given: Any) -> Any:
    """Runs and agents' records said only whether any price was unknown, so this gives the fewest calls that fit."""
    if not isinstance(given, dict) or not isinstance(unknown := given.get("price_unknown"), bool):
        return given
    none_priced = not str(given.get("priced_usd", 0)).partition("E")[0].strip("0.")
    calls = given.get("calls") if none_priced else None
    rest = {name: value for name, value in given.items() if name != "price_unknown"}
    return rest | {"unpriced_calls": (calls or 1) if unknown else 0}


def _block_violations(hive: Hive) -> None:
    """A policy that said nothing let a confirmed bug pass. Only the events tell whether an admin chose that."""
    if "violations_block" in hive.policy_departures:
        return
    choices = hive.events.filter(type=HiveUpdated.event_name, data__changes__policy__has_key="violations_block")
    latest = choices.order_by("seq").values_list("data__changes__policy__violations_block", flat=True).last()
    if latest is False:
        hive.policy_departures["violations_block"] = False
        hive.save(update_fields=["policy_departures"])
        return
    for run in board.active_runs(hive).filter(verdicts=None).only("settings"):
        run.settings["violations_block"] = True
        run.save(update_fields=["settings"])
