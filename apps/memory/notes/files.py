"""Keep memory in step with a file of notes: an entry for each section."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from uuid import UUID, uuid4

from django.db import transaction
from django.utils import timezone
from more_itertools import chunked, constrained_batches

from apps.core import transactions
from apps.core.errors import Forbidden, TooMany
from apps.core.messages import AGENTS, Term
from apps.hives.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind, Rank
from apps.memory.entries import drafts, lifecycle, queries, rules, write
from apps.memory.events import EntryMoved, EntryRedated, announce
from apps.memory.models import HOLDS_KEY, LEARNING, Entry, EntryStatus
from apps.memory.notes.dates import Dates, may_date
from apps.memory.notes.schemas import Learned, LearnIn, SectionOut, SectionOutcome
from apps.memory.notes.sections import Section, split
from apps.memory.notes.sources import (
    TAG,
    body_of,
    former_source,
    key_prefix,
    latest_entries,
    learned,
    recognised,
    store_origin,
)
from apps.memory.schemas import EntryIn
from hivecenter import credentials
from hivecenter.text import clip, composed

# The hive is locked for at most this many sections at a time, and this many characters of them.
TURN, TURN_CHARACTERS = 40, 40_000
MASKED = "A secret in it is masked."


Write = tuple[SectionOut, EntryIn]


@dataclass
class Plan:
    outcomes: list[SectionOut] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    # The entries that turn out to be older than the hive thought.
    older: dict[UUID, datetime] = field(default_factory=dict)
    gone: list[UUID] = field(default_factory=list)


def learn(actor: Agent, spec: LearnIn) -> Learned:
    """Whatever could refuse the file does so before its first section is stored."""
    actor.require(Rank.WORKER, "write memory")
    spec.source = composed(credentials.mask(spec.source))
    text, line_dates = _masked(spec)
    found = split(text)
    moved_from = former_source(actor, spec, found)
    earlier = latest_entries(actor, moved_from or spec.source)
    plan = _compare(actor, spec, found, Dates(actor, spec, found, line_dates), earlier)
    outcomes, writes = plan.outcomes, plan.writes
    if not actor.human and len(writes) > (quota := actor.write_policy.max_entries_per_session):
        raise TooMany(
            "quota_exceeded",
            f"This file has {len(writes):,} new or changed sections, and {actor.name} may write {quota} entries from "
            "one file. Learn it as a human, or have an admin raise ",
            Term("write_policy.max_entries_per_session", "its quota"),
            AGENTS,
            ".",
            retry_after=3600,
        )
    if moved_from and not spec.dry_run:
        _move(actor, spec, moved_from)
    for ids in chunked(plan.older, TURN):
        with _turn(actor, spec) as change:
            for entry in queries.live(actor).filter(id__in=ids):
                entry.observed_at = plan.older[entry.id]
                entry.save(update_fields=["observed_at"])
                announce(change, EntryRedated, entry, observed_at=entry.observed_at)
    for some in constrained_batches(writes, TURN_CHARACTERS, TURN, get_len=lambda write: len(write[1].content)):
        with _turn(actor, spec) as change:
            _write(change, actor, list(some))
    for ids in chunked(plan.gone, TURN):
        with _turn(actor, spec) as change:
            live = queries.live(actor).filter(id__in=ids).order_by("key")
            outcomes += [_retire(change, actor, old) for old in live]
    if spec.repository:
        with _turn(actor, spec) as change:
            store_origin(change, spec.repository)
    for each in outcomes if spec.dry_run else ():
        each.entry = None if each.outcome in (SectionOutcome.ADDED, SectionOutcome.UPDATED) else each.entry
    counts = dict.fromkeys(SectionOutcome, 0) | Counter(each.outcome for each in outcomes)
    return Learned(
        source=spec.source,
        dry_run=spec.dry_run,
        sections=outcomes,
        counts=counts,
        moved_from=moved_from,
        recognised=recognised(earlier.values(), text),
    )


@contextmanager
def _turn(actor: Agent, spec: LearnIn) -> Iterator[Change]:
    """Hold the hive's lock for one short transaction, so that other writers get a turn. A dry run rolls it back."""
    with transaction.atomic() if spec.dry_run else nullcontext():
        with changing(actor) as change:
            yield change
        if spec.dry_run:
            transaction.set_rollback(True)
    transactions.commit()


def _move(actor: Agent, spec: LearnIn, former: str) -> None:
    """The entries keep their labels, dates, pins and history, and a human's corrections go with them."""
    old, new = key_prefix(former), key_prefix(spec.source)
    entries = queries.visible(actor).filter(key__startswith=old)
    for keys in chunked(list(entries.order_by("key").values_list("key", flat=True).distinct()), TURN):
        with _turn(actor, spec) as change:
            for entry in entries.filter(key__in=keys):
                entry.key = new + (entry.key or "").removeprefix(old)
                entry.data = {"source": spec.source} if entry.learned else entry.data
                drafts.set_hashes(entry)
                entry.save(update_fields=["key", "data", "fingerprint", "claim"])
                if entry.is_live(change.now):
                    announce(change, EntryMoved, entry, key=entry.key)


