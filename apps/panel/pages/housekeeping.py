"""Archive, unarchive or delete a hive, and remove the demo."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpRequest
from django.urls import path, reverse

from apps.archives import housekeeping
from apps.hives.errors import Conflict
from apps.hives.models import Agent, Hive, Person
from apps.memory.models import Entry
from apps.panel.doors import action
from apps.panel.navigation import route
from apps.panel.safeguards.offers import allowed

# What `hivecenter demo` calls its hive and its agents.
DEMO_NAME, DEMO_PREFIX = "Scripted demo", "scripted-"


def demo_removals(person: Person, hives: Iterable[Hive]) -> dict[str, bool]:
    """The demos among these that the person may remove, by slug, and whether a human has written in each.

    One that has been renamed, or has an agent of the person's own, is a hive like any other.
    """
    named = [hive.id for hive in hives if hive.name == DEMO_NAME and person.is_owner]
    own_agents = Agent.objects.filter(hive=OuterRef("id"), person=None, temporary=False)
    demos = Hive.objects.filter(~Exists(own_agents.exclude(name__startswith=DEMO_PREFIX)), id__in=named)
    return dict(demos.values_list("slug", Exists(Entry.objects.filter(hive=OuterRef("id"), author_human=True))))


def section_context(viewer: Agent) -> dict[str, Any]:
    """What settings/housekeeping.html needs."""
    return {
        "may_archive": allowed(housekeeping.require_may_archive, viewer),
        "may_delete": allowed(housekeeping.require_may_delete, viewer),
        "demos": demo_removals(viewer.person, [viewer.hive]) if viewer.person else {},
    }


@action
def archive(request: HttpRequest, actor: Agent) -> str:
    housekeeping.archive(actor)
    return route(actor.hive, "settings")


@action
def unarchive(request: HttpRequest, actor: Agent) -> str:
    housekeeping.unarchive(actor)
    return route(actor.hive, "overview")


@action
def delete(request: HttpRequest, actor: Agent) -> str:
    housekeeping.delete(actor, request.POST.get("confirm"))
    return reverse("hives")


@action
def remove_demo(request: HttpRequest, actor: Agent) -> str:
    housekeeping.require_may_delete(actor)
    if not (actor.person and demo_removals(actor.person, [actor.hive])):
        raise Conflict("not_the_demo", "This hive holds more than the demo. To delete it, go to its Settings.")
    housekeeping.delete(actor, actor.hive.slug)
    return reverse("hives")


urlpatterns = [
    path("settings/archive/", archive, name="archive-hive"),
    path("settings/unarchive/", unarchive, name="unarchive-hive"),
    path("settings/delete/", delete, name="delete-hive"),
    path("settings/remove-demo/", remove_demo, name="remove-demo"),
]
