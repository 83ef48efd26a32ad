"""The event log read backwards, through filters."""

from django.db.models import Max, Min, Q, QuerySet
from pydantic import Field

from apps.core import paging
from apps.core.fields import Label, Line
from apps.hives.events import EVENT_TYPES
from apps.hives.models import Agent, Event, Numbered
from apps.runs import board
from apps.runs.models import Run


class TimelineQuery(paging.PageQuery):
    agent: Line | None = Field(None, description="The actor's name.")
    run: Line | None = Field(None, description="A run's id or label.")
    type: Label | None = Field(None, description="Types such as `entry.pinned`, or their first words, with commas.")
    about: Line | None = Field(None, description="The label of an entry or anything else, or an agent's name.")


def page(reader: Agent, query: TimelineQuery) -> tuple[list[Event], str | None]:
    """Newest first, and the cursor of the next page."""
    events = of_run(reader, board.find_run(reader, query.run)) if query.run else Event.objects.filter(reader.visible)
    if query.agent:
        # The index holds names as they are spelt.
        spellings = reader.hive.agents.filter(name__iexact=query.agent).values_list("name", flat=True)
        events = events.filter(actor__in={query.agent, query.agent.lower(), *spellings})
    if query.type:
        types = [each.strip(" .") for each in query.type.split(",")]
        begun = (name for name in EVENT_TYPES if name.startswith(tuple(f"{each}." for each in types)))
        events = events.filter(type__in={*types, *begun})
    if query.about:
        events = events.filter(_about(reader, query.about))
    return paging.cut(events, query, "-seq")


def _about(reader: Agent, reference: str) -> Q:
    """By subject, which has an index. What has been purged since is known only by the label in its events."""
    label = reference.upper()
    for model in Numbered.__subclasses__():
        if label.startswith(f"{model.PREFIX}-"):
            found = model._default_manager.filter(model.called(label), hive=reader.hive).only("id").first()
            if found:
                return Q(subject=str(found.id))
    if names := list(reader.hive.agents.filter(name__iexact=reference).values_list("name", flat=True)):
        return Q(subject__in=names)
    return Q(subject=reference) | Q(data__label=label)


def of_run(reader: Agent, run: Run) -> QuerySet[Event]:
    """A run's own events are found by index, and they fence in those of its steps and votes."""
    fence = Event.objects.filter(subject=str(run.id)).aggregate(first=Min("seq"), last=Max("seq"))
    votes = [str(proposal) for proposal in run.divisions.values_list("proposal", flat=True)]
    belongs = Q(data__run=str(run.id)) | Q(subject__in=votes)
    events = Event.objects.filter(reader.visible, belongs, seq__gte=fence["first"] or 0)
    return events if run.active else events.filter(seq__lte=fence["last"] or 0)
