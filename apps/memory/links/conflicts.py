"""The hive's model judges whether two linked entries can both be true, and a human settles those that cannot."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, F, Max, Q, QuerySet
from django.db.models.lookups import Exact
from django.template.loader import render_to_string
from more_itertools import chunked
from pydantic import BaseModel, Field

from apps.core import paging, statements
from apps.core.errors import Conflict, NotFound
from apps.core.fields import Prose
from apps.core.paging import serial
from apps.hives import ledger, secrets
from apps.hives.agents import audience
from apps.hives.changes import Change, changing, upkeep
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.llm.usage import ModelFailed
from apps.memory.entries import keys, lifecycle, queries, quotes, read, readers
from apps.memory.events import ConflictFound, ConflictSettled, EntryRestored, announce
from apps.memory.links import challenges, neighbours
from apps.memory.links.challenges import SETTLED, announce_on_both, both_live
from apps.memory.links.precedence import Standing
from apps.memory.links.topics import Likeness
from apps.memory.models import MAX_JUDGINGS, Entry, EntryStatus, Link, Relation
from apps.memory.schemas import ConflictOut, Keep
from hivecenter.text import clip

# The inbox holds five conflicts at a time, and picks them from the latest hundred.
IN_THE_INBOX, CONSIDERED = 5, 100

# These conflicts were raised for a human's word, and no model was asked.
CHALLENGES = (Likeness.CONTESTING, Likeness.HELD_BACK)

BATCH, WIDTH, REASON = 8, 700, 300
SECONDS = 30
# A batch that is being judged, or that failed, delays the hive's next batch by this long.
REST = timedelta(minutes=11)
# Judging stops at this share of the day's budget, and leaves the rest to runs and questions.
BUDGET_SHARE = 0.5


@dataclass(frozen=True)
class Progress:
    """How far the hive's model has got with the linked pairs."""

    waiting: int
    # It has failed on these too often to be asked again.
    given_up: int
    # Why it is not judging now.
    obstacle: str | None


class Judgement(BaseModel):
    pair: int
    reason: Prose = Field(description="One short sentence.")
    relation: Relation


class Judgements(BaseModel):
    """One judgement for each pair."""

    judgements: list[Judgement]


def unsettled(reader: Agent) -> QuerySet[Link]:
    """A conflict also ends when either entry does."""
    return both_live(_seen_by(reader).filter(relation=Relation.CONFLICT)).select_related("first", "second")


@statements.rows("hive_id", "rank", "group", "person_id")
def _considered(viewer: Agent) -> QuerySet[Link, Any]:
    latest = unsettled(viewer).filter(vote=None).order_by(Exact(F("first__author_human"), True).desc(), "-id")
    return latest.values_list("id", "first", "second")[:CONSIDERED]


