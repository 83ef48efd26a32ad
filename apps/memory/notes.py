"""Keep memory in step with a file of notes: an entry for each section."""

import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from itertools import islice
from typing import Annotated
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import Count, F, Func, Max, Q, QuerySet, TextField, Value
from django.utils import timezone
from more_itertools import chunked, constrained_batches
from pydantic import BeforeValidator, Field, StringConstraints

from apps.core import transactions
from apps.core.errors import BadInput, Forbidden, TooMany
from apps.core.fields import Input, Output, at_most, storable
from apps.core.messages import AGENTS, Term
from apps.hives.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Kind, Rank, Word
from apps.memory import note_sections
from apps.memory.entries import drafts, lifecycle, queries, rules, write
from apps.memory.events import EntryMoved, EntryRedated, announce
from apps.memory.models import HOLDS_KEY, LEARNING, Entry, EntryStatus, NoteOrigin
from apps.memory.note_sections import Section
from apps.memory.schemas import EntryIn, Moment
from hivecenter import credentials
from hivecenter.text import clip, composed

MAX_CHARACTERS = 2**20
MAX_MARKS, MAX_MISSING = 100, 2000
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f\x7f]+$"),
    BeforeValidator(storable),
]

TAG = "notes"
LONGEST_SOURCE_IN_KEY = 130
# The hive is locked for at most this many sections at a time, and this many characters of them.
TURN, TURN_CHARACTERS = 40, 40_000
MASKED = "A secret in it is masked."


class OriginIn(Input):
    name: Annotated[Name, Field(description="What the sources of its files start with.")]
    marks: list[Name] = Field(max_length=MAX_MARKS, description="What its clones are recognised by.")


class Lines(Input):
    count: int = Field(ge=1, le=MAX_CHARACTERS, description="How many lines in a row.")
    changed_at: Moment


class LearnIn(Input):
    verbatim = ("source", "text", "missing")

    source: Annotated[Name, Field(description="Names the file for good, such as shop/docs/deploying.md.")]
    text: Annotated[
        str,
        BeforeValidator(storable),
        BeforeValidator(at_most(MAX_CHARACTERS, "characters")),
        Field(description="All of the file. An empty text retires what was learned from it."),
    ]
    modified_at: Moment | None = Field(None, description="When the file last changed. It dates what has no other date.")
    history: list[Lines] = Field(
        [], description="When the lines last changed, from the first on, as `git blame` tells."
    )
    missing: list[Name] = Field(
        [],
        max_length=MAX_MISSING,
        description="Sources whose files are gone. If this file is new and is one of them, it takes over the entries.",
    )
    repository: OriginIn | None = Field(None, description="The one that holds the file. It keeps that name.")
    dry_run: bool = False


class SectionOutcome(Word):
    ADDED = "added"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    RETIRED = "retired"
    SKIPPED = "skipped"


class SectionOut(Output):
    title: str
    outcome: SectionOutcome
    entry: str | None = Field(None, description="The entry's label. A preview has none for what it would write.")
    note: str | None = Field(None, description="Why it was skipped, or that a secret in it was masked.")

    def skip(self, why: str) -> None:
        self.outcome, self.note = SectionOutcome.SKIPPED, why


class Learned(Output):
    source: str
    dry_run: bool
    sections: list[SectionOut]
    counts: dict[SectionOutcome, int]
    moved_from: str | None = Field(description="The source whose entries this one took over.")
    recognised: int = Field(description="How many of the source's earlier entries the text still holds, word for word.")


class Source(Output):
    source: str
    entries: int
    learned_at: datetime


class OriginOut(Output):
    name: str
    marks: list[str]


class Sources(Output):
    items: list[Source]
    repositories: list[OriginOut]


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
    found = note_sections.split(text)
    moved_from = _former_source(actor, spec, found)
    earlier = _latest(actor, moved_from or spec.source)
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
            _store_origin(change, spec.repository)
    for each in outcomes if spec.dry_run else ():
        each.entry = None if each.outcome in (SectionOutcome.ADDED, SectionOutcome.UPDATED) else each.entry
    counts = dict.fromkeys(SectionOutcome, 0) | Counter(each.outcome for each in outcomes)
    return Learned(
        source=spec.source,
        dry_run=spec.dry_run,
        sections=outcomes,
        counts=counts,
        moved_from=moved_from,
        recognised=_recognised(earlier.values(), text),
    )


