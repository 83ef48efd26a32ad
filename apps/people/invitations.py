"""Invitation links. One names a hive and a rank, never a person, so it cannot open an account that exists."""

import secrets
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.db.models import QuerySet
from django.utils import timezone

from apps.core import transactions
from apps.core.errors import BadInput, Conflict, NotFound
from apps.core.paging import serial
from apps.hives.agents import access, roster
from apps.hives.changes import Change, changing, upkeep
from apps.hives.events import AgentJoined, EventType
from apps.hives.models import Agent, Event, Person
from apps.hives.vocabulary import Rank
from apps.people import accounts
from apps.people.models import Invitation
from apps.people.schemas import Acceptance, InvitationIn, InvitationOut, NewInvitation

LIFETIME = timedelta(days=7)


class InvitationCreated(EventType, name="invitation.created"):
    phrase = "invited a person as {rank}"
    rank: Rank


class InvitationRevoked(EventType, name="invitation.revoked"):
    phrase = "revoked an invitation"
    rank: Rank


def invite(actor: Agent, spec: InvitationIn) -> NewInvitation:
    # An agent that could invite could make itself a human, and sign off its own work.
    actor.require(Rank.ADMIN, "invite a person", human=True)
    secret = secrets.token_urlsafe(32)
    with changing(actor) as change:
        Invitation.objects.filter(inviter=actor, expires_at__lte=change.now).delete()
        invitation = Invitation.objects.create(
            digest=access.digest(secret),
            inviter=actor,
            rank=spec.rank,
            note=spec.note,
            created_at=change.now,
            expires_at=change.now + LIFETIME,
        )
        change.emit(InvitationCreated(rank=spec.rank), invitation.id, audience=[])
    return NewInvitation(**dict(InvitationOut.model_validate(invitation)), token=secret)


def of_hive(actor: Agent) -> QuerySet[Invitation]:
    actor.require(Rank.ADMIN, "see or revoke invitations", human=True)
    return usable().filter(inviter__hive=actor.hive).order_by("-id")


def revoke(actor: Agent, invitation_id: str) -> InvitationOut:
    with roster.ending_access(actor) as change:
        invitation = of_hive(actor).filter(serial(invitation_id)).first()
        if invitation is None:
            raise NotFound("invitation_not_found", "This hive has no such open invitation.")
        shown = InvitationOut.model_validate(invitation)
        change.emit(InvitationRevoked(rank=shown.rank), invitation.id, audience=[])
        invitation.delete()
    return shown


def find(secret: str) -> Invitation:
    if invitation := usable().filter(digest=access.digest(secret)).first():
        return invitation
    raise NotFound(
        "invitation_not_found", "This invitation has been used, was revoked or has expired. Ask for a new one."
    )


def accept(acceptance: Acceptance, person: Person | None) -> Agent:
    """The person who is signed in joins. If nobody is, a new account is made."""
    hive_id = find(acceptance.invitation).inviter.hive_id
    if person and (acceptance.name or acceptance.password):
        raise BadInput("invalid_input", f"You are signed in as {person.username}. Leave out name and password.")
    name = person.username if person else acceptance.name
    if not name or not (person or acceptance.password):
        raise BadInput("invalid_input", "A new account needs a name and a password. If you have one, sign in first.")
    transactions.before_slow_work("Hashing a password")
    password_hash = make_password(acceptance.password)
    with upkeep(hive_id, name) as change:
        change.hive.require_in_use()
        invitation, members = find(acceptance.invitation), change.hive.agents.present()
        if person and members.filter(person=person).exists():
            raise Conflict("already_member", f"{name} is in this hive already. The link still works for someone else.")
        person = person or accounts.create_person(name, password_hash)
        if members.filter(name__iexact=name).exists():
            raise Conflict("name_taken", f"An agent of this hive is called {name!r}, and names are not shared.")
        member = change.hive.agents.create(name=name, rank=invitation.rank, person=person, joined_at=change.now)
        change.emit(AgentJoined(rank=Rank(member.rank), role=None, group=None), name, by=invitation.invited_by)
        invitation.delete()
    return member


def revoke_those_of_demoted(change: Change, event: Event) -> None:
    Invitation.objects.filter(inviter__hive=change.hive).exclude(inviter__rank=Rank.ADMIN).delete()


def usable() -> QuerySet[Invitation]:
    """A link is only as good as its inviter, so an admin who is removed keeps no way back in."""
    return Invitation.objects.select_related("inviter__hive").filter(
        expires_at__gt=timezone.now(), inviter__removed_at=None
    )
