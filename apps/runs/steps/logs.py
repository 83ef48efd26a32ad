"""A step's log: what its agent said, ran and edited. Writing it takes no hive lock and emits no event."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Annotated
from uuid import UUID

from django.db import transaction
from django.db.models import Max
from django.utils import timezone
from pydantic import AfterValidator, AwareDatetime, Field

from apps.core import fast_sql, paging
from apps.core.errors import Conflict, Forbidden
from apps.core.fields import Input, Output, Positive, Prose
from apps.hives import secrets
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.runs.board import find_step
from apps.runs.models import LogEntry, Step
from hivecenter import credentials
from hivecenter.step_log import HEAD_SIZE, LATE_SECONDS, MOST_PER_BATCH, OVERHEAD, TAIL_SIZE, LogKind
from hivecenter.text import plain_text, without_unsafe

# A credential in pieces is looked for in so many earlier entries, and so many characters from the ends of each.
PIECES, REACH = 20, 500
INSERT = """
    INSERT INTO runs_logentry (run_id, step_id, attempt, position, total_size, serial, at, kind, text)
    SELECT %s, %s, %s, * FROM unnest(%s::int8[], %s::int8[], %s::int4[], %s::timestamptz[], %s::text[], %s::text[])
"""


class LogEntryIn(Input):
    serial: int = Field(ge=1, le=10**9, description="Counts the attempt's entries from 1. Skipped ones are left out.")
    at: AwareDatetime | None = Field(None, description="By default now.")
    kind: LogKind
    # The terminal's codes go before the text is masked, since they may stand in the middle of a credential.
    text: Annotated[Prose, AfterValidator(plain_text), AfterValidator(without_unsafe)]


class LogBatch(Input):
    attempt: Positive
    items: list[LogEntryIn] = Field(max_length=MOST_PER_BATCH)


class LogQuery(paging.PageQuery):
    limit: int = Field(500, ge=1, le=500)


class LogEntryOut(Output):
    at: datetime
    kind: LogKind
    text: str
    attempt: int
    position: int = Field(description="As `cursor`, it gives the entries after this one.")


def append(actor: Agent, reference: str | UUID, batch: LogBatch) -> None:
    """Entries that were stored before are skipped, so a batch may be sent again."""
    step, now = find_step(actor, reference), timezone.now()
    started = _require_attempt(actor, step, batch.attempt, now)
    actor.hive.require_in_use()
    with transaction.atomic():
        # A lock on the step's row would hold up its heartbeats, and any writer that has the hive's lock.
        fast_sql.fetch("SELECT pg_advisory_xact_lock(%s)", step.id.int >> 65)
        earlier = list(step.log.order_by("-position")[:PIECES])[::-1]
        position, size = (earlier[-1].position, earlier[-1].total_size) if earlier else (0, 0)
        # An imported hive uses the number of an unfinished attempt again.
        serial = step.log.filter(attempt=batch.attempt, at__gte=started).aggregate(last=Max("serial"))["last"] or 0
        new = []
        for item in sorted(batch.items, key=lambda item: item.serial):
            if item.serial > serial:
                position, serial = position + item.serial - serial, item.serial
                size += len(item.text) + OVERHEAD
                # The sender's clock may be wrong.
                at = max(min(item.at or now, now), started)
                new.append(
                    LogEntry(
                        position=position, total_size=size, serial=serial, at=at, kind=item.kind.value, text=item.text
                    )
                )
        if new:
            changed = _mask_across(actor.hive, earlier, new)
            LogEntry.objects.bulk_update([entry for entry in changed if entry.pk], ["text"])
            rows = [(each.position, each.total_size, each.serial, each.at, each.kind, each.text) for each in new]
            fast_sql.fetch(INSERT, step.run_id, step.id, batch.attempt, *map(list, zip(*rows, strict=True)))
        if size > HEAD_SIZE + TAIL_SIZE:
            step.log.filter(total_size__gt=HEAD_SIZE, total_size__lte=size - TAIL_SIZE).delete()


def _mask_across(hive: Hive, earlier: Sequence[LogEntry], new: Sequence[LogEntry]) -> Iterator[LogEntry]:
    """Masks each part of a credential that goes on from one entry in the next. Yields the entries that it changes."""
    # What an agent says may go on after a tool call. Output after one is another command's.
    outputs = [list(group) for kind, group in groupby([*earlier, *new], attrgetter("kind")) if kind == LogKind.OUTPUT]
    spoken = [[each for each in (*earlier, *new) if each.kind == kind] for kind in (LogKind.MESSAGE, LogKind.THOUGHT)]
    for pieces in (each for each in (*outputs, *spoken) if len(each) > 1 and each[-1].pk is None):
        # Only the ends of a long piece can hold a part.
        texts = [
            each.text if len(each.text) <= 2 * REACH else f"{each.text[:REACH]} {each.text[-REACH:]}" for each in pieces
        ]
        ends = list(accumulate(map(len, texts)))
        for found in reversed(secrets.undismissed(hive, credentials.find("".join(texts)))):
            first, last = bisect_right(ends, found.start), bisect_left(ends, found.end)
            if first == last or found.obvious:
                continue
            pieces[last].text = "…" + pieces[last].text[found.end - ends[last - 1] :]
            for piece in pieces[first + 1 : last]:
                piece.text = "…"
            pieces[first].text = f"{pieces[first].text[: found.start - ends[first]]}[withheld: {found.kind}]"
            yield from pieces[first : last + 1]


def _require_attempt(actor: Agent, step: Step, number: int, now: datetime) -> datetime:
    """Returns when the attempt began."""
    attempt = next((each for each in step.lineage if (each["attempt"], each["agent_id"]) == (number, actor.id)), None)
    if attempt is None:
        raise Forbidden("not_your_step", f"{actor.name} has not made attempt {number} at this step.")
    if (ended := attempt.get("ended_at")) and now - datetime.fromisoformat(ended) > timedelta(seconds=LATE_SECONDS):
        raise Conflict("stale_attempt", f"Attempt {number} ended too long ago to add to its log.")
    return datetime.fromisoformat(attempt["started_at"])


def read(reader: Agent, reference: str | UUID, query: LogQuery) -> paging.Page[LogEntryOut]:
    rows, cursor = paging.cut(_readable(reader, reference).log.all(), query, "position")
    items = list(_with_gaps(rows, paging.position(query.cursor or "0")))
    if len(items) > query.limit:
        items, cursor = items[: query.limit], str(items[query.limit - 1].position)
    return paging.Page[LogEntryOut](items=items, next=cursor)


def read_back(reader: Agent, reference: str | UUID, query: LogQuery) -> paging.Page[LogEntryOut]:
    """The last entries, or those before the cursor, oldest first. `next` leads to the ones before them."""
    log = _readable(reader, reference).log
    rows, cursor = paging.cut(log.all(), query, "-position")
    before = log.filter(position__lt=int(cursor)).aggregate(last=Max("position"))["last"] if cursor else 0
    return paging.Page[LogEntryOut](items=list(_with_gaps(rows[::-1], before or 0)), next=cursor)


def _readable(reader: Agent, reference: str | UUID) -> Step:
    """No agent reads a log, whatever its rank, because it shows sealed work and whatever a command printed."""
    reader.require(Rank.OBSERVER, "read a step's log", human=True)
    return find_step(reader, reference)


def _with_gaps(rows: Sequence[LogEntry], position: int) -> Iterator[LogEntryOut]:
    for row in rows:
        if missing := row.position - position - 1:
            text = f"{missing:,} {'entry is' if missing == 1 else 'entries are'} left out here, as the log is too long."
            yield LogEntryOut.from_row(row, kind=LogKind.OMITTED, text=text, position=row.position - 1)
        position = row.position
        yield LogEntryOut.from_row(row)