def awaiting(viewer: Agent) -> QuerySet[Link]:
    """The conflicts for the inbox. It shows a few at a time, those of a human's entry first, and no entry twice."""
    chosen: list[int] = []
    shown: set[UUID] = set()
    if viewer.human and viewer.is_queen:
        for link, *ends in _considered(viewer):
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
    pairs = chunked(read.present_all(reader, [entry for link in links for entry in link.by_age]), 2)
    return [
        ConflictOut(
            id=link.id,
            older=older,
            newer=newer,
            found_by="rule" if link.likeness in CHALLENGES else "model",
            reason=link.reason,
            found_at=link.judged_at,
            vote=link.vote,
        )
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
        if keep == Keep.BOTH and link.second.status == EntryStatus.SUPERSEDED:
            raise Conflict("one_entry_per_key", "Both entries have one key, which only one can hold. Keep one of them.")
        settle_within(change, link, keep, reason)
    return link


def settle_within(change: Change, link: Link, keep: Keep, reason: str | None) -> None:
    """The loser is retracted, so its readers hear of it, a repeat does not bring it back, and a restore does."""
    older, newer = link.by_age
    winner, loser = (older, newer) if keep == Keep.OLDER else (newer, older)
    announce_on_both(change, ConflictSettled, link, outcome=f"kept {'both' if keep == Keep.BOTH else winner.label}")
    if keep == Keep.BOTH:
        link.relation, link.reason = Relation.COMPATIBLE, f"{change.actor_name} kept both. {reason or ''}".strip()
        link.attempts = SETTLED
        link.save(update_fields=["relation", "reason", "attempts"])
        return
    for entry in (loser, *_restatements_in_conflict(change, loser, winner)):
        kept = f"{winner.label}, which was kept: “{winner.excerpt}”"
        seen = audience.covers(winner.audience, entry.audience)
        why = f"It conflicts with {kept if seen else 'an entry that was kept.'} {reason or ''}".strip()
        lifecycle.retract_within(change, entry, why)
    if winner.status == EntryStatus.SUPERSEDED:  # It was held back, and now takes the key.
        winner.superseded_by = None
        keys.Holders(change, [winner.key]).admit(winner, as_queen=True)
        announce(change, EntryRestored, winner, reason=reason, status=winner.status)


def hives_waiting() -> QuerySet[Hive]:
    judging = Hive.objects.filter(policy_departures__has_key="model", archived_at=None)
    return judging.filter(id__in=_unjudged().filter(hive__in=judging).values("hive"))


def progress(reader: Agent) -> Progress:
    pending = _seen_by(reader).filter(relation=None).exclude(likeness=Likeness.SAME)
    counts = both_live(pending).aggregate(all=Count("id"), given_up=Count("id", filter=Q(attempts__gte=MAX_JUDGINGS)))
    hive = reader.hive
    failure = ledger.today(hive).failure
    if failure and not reader.member.sees_all:  # A provider's error may quote the prompt.
        failure = "Its last call failed."
    obstacle = "The hive is paused." if hive.paused else failure or _over_budget(hive)
    return Progress(counts["all"] - counts["given_up"], counts["given_up"], obstacle)


def judge(hive: Hive) -> None:
    """Have the hive's model say whether linked entries agree. This marks the links, and changes no entry.

    Whatever it leaves unjudged against a human's word goes to her, so a failing model hides nothing from her.
    """
    latest = Link.objects.aggregate(id=Max("id"))["id"]
    if not hive.paused:
        _judge(hive)
    challenges.raise_unjudged(hive.id, up_to=latest)


def _judge(hive: Hive) -> None:
    deadline = time.monotonic() + SECONDS
    while (model := hive.policy.model) and time.monotonic() < deadline and (batch := _take(hive)):
        try:
            reply = ledger.call_model(
                hive, model, Judgements, render_to_string("prompts/judge.txt"), _prompt(hive, batch)
            )
        except ModelFailed as failure:
            if not failure.usage.tokens:  # The model never saw them, so the fault is not with these pairs.
                Link.objects.filter(id__in=[link.id for link in batch]).update(attempts=F("attempts") - 1)
            return
        _record(hive, batch, {each.pair: each for each in reply.judgements})


def _seen_by(reader: Agent) -> QuerySet[Link]:
    links, member = Link.objects.filter(hive_id=reader.hive_id), reader.member
    scopes = sorted(member.scopes)
    return links if member.sees_all else links.filter(first__audience__overlap=scopes, second__audience__overlap=scopes)


def _restatements_in_conflict(change: Change, loser: Entry, winner: Entry) -> QuerySet[Entry]:
    """Nobody is asked again about an entry that says what the loser does and was also judged to conflict."""
    live = Entry.objects.filter(queries.unexpired(change.now), hive=change.hive)
    notes = neighbours.among(live, [loser, winner], steps=2)
    same = {note.id for note in notes[loser.id].restatements() if note.standing == Standing.PLAIN} - {loser.id}
    return live.filter(id__in=same & {note.id for note in notes[winner.id].conflicts()}).order_by("number")


def _unjudged() -> QuerySet[Link]:
    waiting = Link.objects.filter(relation=None, attempts__lt=MAX_JUDGINGS).exclude(likeness=Likeness.SAME)
    return both_live(waiting)


def _over_budget(hive: Hive) -> str | None:
    spent, policy = ledger.today(hive), hive.policy
    over = spent.tokens >= BUDGET_SHARE * policy.daily_tokens or spent.priced_usd >= BUDGET_SHARE * policy.daily_usd
    return "Half of today's budget is spent, and the rest is left to runs." if over else None


def _take(hive: Hive) -> list[Link]:
    """Claim the latest unjudged pairs, those with a human's word first.

    `judged_at` without a relation marks a pair that is being judged.
    """
    if _over_budget(hive):
        return []
    with upkeep(hive.id) as change:
        pending = Link.objects.filter(hive=hive, relation=None, attempts__lt=MAX_JUDGINGS)
        if pending.filter(judged_at__gt=change.now - REST).exists():
            return []
        waiting = _unjudged().filter(hive=hive).select_related("first", "second").defer("first__data", "second__data")
        batch = list(waiting.order_by(Exact(F("likeness"), Likeness.CONTESTING.value).desc(), "-id")[:BATCH])
        Link.objects.filter(id__in=[link.id for link in batch]).update(judged_at=change.now, attempts=F("attempts") + 1)
    return batch


def _prompt(hive: Hive, batch: Sequence[Link]) -> str:
    lines = []
    for number, link in enumerate(batch, 1):
        earlier, later = (clip(quotes.text(hive, entry), WIDTH) for entry in link.by_age)
        lines.append(json.dumps({"pair": number, "earlier": earlier, "later": later}, ensure_ascii=False))
    return "\n".join(lines)


def _record(hive: Hive, batch: Sequence[Link], judgements: dict[int, Judgement]) -> None:
    with upkeep(hive.id) as change:
        for number, link in enumerate(batch, 1):
            # If a text was erased meanwhile, the reason may quote it.
            unchanged = {"first__content": link.first.content, "second__content": link.second.content}
            row, judged = Link.objects.filter(id=link.id, relation=None), judgements.get(number)
            if judged is None or not row.filter(**unchanged).exists():
                row.update(judged_at=None)
                continue
            likeness = Likeness.DIFFERING if link.likeness in CHALLENGES else link.likeness
            reason = clip(secrets.masked(hive, judged.reason), REASON)
            row.update(relation=judged.relation, reason=reason, likeness=likeness)
            if judged.relation == Relation.CONFLICT:
                announce_on_both(change, ConflictFound, link)
