"""Signing in and out, and choosing a hive."""

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET

from apps.hives import access, founding
from apps.hives.errors import Unauthenticated
from apps.hives.models import Person
from apps.hives.schemas import HiveIn
from apps.hives.vocabulary import Strategy, Topology
from apps.panel.doors import action, filled, open_door, signed_in


@require_GET
@open_door
def login(request: HttpRequest, secret: str) -> HttpResponse:
    if person := access.redeem_link(secret):
        auth.login(request, person)
    elif not request.user.is_authenticated:
        raise Unauthenticated("link_used", "This sign-in link has been used, or is more than a day old.")
    return redirect("/")


@action
def logout(request: HttpRequest, person: Person) -> str:
    auth.logout(request)
    return "/"


@signed_in
def home(request: HttpRequest, person: Person) -> HttpResponse:
    hives = access.hives_of(person)
    return redirect(f"/h/{hives[0].slug}/" if len(hives) == 1 else "/hives/")


@signed_in
def hives(request: HttpRequest, person: Person) -> HttpResponse:
    context = {
        "hives": access.hives_of(person),
        "person": person,
        "topologies": list(Topology),
        "strategies": list(Strategy),
    }
    return render(request, "panel/hives.html", context)


@signed_in
def hive_list(request: HttpRequest, person: Person) -> HttpResponse:
    return render(request, "panel/parts/hive_list.html", {"hives": access.hives_of(person)})


@action
def create_hive(request: HttpRequest, person: Person) -> str:
    return f"/h/{founding.create_hive(person, HiveIn(**filled(request.POST))).hive.slug}/"
