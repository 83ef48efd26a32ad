"""What others did, for an agent that may not have kept a cursor."""

from django.db.models import Q

from apps.hives.events import feed, tail, waiting
from apps.hives.models import Agent, Event
from apps.hives.schemas import Feed

PAGE = 30


async def wait_for(reader: Agent, after: str | None, seconds: float) -> Feed:
    cursor = after

    def look() -> Feed:
        nonlocal cursor
        while True:
            page = feed.read(reader, cursor or _last_action(reader), PAGE)
            cursor = page.cursor
            news = [event for event in page.items if event.actor != reader.name]
            if news or len(page.items) < PAGE:
                return Feed(items=news, cursor=cursor)

    by_others = tail.watching_for(reader, lambda event: event.actor != reader.name)
    return await waiting.until(reader, seconds, look, lambda page: bool(page.items), by_others)


def _last_action(reader: Agent) -> str | None:
    own = Q(actor=reader.name) | Q(type="agent.joined", subject=reader.name)
    latest = Event.objects.filter(own, hive_id=reader.hive_id).order_by("-seq").values_list("seq", flat=True).first()
    return str(latest) if latest else None
