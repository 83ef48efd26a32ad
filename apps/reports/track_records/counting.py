"""The track record of a hive's agents and models."""

from typing import Any

from django.db.models import QuerySet, Sum

from apps.hives.models import Hive
from apps.reports.models import Evidence
from apps.reports.periods import Period
from apps.reports.schemas import AgentRecord, ModelRecord, Tally, TrackRecords


def of_hive(hive: Hive, period: Period | None = None) -> TrackRecords:
    """The agents that the server adds for one run count only under their model."""
    evidence = Evidence.objects.filter(hive=hive)
    if period:
        evidence = evidence.filter(at__range=(period.since, period.until))
    agents, of_agents = hive.agents.present().filter(person=None, temporary=False), by("agent", evidence)
    return TrackRecords(
        agents=[AgentRecord(agent=agent.name, **of_agents.get(agent.id, {})) for agent in agents],
        models=[ModelRecord(model=name, **counts) for name, counts in by("model", evidence).items() if name],
    )


def by(column: str, evidence: QuerySet[Evidence]) -> dict[Any, dict[str, int]]:
    rows = evidence.values_list(column).annotate(*(Sum(name) for name in Tally.model_fields)).order_by(column)
    return {key: dict(zip(Tally.model_fields, counts, strict=True)) for key, *counts in rows}
