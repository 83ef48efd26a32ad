"""A hive's people and invitations, on the Settings page."""

from typing import Any

from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from apps.hives.agents import access
from apps.hives.models import Agent, Person, Token
from apps.hives.vocabulary import Rank
from apps.panel.regions import ALWAYS, Parameters, region
from apps.panel.routes import Done, action, allowed, filled, forward, show_once, view
from apps.people import accounts, invitations
from apps.people.schemas import InvitationIn


@region(ALWAYS, personal=True)
def people(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    link = accounts.links_sent().filter(person=OuterRef("person")).order_by("-expires_at").values("expires_at")[:1]
    members = viewer.hive.agents.present().exclude(person=None).select_related("person")
    return {
        "people": members.annotate(link_expires_at=Subquery(link)),
        "invitations": invitations.of_hive(viewer) if allowed(invitations.of_hive, viewer) else [],
        "sends_links": allowed(accounts.require_may_send_links, viewer.person or viewer),
        "ranks": list(Rank),
    }


@action("settings/invitations/", "invite")
def invite(request: HttpRequest, actor: Agent) -> HttpResponse:
    invitation = invitations.invite(actor, InvitationIn(**filled(request.POST)))
    link = request.build_absolute_uri(reverse("invitation", args=[invitation.token]))
    return show_once(request, f"This link lets one person join as {invitation.rank}, within 7 days.", link)


@action("settings/people/<name:name>/link/", "sign-in-link")
def sign_in_link(request: HttpRequest, actor: Agent, name: str) -> HttpResponse:
    secret = accounts.sign_in_secret(actor.person or actor, name)
    link = request.build_absolute_uri(reverse("login", args=[secret]))
    return show_once(request, f"This link signs {name} in once, within a day, and lets them set a new password.", link)


@action("settings/people/<name:name>/link/revoke/", "revoke-sign-in-link")
def revoke_link(request: HttpRequest, actor: Agent, name: str) -> Done:
    accounts.revoke_links(actor.person or actor, name)
    return Done(f"The sign-in link for {name} no longer works.")


@view("/shown/<slug:digest>/", "shown-secret")
def shown_secret(request: HttpRequest, person: Person, digest: str) -> HttpResponse:
    """A page that offers a token or a link to copy asks here whether it still works."""
    holders = (Token.objects.filter(agent__removed_at=None), access.usable_links(), invitations.usable())
    if any(each.filter(digest=digest).exists() for each in holders):
        return HttpResponse(status=204)
    return render(request, "panel/parts/ended_secret.html")


forward("settings/invitations/<slug:invitation_id>/revoke/", "revoke-invitation", invitations.revoke)
