"""The events about invitations. The subject is the invitation's id."""

from apps.hives.events.base import EventType
from apps.hives.vocabulary import Rank


class InvitationCreated(EventType, name="invitation.created"):
    rank: Rank


class InvitationRevoked(EventType, name="invitation.revoked"):
    rank: Rank
