"""A hive's people and invitations, on the Settings page."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse

from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.panel.doors import action, filled, show_once
from apps.panel.regions import Parameters, region
from apps.people import accounts, invitations
from apps.people.schemas import InvitationIn


@region("agent.", "invitation.", personal=True)
def people(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {
        "viewer": viewer,
        "people": viewer.hive.agents.present().exclude(person=None).select_related("person"),
        "invitations": invitations.listing(viewer) if viewer.has(Rank.ADMIN) else [],
        "ranks": list(Rank),
    }


@action
def invite(request: HttpRequest, actor: Agent) -> HttpResponse:
    invitation = invitations.invite(actor, InvitationIn(**filled(request.POST)))
    link = request.build_absolute_uri(reverse("invitation", args=[invitation.token]))
    return show_once(request, f"This link lets one person join as {invitation.rank}, within 7 days.", link)


@action
def revoke(request: HttpRequest, actor: Agent, invitation_id: str) -> None:
    invitations.revoke(actor, invitation_id)


@action
def sign_in_link(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    secret = accounts.sign_in_secret(actor.person or actor, name)
    link = request.build_absolute_uri(reverse("login", args=[secret]))
    return show_once(request, f"This link signs {name} in once, within a day, and lets them set a new password.", link)


urlpatterns = [
    path("settings/invitations/", invite, name="invite"),
    path("settings/invitations/<slug:invitation_id>/revoke/", revoke, name="revoke-invitation"),
    path("settings/people/<name:name>/link/", sign_in_link, name="sign-in-link"),
]