def _masked(spec: LearnIn) -> tuple[str, list[datetime]]:
    """The text without its credentials, and the date of each of its lines. A masked key takes up only one line."""
    text = re.sub(r"\r\n?", "\n", spec.text)
    dates = list(islice((run.changed_at for run in spec.history for _ in range(run.count)), text.count("\n") + 1))
    found, line, read = list(credentials.find(text)), 0, 0
    for each in found:
        line += text.count("\n", read, each.start)
        del dates[line + 1 : line + 1 + text.count("\n", each.start, each.end)]
        read = each.end
    return credentials.masked(text, found), dates


def _compare(actor: Agent, spec: LearnIn, found: list[Section], dates: Dates, earlier: dict[str, Entry]) -> Plan:
    """It takes no lock."""
    now, plan = timezone.now(), Plan()
    prefix, session = key_prefix(spec.source), LEARNING + uuid4().hex[:8]
    known = {anchor: old for anchor, old in earlier.items() if old.status_at(now) != EntryStatus.EXPIRED}
    anchors = {section.anchor for section in found}
    left = [old for anchor, old in known.items() if anchor not in anchors]
    renamed = {body_of(old): old for old in left}
    for section in found:
        old = known.get(section.anchor)
        out = SectionOut(title=section.title or clip(section.body, 80), outcome=SectionOutcome.ADDED)
        plan.outcomes.append(out)
        same = old if old and section.body in (body_of(old), old.content) else renamed.get(section.body)
        date = dates.known(section)
        if pieces := _disputed_pieces(section, left, now):
            same, left = pieces[0], [each for each in left if each not in pieces]
        # Otherwise an unchanged text would undo what someone has put right in the hive since.
        if same and not same.is_live(now):
            out.entry = same.label
            out.skip(f"{same.label} was {same.status} in the hive. Update the file.")
            continue
        if old and old.content == section.content:
            out.outcome, out.entry = SectionOutcome.UNCHANGED, old.label
            if not old.is_live(now):
                out.skip(f"{old.label} was {old.status} in the hive. Update the file.")
            elif date and date < old.observed_at - timedelta(days=1) and may_date(actor, old):
                plan.older[old.id] = date
            continue
        if same:
            date = min(date or now, same.observed_at)
        else:
            date = dates.of_change(section, old) if old else date or (spec.modified_at and dates.modified)
        out.outcome = SectionOutcome.UPDATED if old else SectionOutcome.ADDED
        out.note = MASKED if "[withheld: " in section.content else None
        entry = EntryIn(
            kind=Kind.FACT,
            content=section.content,
            key=prefix + section.anchor,
            tags=[TAG],
            data={"source": spec.source},
            session=session,
            observed_at=date,
        )
        plan.writes.append((out, entry))
    plan.gone = [old.id for old in left if old.is_live(now)]
    return plan


def _disputed_pieces(section: Section, left: list[Entry], now: datetime) -> list[Entry]:
    """A record that was learned in pieces stays so while one of them is corrected or retracted. It comes first."""
    if not section.in_record or all(old.is_live(now) for old in left):
        return []
    caveat = section.title.partition("(Status: ")[2]
    pieces = [old for old in left if body_of(old) in section.body and caveat in old.content]
    return [] if all(old.is_live(now) for old in pieces) else sorted(pieces, key=lambda old: old.is_live(now))


def _write(change: Change, actor: Agent, writes: list[Write]) -> None:
    held = queries.live(actor).filter(key__in=[entry.key for _, entry in writes]).defer("data")
    protected = {entry.key: entry for entry in held if entry.protected and not actor.is_queen}
    for out, entry in writes:
        if holder := protected.get(entry.key):
            out.skip(f"{holder.label} is {holder.protection}, so this needs a queen.")
    writes = [(out, entry) for out, entry in writes if entry.key not in protected]
    specs = [entry for _, entry in writes]
    # The file's present text replaces its earlier one, even if that was given a later date.
    dated = {spec.key: spec.observed_at for spec in specs if spec.observed_at}
    for old in learned(actor).filter(key__in=dated, status__in=HOLDS_KEY).only("key", "observed_at"):
        if old.observed_at > dated[old.key]:
            old.observed_at = dated[old.key]
            old.save(update_fields=["observed_at"])
    results = write.write_within(change, actor, specs, [None] * len(specs)) if specs else []
    for (out, _), written in zip(writes, results, strict=True):
        out.entry = written.entry.label
        if not written.entry.is_live(change.now):
            out.skip(" ".join(written.warnings))


def _retire(change: Change, actor: Agent, old: Entry) -> SectionOut:
    out = SectionOut(title=clip(old.content.partition("\n")[0], 200), outcome=SectionOutcome.RETIRED, entry=old.label)
    try:
        if old.pinned:
            raise Forbidden("pinned", "It is pinned. Unpin it, and it goes next time.")
        rules.retract(actor, old, "retire")
    except Forbidden as refusal:
        out.skip(f"It is no longer in the file, but {old.label} stays. {refusal.message}")
        return out
    lifecycle.delete_within(change, old)
    return out
