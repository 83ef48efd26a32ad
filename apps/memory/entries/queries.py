"""Ways of reading entries. Each starts from `visible`, and so from the one audience filter."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

from django.db.models import BooleanField, F, Q, QuerySet, TextField
from django.db.models.expressions import RawSQL
from django.utils import timezone

from apps.core import fast_sql
from apps.core.errors import BadInput, NotFound
from apps.core.messages import about
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import HUMANS, Kind
from apps.memory.models import LIVE, MAY_GO_STALE, Entry, EntryStatus, Link, Pin, Relation
from apps.memory.schemas import Dated, EntryQuery
from apps.memory.search import clues

# This is in bytes as stored, which PostgreSQL knows without reading the value.
SMALL_DATA = 1500
SMALL = f"""
    CASE WHEN pg_column_size(memory_entry.data) <= {SMALL_DATA} THEN left(memory_entry.data::text, {2 * SMALL_DATA}) END
"""
# It takes an array and a hive's id. The LIMIT makes it one look-up for each, however stale the statistics are.
NUMBERED = """
    unnest(%s::bigint[]) AS wanted (n),
    LATERAL (SELECT * FROM memory_entry WHERE hive_id = %s AND number = n LIMIT 1) AS memory_entry
"""


def visible(reader: Agent) -> QuerySet[Entry]:
    return Entry.objects.filter(reader.visible)


def unexpired(now: datetime) -> Q:
    return Q(status__in=LIVE) & (Q(expires_at=None) | Q(expires_at__gt=now))


def overdue(now: datetime) -> Q:
    """Expired, and not yet marked so."""
    return Q(status__in=LIVE, expires_at__lte=now)


def reach(reader: Agent, *, federated: bool) -> Q:
    return reader.visible | Q(hive_id=reader.hive_id, federated=True) if federated else reader.visible


def live(reader: Agent, *, federated: bool = False) -> QuerySet[Entry]:
    """What the reader may rely on now. Another's unconfirmed fact is not part of it."""
    trusted = Q(trusted=True) | Q(author=reader)
    return Entry.objects.filter(reach(reader, federated=federated), unexpired(timezone.now()), trusted)


def live_among(reader: Agent, entries: Iterable[Entry], *, federated: bool = False) -> list[Entry]:
    """`live`, for rows of the reader's hive that have just been read."""
    member, now = reader.member, timezone.now()
    seen = (entry for entry in entries if member.sees(entry.audience) or (federated and entry.federated))
    return [entry for entry in seen if entry.is_live(now) and (entry.trusted or entry.author_id == reader.id)]


def by_number(hive_id: int, numbers: Collection[int]) -> list[Entry]:
    """These entries, whoever may see them, as `with_small_data` gives them and in one prepared query."""
    statement = f"SELECT {fast_sql.columns(Entry, ('data',))}, {SMALL}, data IS NULL FROM {NUMBERED}"
    entries = []
    for *values, small_data, no_data in fast_sql.fetch(statement, fast_sql.array(numbers), hive_id) if numbers else ():
        entry = fast_sql.load(Entry, values, ("data",))
        vars(entry).update(small_data=small_data, **{"data": None} if no_data else {})
        entries.append(entry)
    return entries


def not_from(reader: Agent, authors: Collection[int]) -> Q:
    """Neither their entries, nor the server's summaries of those, nor its signals, which may quote them.

    What a human has pinned by hand is a rule of the house, whoever wrote it.
    """
    if not authors:
        return Q()
    theirs = Entry.objects.filter(hive_id=reader.hive_id, author__in=authors)
    summaries = theirs.exclude(consolidated_into=None).values("consolidated_into")
    return Q(pin=Pin.HUMAN) | (~Q(author__in=authors) & ~Q(id__in=summaries) & ~Q(author=None, kind="signal"))


def with_ids(ids: Collection[UUID]) -> RawSQL:
    return RawSQL("memory_entry.id = ANY(%s::uuid[])", [fast_sql.array(ids)], BooleanField())


def with_small_data(entries: QuerySet[Entry]) -> QuerySet[Entry]:
    """Leaves `data` in the database, and gives it as the text `small_data` where that costs nothing."""
    return entries.defer("data").annotate(small_data=RawSQL(SMALL, [], TextField()))


