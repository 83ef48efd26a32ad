"""Count what waits, of all kinds in one statement. Every page shows the sum."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from django.db.models import QuerySet

from apps.core import statements
from apps.hives.models import Agent, Hive
from apps.inbox.needs import Kind

# Unless its kind has `picks`, a query may know only this of its viewer, and of the hive only its policy.
KNOWN = ("id", "hive_id", "name", "rank", "group", "person_id")


def of_kinds(viewer: Agent, kinds: Sequence[Kind]) -> list[int]:
    who = json.dumps(viewer.hive.policy_departures), *(getattr(viewer, name) for name in KNOWN)
    counted = [("%s", [kind.query(viewer).count()]) if kind.picks else _counting(kind.query, *who) for kind in kinds]
    values = [value for _, values in counted for value in values]
    return list(statements.run(f"SELECT {', '.join(sql for sql, _ in counted)}", values)[0])


@lru_cache(statements.KEPT)
def _counting(query: Callable[[Agent], QuerySet[Any]], policy: str, *known: Any) -> statements.Statement:
    viewer = statements.stand_in(Agent, **dict(zip(KNOWN, known, strict=True)))
    viewer.hive = statements.stand_in(Hive, id=viewer.hive_id, policy_departures=json.loads(policy))
    sql, values = statements.written(lambda: query(viewer).order_by().values("pk"))
    return f"(SELECT count(*) FROM ({sql}) AS waiting)", values