def source_called(reader: Agent, name: str, text: str) -> str:
    """A browser tells only a file's name. The file is the known one of that name that it resembles, or else new."""
    name = composed(name)
    namesakes = [each.source for each in sources(reader).items if posixpath.basename(each.source) == name]
    if namesakes in ([], [name]):
        return name
    alike = _resembled(reader, namesakes, note_sections.split(credentials.mask(text)))
    if len(alike) > 1:
        raise BadInput("invalid_input", f"It could be {' or '.join(alike[:5])}. Say where it is from.")
    return alike[0] if alike else name


def sources(reader: Agent) -> Sources:
    """The files from which live entries were learned."""
    live = _learned(reader).filter(queries.unexpired(timezone.now()), data__has_key="source")
    rows = live.values_list("data__source").annotate(Count("id"), Max("created_at")).order_by("data__source")
    origins = NoteOrigin.objects.filter(hive_id=reader.hive_id).order_by("id")
    return Sources(
        items=[Source(source=str(name), entries=count, learned_at=at) for name, count, at in rows],
        repositories=[OriginOut.model_validate(each) for each in origins],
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


def _store_origin(change: Change, repository: OriginIn) -> None:
    origin, _ = NoteOrigin.objects.get_or_create(hive=change.hive, name=credentials.mask(repository.name))
    origin.marks = list(dict.fromkeys([*map(credentials.mask, repository.marks), *origin.marks]))[:MAX_MARKS]
    origin.save()


def _learned(reader: Agent) -> QuerySet[Entry]:
    return queries.visible(reader).filter(session__startswith=LEARNING, tags__contains=[TAG])


def _latest(reader: Agent, source: str) -> dict[str, Entry]:
    """What was last learned from each section of a file, by its anchor."""
    prefix = _key_prefix(source)
    latest = _learned(reader).filter(key__startswith=prefix).order_by("key", "-number").distinct("key")
    return {(entry.key or "").removeprefix(prefix): entry for entry in latest}


def _body(entry: Entry) -> str:
    untitled = re.search(r"#top(~\d+)?$", entry.key or "")
    return entry.content if untitled else entry.content.partition("\n\n")[2]


def _recognised(earlier: Collection[Entry], text: str) -> int:
    """This compares lines, since an earlier release may have cut the file in other places."""
    lines, now = {tuple(line.split()) for line in composed(text).splitlines()} | {()}, timezone.now()
    known = (entry for entry in earlier if entry.status_at(now) != EntryStatus.EXPIRED)
    return sum(all(tuple(line.split()) in lines for line in _body(entry).splitlines()) for entry in known)


def _resembled(reader: Agent, among: Sequence[str], found: list[Section], *, by_title: bool = True) -> list[str]:
    """Of the sources that have half of their entries in these sections, those that have most."""
    title = Func(F("content"), Value("\n"), 1, function="split_part", output_field=TextField())
    body = Func(F("content"), Value("\n\n(.*)"), function="substring", output_field=TextField())
    same_text = Q(body__in=[each.body for each in found]) | Q(content__in=[each.content for each in found])
    same_title = Q(title__in=[each.title for each in found])
    if any(not each.title for each in found):
        same_title |= Q(key__endswith="#top")
    live = _learned(reader).filter(queries.unexpired(timezone.now()), data__source__in=among)
    rows = (
        live.alias(title=title, body=body)
        .values_list("data__source")
        .annotate(
            entries=Count("id"),
            same=Count("id", filter=same_text),
            alike=Count("id", filter=same_text | same_title if by_title else same_text),
        )
    )
    scores = {str(source): (same, alike) for source, entries, same, alike in rows if 2 * alike >= entries}
    return sorted(source for source, score in scores.items() if score == max(scores.values()))


def _former_source(actor: Agent, spec: LearnIn, found: list[Section]) -> str | None:
    """The name that a new file had before it was moved, or under which it was dropped on the panel."""
    hive = Entry.objects.filter(hive_id=actor.hive_id)
    if not found or hive.filter(key__startswith=_key_prefix(spec.source)).exists():
        return None
    alike = _resembled(actor, spec.missing, found) if spec.missing else []
    for source in alike or _resembled(actor, [posixpath.basename(spec.source)], found, by_title=False):
        others = hive.filter(key__startswith=_key_prefix(source)).exclude(author=actor)
        if actor.is_queen or not others.exists():
            return source
    return None


def _move(actor: Agent, spec: LearnIn, former: str) -> None:
    """The entries keep their labels, dates, pins and history, and a human's corrections go with them."""
    old, new = _key_prefix(former), _key_prefix(spec.source)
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


class Dates:
    """When each section was written, as far as the file or its history tells."""

    def __init__(self, actor: Agent, spec: LearnIn, found: list[Section], lines: list[datetime]) -> None:
        self.zone, self.now, self.lines = ZoneInfo(actor.hive.policy.time_zone), timezone.now(), lines
        self.modified = min(spec.modified_at or self.now, self.now)
        self.first = min(filter(None, map(self._changed, found)), default=None)

    def _changed(self, section: Section) -> datetime | None:
        return max((min(self.lines[n], self.now) for n in section.lines if n < len(self.lines)), default=None)

    def known(self, section: Section) -> datetime | None:
        """A record keeps its own date. Any other file's date holds for the sections that have not changed since."""
        changed = self._changed(section)
        if not section.day or not section.day.year > 1970 or section.day > self.now.astimezone(self.zone).date():
            return changed
        own = min(datetime.combine(section.day, time(12), self.zone), changed or self.now)
        return own if section.in_record or changed in (None, self.first) else changed

    def of_change(self, section: Section, old: Entry) -> datetime | None:
        """A line that was deleted leaves no date behind, so then the file's counts. None stands for now."""
        known = self.known(section)
        if section.in_record and section.day:
            return known
        if not (self.lines and known):
            return None
        shortened = set(section.body.splitlines()) < set(_body(old).splitlines())
        return max(known, self.modified) if shortened else known


def _compare(actor: Agent, spec: LearnIn, found: list[Section], dates: Dates, earlier: dict[str, Entry]) -> Plan:
    """It takes no lock."""
    now, plan = timezone.now(), Plan()
    prefix, session = _key_prefix(spec.source), LEARNING + uuid4().hex[:8]
    known = {anchor: old for anchor, old in earlier.items() if old.status_at(now) != EntryStatus.EXPIRED}
    anchors = {section.anchor for section in found}
    left = [old for anchor, old in known.items() if anchor not in anchors]
    renamed = {_body(old): old for old in left}
    for section in found:
        old = known.get(section.anchor)
        out = SectionOut(title=section.title or clip(section.body, 80), outcome=SectionOutcome.ADDED)
        plan.outcomes.append(out)
        same = old if old and section.body in (_body(old), old.content) else renamed.get(section.body)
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
            elif date and date < old.observed_at - timedelta(days=1) and _may_date(actor, old):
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
    pieces = [old for old in left if _body(old) in section.body and caveat in old.content]
    return [] if all(old.is_live(now) for old in pieces) else sorted(pieces, key=lambda old: old.is_live(now))


def _may_date(actor: Agent, old: Entry) -> bool:
    """An entry that was dated by the day of its clone gets its true date. One that was seen to change keeps its own."""
    first_version = not Entry.objects.filter(hive_id=old.hive_id, key=old.key, number__lt=old.number).exists()
    return (actor.is_queen or old.author_id == actor.id) and first_version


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
    for old in _learned(actor).filter(key__in=dated, status__in=HOLDS_KEY).only("key", "observed_at"):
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


def _key_prefix(source: str) -> str:
    if len(source) > LONGEST_SOURCE_IN_KEY or "#" in source or not source.isprintable():
        tail = "".join(each for each in source[-100:] if each.isprintable() and each != "#")
        source = f"{hashlib.sha256(source.encode()).hexdigest()[:8]}…{tail}"
    return f"{source}#"
