"""Entries that hold a credential: warn or refuse the writer, and ask a human what to do."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.core.errors import BadInput
from apps.core.messages import MEMORY_SETTINGS, Term
from apps.hives import secrets
from apps.hives.changes import Change, changing
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import SERVER, Rank, Secrets
from apps.memory.entries import queries
from apps.memory.events import SecretDismissed, SecretFound, announce
from apps.memory.models import Entry
from apps.memory.schemas import ENTRY_TEXT, EntryIn
from hivecenter import credentials


def held_by(entry: Entry | EntryIn) -> list[credentials.Credential]:
    return credentials.find_in([getattr(entry, name) for name in ENTRY_TEXT])


def kind_held(hive: Hive, entry: Entry | EntryIn) -> str | None:
    return next((found.kind for found in secrets.undismissed(hive, held_by(entry))), None)


def kind_in(*parts: Any) -> str | None:
    """The kind of the first credential in these texts and JSON values."""
    return next((found.kind for found in credentials.find_in(list(parts))), None)


def screen(change: Change, draft: Entry, kind: str | None) -> None:
    """Apply the hive's policy to a draft in which a credential of this kind was found."""
    draft.secret = kind
    if kind and change.hive.policy.secrets == Secrets.REFUSE:
        raise BadInput(
            "secret_refused",
            f"This holds what looks like a secret ({kind}), and the hive",
            Term("'s policy.secrets"),
            MEMORY_SETTINGS,
            " refuses those. Write where it is kept, not its value.",
        )
    if kind and secrets.withholds(change.hive):
        draft.warnings.append(
            f"This holds what looks like a secret ({kind}). It is stored, but withheld from other agents and from "
            "prompts, and a human is asked to erase it. Have it replaced, and write only where a secret is kept."
        )


def announce_found(change: Change, entry: Entry) -> None:
    if entry.secret and secrets.withholds(change.hive):
        announce(change, SecretFound, entry, by=SERVER, secret=entry.secret)


def find_unflagged(entries: QuerySet[Entry]) -> dict[UUID, str]:
    """The kind of credential in each of these entries that holds one and is not flagged, such as an imported one."""
    unflagged = entries.filter(secret=None, author__isnull=False).select_related("hive").iterator(100)
    return {entry.id: kind for entry in unflagged if (kind := kind_held(entry.hive, entry))}


def flag(change: Change, found: Mapping[UUID, str]) -> None:
    for entry in Entry.objects.filter(id__in=found, secret=None).defer("data").order_by("number"):
        entry.secret = found[entry.id]
        entry.save(update_fields=["secret"])
        announce_found(change, entry)


def awaiting(viewer: Agent) -> QuerySet[Entry]:
    """The flagged entries, if the viewer may erase. A retracted or expired entry still holds its secret."""
    flagged = queries.visible(viewer).filter(secret__isnull=False, secret_dismissed=False).order_by("number")
    return flagged if viewer.human and viewer.has(Rank.ADMIN) and secrets.withholds(viewer.hive) else flagged.none()


def dismiss(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """Say that it holds no secret: the entry leaves the inbox, and recall and briefings give it whole."""
    actor.require(Rank.ADMIN, "say that an entry holds no secret", human=True)
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        if entry.secret and not entry.secret_dismissed:
            entry.secret_dismissed = True
            entry.save(update_fields=["secret_dismissed"])
            announce(change, SecretDismissed, entry, reason=reason)
    return entry
