"""Events as short sentences."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

from django.template.defaultfilters import yesno

from apps.backlog.events import ItemEvent, ScheduleEvent
from apps.core.messages import label
from apps.decisions.events import ProposalEvent
from apps.hives.events import CredentialEvent, EventType, HiveUpdated, event_type
from apps.hives.models import Event, Hive
from apps.hives.vocabulary import SERVER
from apps.memory.events import ConsolidationEvent, EntryEvent
from apps.panel.navigation import route
from apps.panel.pages.settings.fields import SETTINGS, Style
from apps.permission_requests.events import PermissionEvent
from hivecenter.text import clip

# Where the label in an event of each family leads. In any other family it leads to the event's run.
PLACES: dict[type[EventType], Callable[[Hive, str], str]] = {
    EntryEvent: lambda hive, subject: route(hive, "memory", entry=subject),
    ProposalEvent: lambda hive, subject: route(hive, "decision", subject),
    PermissionEvent: lambda hive, subject: route(hive, "timeline", about=subject),
    CredentialEvent: lambda hive, subject: route(hive, "timeline", about=subject),
    ItemEvent: lambda hive, subject: route(hive, "item", subject),
    ScheduleEvent: lambda hive, subject: route(hive, "backlog"),
    ConsolidationEvent: lambda hive, subject: route(hive, "memory", fragment="consolidations"),
}


@dataclass(frozen=True)
class Line:
    event: Event
    phrase: str
    label: str | None
    detail: str | None
    reason: str | None

    @property
    def sentence(self) -> str:
        words = " ".join(filter(None, (self.event.actor, self.phrase, self.label)))
        return f"{words}: “{clip(self.detail, 400)}”" if self.detail else f"{words}."


def place(line: Line, hive: Hive) -> str:
    for family, address in PLACES.items():
        if issubclass(event_type(line.event.type), family):
            return address(hive, line.event.subject)
    run = line.event.data.get("run")
    return route(hive, "run", run) if run else route(hive, "timeline", about=line.label or "")


def describe(event: Event) -> Line:
    traits = event_type(event.type)
    facts: dict[str, Any] = defaultdict(str, event.data, subject=event.subject, by_server=event.actor == SERVER)
    usual = traits.phrase or event.type.partition(".")[2].replace("_", " ")
    phrase = next((words for names, words in traits.phrase_if.items() if all(map(facts.get, names))), usual)
    detail = next(filter(None, map(facts.get, traits.quotes)), None)
    if traits is HiveUpdated:
        with suppress(AttributeError, TypeError, ValueError):  # An imported log may hold anything.
            detail = "; ".join(_settings_in(event.data.get("changes") or {}))
    return Line(event, phrase.format_map(facts), facts["label"], detail, facts["reason"])


def _settings_in(changes: dict[str, Any], *within: str) -> Iterator[str]:
    """Each setting that was given, with its new value, as the Settings page has it."""
    for name, value in changes.items():
        path = (*within, name)
        if isinstance(value, dict):
            yield from _settings_in(value, *path)
        elif setting := SETTINGS.get(".".join(path)):
            title = label(*path) if setting.style == Style.LIFETIME else setting.label.partition(",")[0]
            shown = setting.show(reduce(lambda inner, outer: {outer: inner}, reversed(path), value))
            yield f"{title}: {yesno(shown) if isinstance(shown, bool) else shown or 'not set'}"
        else:
            yield f"{label(*path)}: {'removed' if value is None else 'set'}"
