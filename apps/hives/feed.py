"""Read a hive's event log with a cursor."""

from apps.hives.models import Agent, Event, Hive
from apps.hives.paging import position
from apps.hives.schemas import EventOut, Feed


def read(reader: Agent, after: str | None, limit: int) -> Feed:
    # Read first: every event up to this number has committed, so the cursor can safely pass those that are hidden.
    last = Hive.objects.only("counters").get(id=reader.hive_id).last_seq
    start = position(after or "0", last)
    events = list(Event.objects.filter(reader.visible, seq__gt=start, seq__lte=last).order_by("seq")[:limit])
    cursor = events[-1].seq if len(events) == limit else last
    return Feed(items=[EventOut.model_validate(event) for event in events], cursor=str(cursor))


def about(reader: Agent, subject: object, limit: int = 50) -> list[Event]:
    """The latest events about one thing, newest first."""
    return list(Event.objects.filter(reader.visible, subject=str(subject)).order_by("-seq")[:limit])
