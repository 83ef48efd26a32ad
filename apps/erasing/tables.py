"""Remove copies of a text from one hive's rows, in every table that `columns.py` lists."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.apps import apps
from django.db import connection, models
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

from apps.erasing.columns import COLUMNS, FREE_FORM
from apps.erasing.copies import MARK, Copies
from apps.hives.models import Hive, Receipt
from apps.memory.models import Entry


def path_to_hive(model: Any) -> str:
    """The shortest, by foreign keys that are never null where there is one."""
    paths = [("", model)]
    for path, reached in paths:
        if reached is Hive:
            return f"{path}id"
        keys = [field for field in reached._meta.concrete_fields if field.is_relation and path.count("__") < 4]
        required = [field for field in keys if not field.null]
        paths += [(f"{path}{field.name}__", field.related_model) for field in required or keys]
    raise LookupError(f"No foreign key leads from {model._meta.label} to a hive.")


def rows_of(hive: Hive, model: Any) -> models.QuerySet[Any]:
    ours = Q(**{path_to_hive(model): hive.id})
    if model is Receipt:  # Those of release 0.1.0 name no hive.
        members = hive.agents.values_list("id", "person")
        ours |= Q(
            hive=None, caller__in=[f"person:{person}" if person else f"agent:{agent}" for agent, person in members]
        )
    return model.objects.filter(ours)


def scrub(hive: Hive, copies: Copies, beside: Sequence[str] = ()) -> Iterator[tuple[str, Any]]:
    """Yields the model and key of each row that it changes. With `beside`, a row must also hold one of those."""
    for label, (searched, _) in COLUMNS.items():
        if not searched or not copies.forms:
            continue
        model, names = apps.get_model(label), searched.split()
        rows = rows_of(hive, model)
        suspects = rows.filter(_holds([_as_text(model, name) for name in names], copies.probes))
        if beside:
            suspects = suspects.filter(_holds([f"to_jsonb({_table(model)})::text"], beside))
        for key in list(suspects.values_list("pk", flat=True)):
            row = model.objects.filter(pk=key)
            # Locked, since a prompt and a delivery are written outside the hive's lock.
            for stored in row.select_for_update(no_key=True).values(*names):
                cleaned = {name: _cleaned(hive, copies, label, name, value) for name, value in stored.items()}
                if changed := {name: value for name, value in cleaned.items() if value != stored[name]}:
                    row.update(**changed)
                    yield label, key


def _cleaned(hive: Hive, copies: Copies, label: str, name: str, value: Any) -> Any:
    # Two keys must not become one.
    mark = f"[erased {hive.last_seq}]" if (label, name) == (Entry._meta.label, "key") else MARK
    return copies.remove(value, names_too=(label, name) in FREE_FORM, mark=mark)


def _table(model: Any) -> str:
    return connection.ops.quote_name(model._meta.db_table)


def _as_text(model: Any, name: str) -> str:
    field = model._meta.get_field(name)
    column = f"{_table(model)}.{connection.ops.quote_name(field.column)}"
    return column if isinstance(field, models.TextField | models.CharField) else f"to_jsonb({column})::text"


def _holds(texts: Sequence[str], probes: Sequence[str]) -> RawSQL:
    patterns = [f"%{connection.ops.prep_for_like_query(probe)}%" for probe in probes]
    return RawSQL(f"({' OR '.join(f'{text} LIKE ANY(%s)' for text in texts)})", [patterns] * len(texts), BooleanField())
