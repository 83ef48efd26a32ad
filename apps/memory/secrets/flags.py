"""Entries that hold a credential: warn or refuse the writer, and ask a human what to do."""

import json
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.hives.errors import BadInput
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import SERVER, Rank, Secrets
from apps.memory.entries import queries
from apps.memory.entries.events import announce
from apps.memory.event_types import SecretDismissed, SecretFound
from apps.memory.models import Entry
from apps.memory.secrets import credentials, withholding


def held_by(entry: Entry) -> list[credentials.Credential]:
    return credentials.find(_as_text(entry.content, entry.data, entry.key, entry.thread, *entry.tags))


def kind_in(*parts: Any) -> str | None:
    """The kind of the first credential in these texts and JSON values."""
    return next((found.kind for found in credentials.find(_as_text(*parts))), None)


def _as_text(*parts: Any) -> str:
    return "\n".join(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts if part)


def screen(change: Change, draft: Entry, kind: str | None) -> None:
    """Apply the hive's policy to a draft in which a credential of this kind was found."""
    draft.secret = kind
    if kind and change.hive.policy.secrets == Secrets.REFUSE:
        raise BadInput(
            "secret_refused",
            f"This holds what looks like a secret ({kind}), and the hive's policy.secrets refuses those. "
            "Write where it is kept, not its value.",
        )
    if kind and withholding.withholds(change.hive):
        draft.warnings.append(
            f"This holds what looks like a secret ({kind}). It is stored, but withheld from recall, briefings and "
            "prompts, and a human is asked to erase it. Have it replaced, and write only where a secret is kept."
        )


def announce_found(change: Change, entry: Entry) -> None:
    if entry.secret and withholding.withholds(change.hive):
        announce(change, SecretFound, entry, by=SERVER, secret=entry.secret)


def search(entries: QuerySet[Entry]) -> dict[UUID, str]:
    """The kind of credential in each of these entries that holds one and is not flagged, such as an imported one."""
    unflagged = entries.filter(secret=None, author__isnull=False).iterator(100)
    return {entry.id: found[0].kind for entry in unflagged if (found := held_by(entry))}


def raise_for(change: Change, found: Mapping[UUID, str]) -> None:
    for entry in Entry.objects.filter(id__in=found, secret=None).defer("data").order_by("number"):
        entry.secret = found[entry.id]
        entry.save(update_fields=["secret"])
        announce_found(change, entry)


def awaiting(viewer: Agent) -> QuerySet[Entry]:
    """For those who may erase. A retracted or expired entry still holds its secret."""
    flagged = queries.visible(viewer).filter(secret__isnull=False, secret_dismissed=False).order_by("number")
    return flagged if viewer.human and viewer.has(Rank.ADMIN) and withholding.withholds(viewer.hive) else flagged.none()


def dismiss(actor: Agent, reference: str | UUID, reason: str | None = None) -> Entry:
    """It is no secret: the entry leaves the inbox, and recall and briefings give it whole."""
    actor.require(Rank.ADMIN, "say that an entry holds no secret", human=True)
    with changing(actor) as change:
        entry = queries.find(actor, reference)
        if entry.secret and not entry.secret_dismissed:
            entry.secret_dismissed = True
            entry.save(update_fields=["secret_dismissed"])
            announce(change, SecretDismissed, entry, reason=reason)
    return entry
