"""The files that a hive has learned from, and how one is recognised after a move or under its bare name."""

import hashlib
import posixpath
import re
from collections.abc import Collection, Sequence

from django.db.models import Count, F, Func, Max, Q, QuerySet, TextField, Value
from django.utils import timezone

from apps.core.errors import BadInput
from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.memory.entries import queries
from apps.memory.models import LEARNING, Entry, EntryStatus, NoteOrigin
from apps.memory.notes.schemas import (
    MAX_MARKS,
    LearnIn,
    OriginIn,
    OriginOut,
    Source,
    Sources,
)
from apps.memory.notes.sections import Section, split
from hivecenter import credentials
from hivecenter.text import composed

TAG = "notes"
LONGEST_SOURCE_IN_KEY = 130


def source_called(reader: Agent, name: str, text: str) -> str:
    """A browser tells only a file's name. The file is the known one of that name that it resembles, or else new."""
    name = composed(name)
    namesakes = [each.source for each in all_sources(reader).items if posixpath.basename(each.source) == name]
    if namesakes in ([], [name]):
        return name
    alike = _resembled(reader, namesakes, split(credentials.mask(text)))
    if len(alike) > 1:
        raise BadInput("invalid_input", f"It could be {' or '.join(alike[:5])}. Say where it is from.")
    return alike[0] if alike else name


def all_sources(reader: Agent) -> Sources:
    """The files from which live entries were learned."""
    live = learned(reader).filter(queries.unexpired(timezone.now()), data__has_key="source")
    rows = live.values_list("data__source").annotate(Count("id"), Max("created_at")).order_by("data__source")
    origins = NoteOrigin.objects.filter(hive_id=reader.hive_id).order_by("id")
    return Sources(
        items=[Source(source=str(name), entries=count, learned_at=at) for name, count, at in rows],
        repositories=[OriginOut.model_validate(each) for each in origins],
    )


def store_origin(change: Change, repository: OriginIn) -> None:
    origin, _ = NoteOrigin.objects.get_or_create(hive=change.hive, name=credentials.mask(repository.name))
    origin.marks = list(dict.fromkeys([*map(credentials.mask, repository.marks), *origin.marks]))[:MAX_MARKS]
    origin.save()


def learned(reader: Agent) -> QuerySet[Entry]:
    return queries.visible(reader).filter(session__startswith=LEARNING, tags__contains=[TAG])


def latest_entries(reader: Agent, source: str) -> dict[str, Entry]:
    """What was last learned from each section of a file, by its anchor."""
    prefix = key_prefix(source)
    latest = learned(reader).filter(key__startswith=prefix).order_by("key", "-number").distinct("key")
    return {(entry.key or "").removeprefix(prefix): entry for entry in latest}


def body_of(entry: Entry) -> str:
    untitled = re.search(r"#top(~\d+)?$", entry.key or "")
    return entry.content if untitled else entry.content.partition("\n\n")[2]


def recognised(earlier: Collection[Entry], text: str) -> int:
    """This compares lines, since an earlier release may have cut the file in other places."""
    lines, now = {tuple(line.split()) for line in composed(text).splitlines()} | {()}, timezone.now()
    known = (entry for entry in earlier if entry.status_at(now) != EntryStatus.EXPIRED)
    return sum(all(tuple(line.split()) in lines for line in body_of(entry).splitlines()) for entry in known)


def _resembled(reader: Agent, among: Sequence[str], found: list[Section], *, by_title: bool = True) -> list[str]:
    """Of the sources that have half of their entries in these sections, those that have most."""
    title = Func(F("content"), Value("\n"), 1, function="split_part", output_field=TextField())
    body = Func(F("content"), Value("\n\n(.*)"), function="substring", output_field=TextField())
    same_text = Q(body__in=[each.body for each in found]) | Q(content__in=[each.content for each in found])
    same_title = Q(title__in=[each.title for each in found])
    if any(not each.title for each in found):
        same_title |= Q(key__endswith="#top")
    live = learned(reader).filter(queries.unexpired(timezone.now()), data__source__in=among)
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


def former_source(actor: Agent, spec: LearnIn, found: list[Section]) -> str | None:
    """The name that a new file had before it was moved, or under which it was dropped on the panel."""
    hive = Entry.objects.filter(hive_id=actor.hive_id)
    if not found or hive.filter(key__startswith=key_prefix(spec.source)).exists():
        return None
    alike = _resembled(actor, spec.missing, found) if spec.missing else []
    for source in alike or _resembled(actor, [posixpath.basename(spec.source)], found, by_title=False):
        others = hive.filter(key__startswith=key_prefix(source)).exclude(author=actor)
        if actor.is_queen or not others.exists():
            return source
    return None


def key_prefix(source: str) -> str:
    if len(source) > LONGEST_SOURCE_IN_KEY or "#" in source or not source.isprintable():
        tail = "".join(each for each in source[-100:] if each.isprintable() and each != "#")
        source = f"{hashlib.sha256(source.encode()).hexdigest()[:8]}…{tail}"
    return f"{source}#"
