"""A person's own page, and joining a hive by invitation."""

from typing import Any

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_GET

from apps.hives.agents import local_token
from apps.hives.models import Person
from apps.panel.doors import action, address_of, filled, open_action, open_door, signed_in
from apps.panel.navigation import route
from apps.panel.pages.entrance import VOUCHED_FOR
from apps.people import accounts, invitations, passwords
from apps.people.schemas import SHORTEST_PASSWORD, Acceptance, PasswordChange, TokenIn


def _tokens(person: Person) -> dict[str, Any]:
    return {"tokens": accounts.tokens(person), "local": local_token.digest()}


@signed_in
def account(request: HttpRequest, person: Person) -> HttpResponse:
    context = {
        "person": person,
        **_tokens(person),
        "asks_current": person.has_usable_password() and not request.session.get(VOUCHED_FOR),
        "shortest": SHORTEST_PASSWORD,
    }
    return render(request, "panel/account.html", context)


@action
def change_password(request: HttpRequest, person: Person) -> HttpResponse:
    wanted = PasswordChange(
        current_password=request.POST.get("current_password"), password=request.POST.get("password", "")
    )
    passwords.change(person, wanted, address_of(request), vouched_for=VOUCHED_FOR in request.session)
    request.session.pop(VOUCHED_FOR, None)
    auth.update_session_auth_hash(request, person)
    return render(request, "panel/parts/password.html", {"asks_current": True, "saved": True, "person": person})


@action
def create_token(request: HttpRequest, person: Person) -> HttpResponse:
    token = accounts.create_token(person, TokenIn(**filled(request.POST))).token
    return render(request, "panel/parts/personal_tokens.html", _tokens(person) | {"secret": token})


@action
def revoke_token(request: HttpRequest, person: Person, token_id: str) -> HttpResponse:
    accounts.revoke_token(person, token_id)
    return render(request, "panel/parts/personal_tokens.html", _tokens(person))


def _known(request: HttpRequest) -> Person | None:
    return request.user if isinstance(request.user, Person) else None


@require_GET
@open_door
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Looking uses nothing up, because chat programs open links to preview them."""
    context = {"invitation": invitations.find(secret), "person": _known(request), "shortest": SHORTEST_PASSWORD}
    return render(request, "panel/invitation.html", context | {"here": request.path, "secret": secret})


@open_action
def join(request: HttpRequest, secret: str) -> str:
    known = _known(request)
    acceptance = Acceptance(invitation=secret, name=request.POST.get("name"), password=request.POST.get("password"))
    member = invitations.accept(acceptance, known)
    if known is None:
        auth.login(request, member.person)
    return route(member.hive, "overview")


root_urlpatterns = [
    path("join/<slug:secret>/", invitation, name="invitation"),
    path("join/<slug:secret>/accept/", join, name="join"),
    path("account/", account, name="account"),
    path("account/password/", change_password, name="change-password"),
    path("account/tokens/", create_token, name="create-token"),
    path("account/tokens/<slug:token_id>/revoke/", revoke_token, name="revoke-token"),
]
