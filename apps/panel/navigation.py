"""Where things are in the panel: addresses by route name, the sidebar, the palette's commands, and finding by label."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from django.db.models import Q
from django.urls import reverse

from apps.core.fields import Input, Prose
from apps.hives.models import Hive, Numbered

MOST_WORDS = 20
# These words find every page on which things are changed or removed.
MANAGES = "change edit remove delete"


def route(hive: Hive, name: str, /, *arguments: object, fragment: str | None = None, **query: str) -> str:
    """The address of a named route inside a hive. Keywords become its query."""
    if query or fragment:
        return reverse(name, args=(hive.slug, *arguments), query=query or None, fragment=fragment)
    return _path(name, hive.slug, *map(str, arguments))


@lru_cache(4096)
def _path(name: str, *arguments: str) -> str:
    """A page has some hundreds of links, and most were on it the last time."""
    return reverse(name, args=arguments)


@dataclass(frozen=True)
class Section:
    """An item of the sidebar, which the palette offers too. Its name is that of its route."""

    name: str
    icon: str
    # Other words that find it in the palette.
    words: str = ""


SECTIONS = (
    Section("overview", "home", "home inbox needs you"),
    Section("runs", "runs", "changes diffs councils"),
    Section("backlog", "list", "items tasks schedules"),
    Section("decisions", "vote", "votes proposals"),
    Section("memory", "mem", "entries facts pins"),
    Section("agents", "agent", f"workers tokens {MANAGES}"),
    Section("timeline", "clock", "events history activity"),
    Section("report", "page", "costs spending"),
    Section("evaluations", "chart"),
    Section("settings", "set"),
)


@dataclass(frozen=True)
class Command:
    """A line of the palette. A page module adds its own from a function called `palette_commands`."""

    icon: str
    title: str
    place: str
    hint: str = ""
    posts: bool = False
    warning: str = ""
    # Other words that find it.
    words: str = ""


class Typed(Input):
    q: Prose = ""


def matches(model: type[Numbered], column: str, parameters: Mapping[str, str]) -> Q:
    """Every word must stand in the text, in any order. With no words, everything matches."""
    if not (text := Typed(q=parameters.get("q", "")).q):
        return Q()
    return model.called(text) | Q(*(Q(**{f"{column}__icontains": word}) for word in text.split()[:MOST_WORDS]))
