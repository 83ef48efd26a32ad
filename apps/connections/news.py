"""What a session must hear whatever its prompt is about."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from apps.connections.models import ConnectedSession
from apps.hives.models import Agent
from apps.hives.vocabulary import EVERYONE, Kind
from apps.memory.entries import queries
from apps.memory.models import Entry, EntryStatus, Telling

MOST = 20


def waiting(reader: Agent, session: ConnectedSession | None, known: Collection[UUID]) -> list[Entry]:
    """The server's signals, such as retractions, and what humans said to this agent, the oldest first.

    Each of an agent's sessions hears what came during it. What came before goes to the first that asks.
    """
    to_reader = Q(to__contains=[reader.name.lower()])
    unheard = to_reader & Q(~Exists(Telling.objects.filter(entry=OuterRef("id"), agent=reader)))
    if session:
        unheard |= Q(created_at__gte=session.started_at) & (to_reader | Q(to__contains=[EVERYONE]))
    senders = Q(author=None, kind=Kind.SIGNAL) | Q(author_human=True)
    found = queries.live(reader).filter(senders, unheard).exclude(id__in=known).exclude(author=reader)
    return list(queries.with_small_data(found).order_by("number")[:MOST])


def replacements(reader: Agent, known: Collection[UUID]) -> dict[UUID, tuple[Entry, str]]:
    """The entries that have replaced a fact or decision that the session has, each with the label of the old one."""
    outdated = queries.visible(reader).filter(
        id__in=known, status=EntryStatus.SUPERSEDED, kind__in=[Kind.FACT, Kind.DECISION]
    )
    labels = {queries.latest_version(old).id: old.label for old in outdated.defer("data").order_by("number")}
    successors = queries.live(reader).filter(id__in=labels.keys() - set(known)).order_by("number")
    return {new.id: (new, labels[new.id]) for new in queries.with_small_data(successors)[:MOST]}