def stale(hive: Hive, now: datetime) -> QuerySet[Entry]:
    """An entry in a conflict is not summarised before it expires, since a summary would end the conflict unseen."""
    aged = Q(renewed_at__lte=now - timedelta(seconds=hive.policy.stale_after_seconds))
    conflicts = Link.objects.filter(hive=hive, relation=Relation.CONFLICT).filter(
        Q(second__status__in=LIVE) | Q(second__superseded_by=F("first")), first__status__in=LIVE
    )
    aged &= ~Q(id__in=conflicts.values("first")) & ~Q(id__in=conflicts.values("second"))
    return Entry.objects.filter(MAY_GO_STALE, Q(expires_at__lte=now) | aged, hive=hive)


def open_questions(hive: Hive) -> QuerySet[Entry]:
    asked = Entry.objects.filter(unexpired(timezone.now()), hive=hive, kind=Kind.QUESTION, to__contains=[HUMANS])
    return asked.filter(answered_by=None).order_by("number")


def matching(reader: Agent, query: EntryQuery) -> QuerySet[Entry]:
    now = timezone.now()
    if query.status is None:
        entries = live(reader)
    elif query.status == "all":
        entries = visible(reader)
    elif query.status == EntryStatus.EXPIRED:
        entries = visible(reader).filter(Q(status=EntryStatus.EXPIRED) | overdue(now))
    else:
        entries = visible(reader).filter(status=query.status).exclude(overdue(now))
    return entries.filter(filters(query))


def filters(query: EntryQuery) -> Q:
    """Everything that the query asks for except a status."""
    wanted = {
        "kind": query.kind,
        "key": query.key,
        "thread": query.thread,
        "author_name__iexact": query.author,
        "tags__contains": query.tag and [query.tag],
        "to__contains": query.to and [query.to.lower()],
        "pin__isnull": None if query.pinned is None else not query.pinned,
    }
    return Q(**{name: value for name, value in wanted.items() if value is not None})


def period(hive: Hive, query: Dated) -> tuple[datetime | None, datetime | None]:
    zone = ZoneInfo(hive.policy.time_zone)
    since = _span("since", query.since, zone)[0] if query.since else None
    return since, _span("until", query.until, zone)[1] if query.until else None


def observed(hive: Hive, query: Dated) -> Q:
    since, until = period(hive, query)
    return (Q(observed_at__gte=since) if since else Q()) & (Q(observed_at__lte=until) if until else Q())


def find(reader: Agent, reference: str | UUID) -> Entry:
    if entry := visible(reader).filter(Entry.called(reference)).first():
        return entry
    raise _missing(reader, reference)


def answered_by(answer: Entry) -> QuerySet[Entry]:
    return Entry.objects.filter(hive_id=answer.hive_id, kind=Kind.QUESTION, answered_by=answer.id)


def cited(reader: Agent, references: Sequence[str], field: str = "cites") -> list[UUID]:
    """The ids of the entries that a request cites, by id or by label."""
    if not references:
        return []
    wanted = {reference: Entry.called(reference) for reference in references}
    known = visible(reader).filter(Q(*wanted.values(), _connector=Q.OR)).values_list("id", "number")
    found = {called: each for each, number in known for called in (Q(id=each), Q(number=number))}
    if unknown := next((reference for reference, called in wanted.items() if called not in found), None):
        raise BadInput("unknown_citation", about(field, _missing(reader, unknown).message))
    return list(dict.fromkeys(found[called] for called in wanted.values()))


def latest_version(entry: Entry) -> Entry:
    while entry.superseded_by and (successor := Entry.objects.filter(id=entry.superseded_by).first()):
        entry = successor
    return entry


def _missing(reader: Agent, reference: str | UUID) -> NotFound:
    return NotFound(
        "entry_not_found", f"There is no entry {str(reference)[:60]!r} that {reader.name} can see in this hive."
    )


def _span(name: str, typed: str, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """The first and the last moment of a time, a day, a week or a month."""
    if ":" in typed:
        with suppress(ValueError):
            moment = datetime.fromisoformat(typed.upper())
            if 1000 <= moment.year < 9999:
                moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
                return moment, moment
    today = timezone.now().astimezone(zone).date()
    spans = {span for period in clues.named_in(f"in {typed.title()}", today) if (span := period.span(today))}
    if len(spans) != 1 or ":" in typed:
        cause = "can be read in two ways" if len(spans) > 1 else "is no day or time"
        raise BadInput(
            "invalid_input", f"{name}: {typed[:40]!r} {cause}; write it as 2026-01-31 or 2026-01-31T09:00:00Z."
        )
    [(first, last)] = spans
    return clues.start_of(first, zone), clues.start_of(last + timedelta(1), zone) - timedelta(microseconds=1)
