"""Signing in and out, and choosing a hive."""

from typing import Any

from django.conf import settings
from django.contrib import auth
from django.db.models import Count, OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET

from apps.hives import founding
from apps.hives.agents import access
from apps.hives.errors import Forbidden, Unauthenticated
from apps.hives.models import Agent, Event, Hive, Person
from apps.hives.schemas import HiveIn
from apps.hives.vocabulary import Strategy, Topology
from apps.panel import demo
from apps.panel.doors import action, address_of, filled, open_action, open_door, signed_in
from apps.panel.navigation import route
from apps.panel.pages.housekeeping import demo_removals
from apps.panel.pages.shell import badge
from apps.people import accounts, passwords
from apps.people.schemas import Credentials
from hivecenter.home import Home

# In the session of someone who came by a sign-in link, and so may set a password without the old one.
VOUCHED_FOR = "vouched_for"


@require_GET
@open_door
def login(request: HttpRequest, secret: str) -> HttpResponse:
    """The terminal's link signs in at once. One that was sent to someone waits for their click."""
    if link := accounts.links_sent().filter(digest=access.digest(secret)).select_related("person").first():
        return render(request, "panel/sign_in_link.html", {"name": link.person.username, "secret": secret})
    return redirect(_redeem(request, secret))


@open_action
def use_link(request: HttpRequest, secret: str) -> str:
    return _redeem(request, secret)


def _redeem(request: HttpRequest, secret: str) -> str:
    if person := access.redeem_link(secret):
        auth.login(request, person)
        request.session[VOUCHED_FOR] = True
        return reverse("home" if person.is_owner else "account")
    if not request.user.is_authenticated:
        raise Unauthenticated("link_used", "This sign-in link has been used or revoked, or is more than a day old.")
    return reverse("home")


@open_door
def outdated_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Django calls this when a form's CSRF token is not the browser's."""
    raise Forbidden("outdated_page", "This page is older than your last sign-in, so nothing was done. Reload it.")


@open_action
def sign_in(request: HttpRequest) -> str:
    credentials = Credentials(name=request.POST.get("name", ""), password=request.POST.get("password", ""))
    auth.login(request, passwords.sign_in(credentials, address_of(request)))
    place = request.POST.get("next", "")
    return place if place.startswith("/") and url_has_allowed_host_and_scheme(place, None) else reverse("home")


@action
def logout(request: HttpRequest, person: Person) -> str:
    auth.logout(request)
    return reverse("home")


@signed_in
def home(request: HttpRequest, person: Person) -> HttpResponse:
    hives = access.hives_of(person)
    return redirect(route(hives[0], "overview") if len(hives) == 1 else "hives")


def _at_a_glance(person: Person, *, archived: bool = False) -> QuerySet[Hive]:
    latest = Event.objects.filter(hive=OuterRef("id")).order_by("-seq").values("at")[:1]
    return (
        Hive.objects.filter(id__in=access.hives_of(person, archived=archived))
        .annotate(size=Count("agents", filter=Q(agents__person=None, agents__removed_at=None)))
        .annotate(active_at=Subquery(latest))
        .order_by("slug")
    )


def _lists(person: Person) -> dict[str, Any]:
    in_use = list(_at_a_glance(person))
    return {
        "hives": in_use,
        "archived": _at_a_glance(person, archived=True),
        "demos": demo_removals(person, in_use),
        "person": person,
    }


@signed_in
def hives(request: HttpRequest, person: Person) -> HttpResponse:
    choices = {"topologies": list(Topology), "strategies": list(Strategy)}
    return render(request, "panel/hives.html", _lists(person) | choices)


@signed_in
def hive_list(request: HttpRequest, person: Person) -> HttpResponse:
    return render(request, "panel/parts/hive_list.html", _lists(person))


@signed_in
def needs_count(request: HttpRequest, viewer: Agent) -> HttpResponse:
    """Lists of hives ask for this once a hive is in view, so that they cost the same however many there are."""
    return render(request, "panel/regions/badge.html", badge.load(viewer, {}))


@action
def create_hive(request: HttpRequest, person: Person) -> str:
    return route(founding.create_hive(person, HiveIn(**filled(request.POST))).hive, "overview")


@action
def play_demo(request: HttpRequest, person: Person) -> str:
    return route(demo.start(person, _own_url(request)), "overview")


def _own_url(request: HttpRequest) -> str:
    """Never from the Host header: that is the caller's word, and the demo sends a token there."""
    if settings.SECURE_SSL_REDIRECT:
        return Home.locate().url()
    host, port = request.META["SERVER_NAME"], request.META["SERVER_PORT"]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


root_urlpatterns = [
    path("", home, name="home"),
    path("hives/", hives, name="hives"),
    path("hives/list/", hive_list, name="hive-list"),
    path("hives/create/", create_hive, name="create-hive"),
    path("hives/demo/", play_demo, name="play-demo"),
    path("sign-in/", sign_in, name="sign-in"),
    path("login/<slug:secret>/", login, name="login"),
    path("login/<slug:secret>/use/", use_link, name="use-link"),
    path("logout/", logout, name="logout"),
]


urlpatterns = [path("needs/", needs_count, name="needs-count")]
