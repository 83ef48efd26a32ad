"""The event log read backwards, through filters."""

from django.db.models import Max, Min, Q, QuerySet
from pydantic import Field

from apps.hives.database import paging
from apps.hives.fields import Label, Line
from apps.hives.models import Agent, Event
from apps.runs import queries
from apps.runs.models import Run


class TimelineQuery(paging.PageQuery):
    agent: Line | None = Field(None, description="The actor's name.")
    run: Line | None = Field(None, description="A run's id or label.")
    type: Label | None = Field(None, description="A type such as `entry.pinned`, or its first word.")


def page(reader: Agent, query: TimelineQuery) -> tuple[list[Event], str | None]:
    """Newest first, and the cursor of the next page."""
    events = of_run(reader, queries.find(reader, query.run)) if query.run else Event.objects.filter(reader.visible)
    if query.agent:
        # No index covers the actor, and a scan for exact names is much quicker than one that folds every row's case.
        spellings = reader.hive.agents.filter(name__iexact=query.agent).values_list("name", flat=True)
        events = events.filter(actor__in={query.agent, query.agent.lower(), *spellings})
    if query.type:
        events = events.filter(Q(type=query.type) | Q(type__startswith=f"{query.type.rstrip('.')}."))
    return paging.cut(events, query, "-seq")


def of_run(reader: Agent, run: Run) -> QuerySet[Event]:
    """A run's own events are found by index, and they fence in those of its steps and votes."""
    fence = Event.objects.filter(subject=str(run.id)).aggregate(first=Min("seq"), last=Max("seq"))
    votes = [str(proposal) for proposal in run.divisions.values_list("proposal", flat=True)]
    belongs = Q(data__run=str(run.id)) | Q(subject__in=votes)
    events = Event.objects.filter(reader.visible, belongs, seq__gte=fence["first"] or 0)
    return events if run.active else events.filter(seq__lte=fence["last"] or 0)
