"""Read a hive's event log with a cursor."""

from apps.hives.database.paging import position
from apps.hives.errors import BadCursor
from apps.hives.models import Agent, Event, Hive
from apps.hives.schemas import EventOut, Feed


def read(reader: Agent, after: str | None, limit: int) -> Feed:
    # Read first: every event up to this number has committed, so the cursor can safely pass those that are hidden.
    last = Hive.objects.only("counters").get(id=reader.hive_id).last_seq
    start = position(after or "0", last)
    events = list(Event.objects.filter(reader.visible, seq__gt=start, seq__lte=last).order_by("seq")[:limit])
    if after and start < last and not (events and events[0].seq == start + 1):
        _require_kept(reader, start + 1)
    cursor = events[-1].seq if len(events) == limit else last
    return Feed(items=[EventOut.model_validate(event) for event in events], cursor=str(cursor))


def _require_kept(reader: Agent, seq: int) -> None:
    """The log loses only its start. Asked after the reading, this also notices a loss during it."""
    if not Event.objects.filter(hive_id=reader.hive_id, seq=seq).exists():
        raise BadCursor("cursor_too_old", "The events after this cursor are no longer kept. Start over without it.")


def about(reader: Agent, subject: object, limit: int = 50) -> list[Event]:
    """The latest events about one thing, newest first."""
    return list(Event.objects.filter(reader.visible, subject=str(subject)).order_by("-seq")[:limit])
