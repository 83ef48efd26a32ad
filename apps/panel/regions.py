"""A page is made of regions. A first load and a live update render a region by the same code, from current state."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, Final, Literal, TypeVar
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from apps.hives.agents import access
from apps.hives.events import EventType, event_type
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.panel.navigation import SECTIONS
from apps.panel.routes import allowed

# A region with this topic is rendered every two seconds. It is for what changes with no event, such as progress.
ALWAYS: Final = "*"

Topic = type[EventType] | Literal["*"]
Parameters = Mapping[str, str]
Loader = Callable[[Agent, Parameters], dict[str, Any]]
Loaded = TypeVar("Loaded")

_loaded: ContextVar[dict[object, Any] | None] = ContextVar("loaded", default=None)


def shared(load: Callable[..., Loaded]) -> Callable[..., Loaded]:
    """For what several regions show. While a page is first rendered, they get the same result."""

    @wraps(load)
    def loading(*arguments: Hashable) -> Loaded:
        if (loaded := _loaded.get()) is None:
            return load(*arguments)
        if (key := (load, arguments)) not in loaded:
            loaded[key] = load(*arguments)
        return loaded[key]

    return loading


@contextmanager
def sharing() -> Iterator[None]:
    """A view that needs something `shared` itself opens this before its page does."""
    token = _loaded.set({} if (outer := _loaded.get()) is None else outer)
    try:
        yield
    finally:
        _loaded.reset(token)


@dataclass(frozen=True)
class Region:
    # It also names its template, in templates/panel/regions/.
    name: str
    load: Loader
    # The event types, or families of them, after which it is rendered again.
    topics: tuple[Topic, ...]
    reads: tuple[str, ...]
    # Humans see everything, so unless a region is personal, all watchers of one rank share one rendering.
    personal: bool
    # For regions that share a template.
    template: str = ""

    def key(self, viewer: Agent, parameters: Parameters) -> Hashable:
        return self.name, viewer.id if self.personal else viewer.rank, *(parameters.get(name) for name in self.reads)

    def touched_by(self, event_names: Collection[str]) -> bool:
        types = [event_type(name) for name in event_names]
        return any(topic == ALWAYS or any(issubclass(each, topic) for each in types) for topic in self.topics)

    @sharing()
    def render(self, viewer: Agent, parameters: Parameters) -> SafeString:
        own = {name: parameters[name] for name in self.reads if name in parameters}
        given = {"parameters": own, "viewer": viewer if self.personal else None}
        context = common_context(viewer) | given | self.load(viewer, own)
        html = render_to_string(f"panel/regions/{self.template or self.name}.html", context)
        return format_html('<div id="region-{}" class="region" hx-swap-oob="morph">{}</div>', self.name, html)


def region(*topics: Topic, reads: tuple[str, ...] = (), personal: bool = False) -> Callable[[Loader], Region]:
    """Make a region of a function that loads the context of the template with its name."""
    return lambda load: Region(load.__name__, load, topics, reads, personal)


@shared
def hive_titles(viewer: Agent) -> dict[str, str]:
    """By slug, for the person's hives and this one, which may be archived."""
    return access.titles([*access.hives_of(viewer.person or viewer), viewer.hive])


@shared
def common_context(viewer: Agent) -> dict[str, Any]:
    """Where a service asks for nothing but a rank, `is_worker`, `is_queen` and `is_admin` say what it would."""
    in_use = allowed(viewer.hive.require_in_use)
    ranks = {f"is_{rank}": in_use and allowed(viewer.require, rank, "act") for rank in Rank}
    return {"hive": viewer.hive, "has_rank": {rank: viewer.has(rank) for rank in Rank}, **ranks}


@dataclass(frozen=True)
class Page:
    name: str
    section: str
    regions: tuple[Region, ...]

    @sharing()
    def respond(self, request: HttpRequest, viewer: Agent, parameters: Parameters, **context: Any) -> HttpResponse:
        read = {name: parameters[name] for region in self.regions for name in region.reads if name in parameters}
        context |= common_context(viewer) | {
            "viewer": viewer,
            "hive_title": hive_titles(viewer)[viewer.hive.slug],
            "sections": SECTIONS,
            "section": self.section,
            "parameters": read,
            "socket": f"/h/{viewer.hive.slug}/live/{self.name}/?{urlencode(read)}",
            "regions": {region.name: region.render(viewer, read) for region in self.regions},
        }
        return render(request, f"panel/{self.name}.html", context)
