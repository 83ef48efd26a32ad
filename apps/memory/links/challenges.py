"""An agent's entry against a human's word. Hers stands, and the two become a conflict that she settles."""

from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.hives.agents import audience
from apps.hives.changes import Change, upkeep
from apps.memory.events import AboutEntry, ConflictFound, announce
from apps.memory.links import topics
from apps.memory.links.topics import Likeness
from apps.memory.models import LIVE, Entry, EntryStatus, Link, Relation

# The `attempts` of a link on which a human or a vote has kept both entries.
SETTLED = 100


def both_live(links: QuerySet[Link]) -> QuerySet[Link]:
    """An entry that is held back counts as live for as long as it waits behind the other."""
    now = timezone.now()
    first, second = (
        (Q(**{f"{end}__expires_at": None}) | Q(**{f"{end}__expires_at__gt": now})) & Q(**{f"{end}__trusted": True})
        for end in ("first", "second")
    )
    waits = Q(likeness=Likeness.HELD_BACK, second__status=EntryStatus.SUPERSEDED, second__superseded_by=F("first"))
    return links.filter(first, second, Q(second__status__in=LIVE) | waits, first__status__in=LIVE)


def outranks(hers: Entry, entry: Entry, change: Change) -> bool:
    """Whether an agent's entry may not replace this one until a human agrees."""
    return hers.human_word and not entry.author_human and hers.is_live(change.now)


def against_named(change: Change, hers: Entry, entry: Entry) -> None:
    """The agent named her entry in `supersedes`. She is not asked again about a pair that she has settled."""
    link = Link.objects.filter(first__in=[hers, entry], second__in=[hers, entry]).first() or _link(hers, entry)
    if link.relation != Relation.CONFLICT and link.attempts != SETTLED:
        link.likeness = Likeness.CONTESTING
        _raise(change, link, f"{entry.author_name} wrote {entry.label} to replace {hers.label}.")


def against_key(change: Change, hers: Entry, entry: Entry) -> None:
    """The agent wrote under her entry's key. She is asked once, about the latest such write."""
    held_back = Link.objects.filter(hive=change.hive, relation=Relation.CONFLICT, likeness=Likeness.HELD_BACK)
    Link.objects.filter(first__in=[hers, entry], second__in=[hers, entry]).delete()
    # This is no join, because the earlier write may be in the same batch, and so not be stored yet.
    settled = Entry.objects.filter(id=OuterRef("second")).exclude(status=EntryStatus.SUPERSEDED)
    asked = held_back.filter(~Exists(settled), first=hers, vote=None).first()
    link = asked or Link(hive=change.hive, first=hers, likeness=Likeness.HELD_BACK)
    link.second = entry
    _raise(change, link, f"{entry.author_name} wrote {entry.label} under the key of {hers.label}.", quietly=bool(asked))


def raise_unjudged(hive_id: int, up_to: int | None = None) -> None:
    """Ask about the entries that may contradict a human's word, and that no model has judged, up to a link's id."""
    waiting = Link.objects.filter(hive=hive_id, relation=None, likeness=Likeness.CONTESTING)
    # Without a model nothing looks again, so an unconfirmed entry is marked now and shows once it is confirmed.
    waiting = both_live(waiting.filter(id__lte=up_to)) if up_to else waiting
    if waiting.exists():
        with upkeep(hive_id) as change:
            for link in waiting.select_related("first", "second").defer("first__data", "second__data").order_by("id"):
                hers, entry = sorted(link.by_age, key=lambda each: not each.author_human)
                if _follows_one_asked_about(hers, entry):
                    Link.objects.filter(id=link.id).update(likeness=Likeness.DIFFERING)
                    continue
                reason = f"{entry.label} is close to a human's word, and differs from it. No model has compared them."
                _raise(change, link, reason, quietly=not (entry.trusted and hers.is_live(change.now)))


def announce_on_both(change: Change, event_type: type[AboutEntry], link: Link, **fields: Any) -> None:
    """Emit the event for each of the two entries, to those who see both."""
    one, other = link.first.audience, link.second.audience
    both = other if audience.PUBLIC in one else one if audience.PUBLIC in other else sorted(set(one) & set(other))
    for entry, rival in (link.by_age, link.by_age[::-1]):
        announce(change, event_type, entry, audience=both, other=rival.label, **fields)


def _follows_one_asked_about(hers: Entry, entry: Entry) -> bool:
    """A series of follow-ups in the same words, such as a daily "still watching", is put to her once."""
    wording = topics.read(entry.content)
    if len(topics.read(hers.content).words - wording.words) <= topics.UNSAID:
        return False
    asked = Link.objects.filter(first=hers, likeness=Likeness.CONTESTING).exclude(relation=None)
    texts = asked.order_by("-id").values_list("second__content", flat=True)[:20]
    return any(topics.read(text).words == wording.words for text in texts)


def _link(*entries: Entry) -> Link:
    first, second = sorted(entries, key=lambda entry: entry.number)
    return Link(hive_id=first.hive_id, first=first, second=second)


def _raise(change: Change, link: Link, reason: str, *, quietly: bool = False) -> None:
    link.relation, link.reason, link.judged_at = Relation.CONFLICT, reason, change.now
    link.save()
    if not quietly:
        announce_on_both(change, ConflictFound, link)
