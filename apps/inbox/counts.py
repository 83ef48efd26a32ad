"""Count what waits, of all kinds in one statement. Every page shows the sum.

Django takes several times as long to write the kinds' SQL as PostgreSQL takes to run it, so each is written only once.
"""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import QuerySet
from django.utils import timezone

from apps.hives.models import Agent, Hive
from apps.inbox.needs import Kind

# All that a kind's query may know of its viewer, in the order of the model's fields.
KNOWN = ("id", "hive_id", "name", "rank", "group", "person_id")
ONLY_FILTERS = "An inbox query may use only its viewer, the policy and the present time, unless its kind has `picks`."


def of_kinds(viewer: Agent, kinds: Sequence[Kind]) -> list[int]:
    who, now = (json.dumps(viewer.hive.policy_departures), *(getattr(viewer, name) for name in KNOWN)), timezone.now()
    counted = [("%s", [kind.query(viewer).count()]) if kind.picks else _written(kind.query, *who) for kind in kinds]
    values = [now if isinstance(value, datetime) else value for _, values in counted for value in values]
    with connection.cursor() as cursor:
        return list(cursor.execute(f"SELECT {', '.join(sql for sql, _ in counted)}", values).fetchone())


@lru_cache(4096)
def _written(query: Callable[[Agent], QuerySet[Any]], policy: str, *known: Any) -> tuple[str, Sequence[Any]]:
    """The stand-in has no other field loaded, so a query that depends on anything else fails at once."""
    stand_in, began = Agent.from_db(DEFAULT_DB_ALIAS, KNOWN, known), timezone.now()
    stand_in.hive = Hive.from_db(DEFAULT_DB_ALIAS, ["id", "policy_departures"], [stand_in.hive_id, json.loads(policy)])
    try:
        with connection.execute_wrapper(_refuse):
            sql, values = query(stand_in).order_by().values("pk").query.sql_with_params()
    except EmptyResultSet:
        return "0", []
    if any(isinstance(value, datetime) and abs(value - began) > abs(timezone.now() - began) for value in values):
        _refuse()
    return f"(SELECT count(*) FROM ({sql}) AS waiting)", values


def _refuse(*_: object) -> NoReturn:
    raise TypeError(ONLY_FILTERS)
