"""The list of a person's hives, where they create one, and play or remove the scripted demo."""

import hashlib
import logging
import time
from collections.abc import Iterable
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connection
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.archives import exports, lifecycle
from apps.backlog.models import Item, Schedule
from apps.core import transactions
from apps.core.errors import Conflict, Unavailable
from apps.core.messages import Message, literal
from apps.decisions.models import Proposal
from apps.hives import hives
from apps.hives.agents import access
from apps.hives.models import Agent, Event, Hive, Person, Token
from apps.hives.schemas import HiveIn
from apps.hives.vocabulary import Strategy, Topology
from apps.memory.models import Entry
from apps.panel.navigation import route
from apps.panel.pages.shell import badge
from apps.panel.routes import action, filled, view
from apps.people import invitations
from apps.runs.models import Run
from apps.webhooks.models import Webhook
from hivecenter import demo
from hivecenter.home import Home
from hivecenter_client.rest import Client

logger = logging.getLogger(__name__)


DEMO_START_SECONDS = 15
DEMO_OBJECTIVES = (demo.OBJECTIVE, demo.QUESTION)


@view("/", "home")
def home(request: HttpRequest, person: Person) -> HttpResponse:
    hives = access.hives_of(person)
    return redirect(route(hives[0], "overview") if len(hives) == 1 else "hives")


@view("/hives/", "hives")
def choose_hive(request: HttpRequest, person: Person) -> HttpResponse:
    choices = {"topologies": list(Topology), "strategies": list(Strategy)}
    return render(request, "panel/hives.html", _lists(person) | choices)


@view("/hives/list/", "hive-list")
def hive_list(request: HttpRequest, person: Person) -> HttpResponse:
    return render(request, "panel/parts/hive_list.html", _lists(person))


@view("needs/", "needs-count")
def needs_count(request: HttpRequest, viewer: Agent) -> HttpResponse:
    """Lists of hives ask for this once a hive is in view, so that they cost the same however many there are."""
    return render(request, "panel/regions/badge.html", badge.load(viewer, {}))


@action("/hives/create/", "create-hive")
def create_hive(request: HttpRequest, person: Person) -> str:
    return route(hives.create_hive(person, HiveIn(**filled(request.POST))).hive, "overview")


def _lists(person: Person) -> dict[str, Any]:
    in_use = list(_at_a_glance(person))
    return {
        "hives": in_use,
        "archived": _at_a_glance(person, archived=True),
        "demos": demo_removals(person, in_use),
        "person": person,
    }


def _at_a_glance(person: Person, *, archived: bool = False) -> QuerySet[Hive]:
    latest = Event.objects.filter(hive=OuterRef("id")).order_by("-seq").values("at")[:1]
    return (
        Hive.objects.filter(id__in=access.hives_of(person, archived=archived))
        .annotate(size=Count("agents", filter=Q(agents__person=None, agents__removed_at=None)))
        .annotate(active_at=Subquery(latest))
        .order_by("slug")
    )


@action("/hives/demo/", "play-demo")
def play_demo(request: HttpRequest, person: Person) -> str:
    return route(_start_demo(person, _own_url(request)), "overview")


def _start_demo(person: Person, own_url: str) -> Hive:
    """Return the demo's hive as soon as it exists, so that the person can watch it fill."""
    access.require_owner(person, "play the demo")
    transactions.before_slow_work("Starting the demo")  # Its token must be committed before it is used.
    earlier = list(Hive.objects.values_list("id", flat=True))
    playing = Thread(target=_play, args=(own_url, access.issue_token(person, "scripted demo")), daemon=True)
    playing.start()
    deadline = time.monotonic() + DEMO_START_SECONDS
    while (hive := Hive.objects.exclude(id__in=earlier).first()) is None:
        if not playing.is_alive() or time.monotonic() > deadline:
            raise Unavailable(
                "demo_failed",
                Message("The demo did not start. ", literal("hivecenter demo"), " in a terminal says why."),
            )
        time.sleep(0.1)
    return hive


def _play(url: str, token: str) -> None:
    try:
        demo.play(Client(url, token))
    except Exception:
        logger.exception("The demo stopped")
    finally:
        Token.objects.filter(digest=access.digest(token)).delete()
        connection.close()


def _own_url(request: HttpRequest) -> str:
    """It never comes from the Host header, which the caller chooses, and the demo sends a token there."""
    if settings.SECURE_SSL_REDIRECT:
        return Home.locate().url()
    host, port = request.META["SERVER_NAME"], request.META["SERVER_PORT"]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@action("settings/remove-demo/", "remove-demo")
def remove_demo(request: HttpRequest, actor: Agent) -> HttpResponse | str:
    """It asks first, and asks again if something was added to the demo since it asked."""
    lifecycle.require_may_delete(actor)
    if not (actor.person and demo_removals(actor.person, [actor.hive])):
        raise Conflict("not_the_demo", "This hive holds more than the demo. To delete it, go to its Settings.")
    added = _added_to_demo(actor)
    shown = hashlib.sha256(repr(added).encode()).hexdigest()
    if request.POST.get("confirm") != shown:
        return render(request, "panel/parts/demo_removal.html", {"hive": actor.hive, "added": added, "shown": shown})
    lifecycle.delete(actor, actor.hive.slug)
    return reverse("hives")


def demo_removals(person: Person, hives: Iterable[Hive]) -> list[str]:
    """The slugs of the demos among these that the person may remove.

    One that has been renamed, or has an agent of the person's own, is a hive like any other.
    """
    named = [hive.id for hive in hives if hive.name == demo.HIVE_NAME and person.is_owner]
    if not named:
        return []
    own_agents = Agent.objects.filter(hive=OuterRef("id"), person=None, temporary=False)
    demos = Hive.objects.filter(~Exists(own_agents.exclude(name__startswith=demo.PREFIX)), id__in=named)
    return list(demos.values_list("slug", flat=True))


def _added_to_demo(owner: Agent) -> list[str]:
    """What people have put into the demo, which its script did not."""
    hive = owner.hive
    by_people = {
        "Entries": Entry.objects.filter(hive=hive, author_human=True),
        "Backlog items": Item.objects.filter(hive=hive),
        "Schedules": Schedule.objects.filter(hive=hive),
        "Proposals": Proposal.objects.filter(hive=hive, proposer__person__isnull=False, division=None),
        "Runs": Run.objects.filter(hive=hive).exclude(objective__in=DEMO_OBJECTIVES, follows=None),
    }
    names = {title: [row.label for row in rows.only("number").order_by("number")] for title, rows in by_people.items()}
    names |= {
        "People": [each.name for each in hive.agents.present().exclude(person=None).exclude(id=owner.id)],
        "Open invitations": [each.note or each.rank for each in invitations.of_hive(owner)],
        "Webhooks": [urlsplit(each.url).hostname or "" for each in Webhook.objects.filter(hive=hive)],
        "Checkpoints": [each.id for each in exports.checkpoints_of(owner)],
    }
    return [f"{title}: {', '.join(found)}" for title, found in names.items() if found]
