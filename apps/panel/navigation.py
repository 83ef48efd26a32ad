"""Where things are in the panel: addresses by route name, the sidebar, and the palette's commands."""

from dataclasses import dataclass

from django.urls import reverse

from apps.hives.models import Hive


def route(hive: Hive, name: str, /, *arguments: object, fragment: str | None = None, **query: str) -> str:
    """The address of a named route inside a hive. Keywords become its query."""
    return reverse(name, args=(hive.slug, *arguments), query=query or None, fragment=fragment)


@dataclass(frozen=True)
class Section:
    """An item of the sidebar, which the palette offers too. Its name is that of its route."""

    name: str
    icon: str


SECTIONS = (
    Section("overview", "home"),
    Section("runs", "runs"),
    Section("backlog", "list"),
    Section("decisions", "vote"),
    Section("memory", "mem"),
    Section("agents", "agent"),
    Section("timeline", "clock"),
    Section("report", "page"),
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
