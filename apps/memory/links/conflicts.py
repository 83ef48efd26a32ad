"""Pairs of entries that the hive's model judged unable to both be true. A human settles each."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone
from more_itertools import chunked

from apps.hives.agents import audience
from apps.hives.database import paging
from apps.hives.database.serials import serial
from apps.hives.errors import Conflict, NotFound
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.entries import presenting, queries, readers, retraction
from apps.memory.entries.events import announce
from apps.memory.event_types import AboutEntry, ConflictSettled
from apps.memory.links import neighbours
from apps.memory.models import LIVE, Entry, Link, Relation
from apps.memory.schemas import ConflictOut, Keep

# The inbox holds so many at a time, and picks them from so many of the latest.
IN_THE_INBOX, CONSIDERED = 5, 100


def both_live(links: QuerySet[Link]) -> QuerySet[Link]:
    now = timezone.now()
    for end in ("first", "second"):
        links = links.filter(
            Q(**{f"{end}__expires_at": None}) | Q(**{f"{end}__expires_at__gt": now}),
            **{f"{end}__status__in": LIVE, f"{end}__trusted": True},
        )
    return links


def _seen_by(reader: Agent) -> QuerySet[Link]:
    links, member = Link.objects.filter(hive_id=reader.hive_id), reader.member
    scopes = sorted(member.scopes)
    return links if member.sees_all else links.filter(first__audience__overlap=scopes, second__audience__overlap=scopes)


def unsettled(reader: Agent) -> QuerySet[Link]:
    """A conflict also ends when either entry does."""
    return both_live(_seen_by(reader).filter(relation=Relation.CONFLICT)).select_related("first", "second")


def awaiting(viewer: Agent) -> QuerySet[Link]:
    """For the inbox: a few at a time, and no entry twice."""
    chosen: list[int] = []
    shown: set[UUID] = set()
    if viewer.human and viewer.is_queen:
        for link, *ends in (
            unsettled(viewer).filter(vote=None).order_by("-id").values_list("id", "first", "second")[:CONSIDERED]
        ):
            if len(chosen) < IN_THE_INBOX and shown.isdisjoint(ends):
                chosen.append(link)
            shown.update(ends)
    return Link.objects.filter(id__in=chosen).select_related("first", "second").order_by("id")


def listing(reader: Agent, query: paging.PageQuery) -> paging.Page[ConflictOut]:
    links, cursor = paging.cut(unsettled(reader), query, "-id")
    readers.tell(reader, [entry for link in links for entry in link.by_age], "list")
    return paging.Page[ConflictOut](items=present(reader, links), next=cursor)


def present(reader: Agent, links: Iterable[Link]) -> list[ConflictOut]:
    links = list(links)
    pairs = chunked(presenting.entries(reader, [entry for link in links for entry in link.by_age]), 2)
    return [
        ConflictOut(id=link.id, older=older, newer=newer, reason=link.reason, found_at=link.judged_at, vote=link.vote)
        for link, (older, newer) in zip(links, pairs, strict=True)
    ]


def require_may_settle(actor: Agent) -> None:
    actor.require(Rank.QUEEN, "settle a conflict", human=True)


def find(reader: Agent, reference: str) -> Link:
    if link := unsettled(reader).filter(serial(reference)).first():
        return link
    if _seen_by(reader).filter(serial(reference)).exclude(relation=None).exists():
        raise Conflict("conflict_settled", "This conflict is settled, or one of its entries is no longer live.")
    raise NotFound("conflict_not_found", f"There is no conflict {reference[:60]!r} that {reader.name} can see.")


def settle(actor: Agent, reference: str, keep: Keep, reason: str | None = None) -> Link:
    require_may_settle(actor)
    with changing(actor) as change:
        link = find(actor, reference)
        settle_within(change, link, keep, reason)
    return link


def settle_within(change: Change, link: Link, keep: Keep, reason: str | None) -> None:
    """The loser is retracted, so its readers hear of it, a repeat does not bring it back, and a restore does."""
    older, newer = link.by_age
    winner, loser = (older, newer) if keep == Keep.OLDER else (newer, older)
    announce_on_both(change, ConflictSettled, link, outcome=f"kept {'both' if keep == Keep.BOTH else winner.label}")
    if keep == Keep.BOTH:
        link.relation, link.reason = Relation.COMPATIBLE, f"{change.actor_name} kept both. {reason or ''}".strip()
        link.save(update_fields=["relation", "reason"])
        return
    for entry in (loser, *_restatements_in_conflict(change, loser, winner)):
        kept = f"{winner.label}, which was kept: “{winner.excerpt}”"
        seen = audience.covers(winner.audience, entry.audience)
        why = f"It conflicts with {kept if seen else 'an entry that was kept.'} {reason or ''}".strip()
        retraction.retract_within(change, entry, why)


def _restatements_in_conflict(change: Change, loser: Entry, winner: Entry) -> QuerySet[Entry]:
    """Nobody is asked again about an entry that says what the loser does and was also judged to conflict."""
    live = Entry.objects.filter(queries.unexpired(change.now), hive=change.hive)
    around = neighbours.among(live, [loser, winner], steps=2)
    same = {note.id for note in around.restatements(loser.id) if not note.authoritative} - {loser.id}
    return live.filter(id__in=same & {note.id for note in around.conflicts(winner.id)}).order_by("number")


def announce_on_both(change: Change, event_type: type[AboutEntry], link: Link, **fields: Any) -> None:
    """To those who see both."""
    one, other = link.first.audience, link.second.audience
    both = other if audience.PUBLIC in one else one if audience.PUBLIC in other else sorted(set(one) & set(other))
    for entry, rival in (link.by_age, link.by_age[::-1]):
        announce(change, event_type, entry, audience=both, other=rival.label, **fields)
