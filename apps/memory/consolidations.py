"""Start, carry out and undo consolidations. Each group is summarised outside the hive's lock, and stored under it."""

import logging
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce, Length
from django.template.loader import render_to_string
from django.utils import timezone
from pydantic import AfterValidator, BaseModel, Field

from apps.core import fast_sql
from apps.core.errors import Conflict, NotFound, Refusal
from apps.core.fields import Content
from apps.hives import endpoints, hints, ledger
from apps.hives.changes import Change, changing, upkeep
from apps.hives.models import Agent, Hive
from apps.hives.policy import Policy
from apps.hives.vocabulary import CONSOLIDATOR, Kind, Rank
from apps.llm.usage import ModelFailed
from apps.memory import digest
from apps.memory.entries import drafts, queries, quotes, summaries
from apps.memory.entries.drafts import draft
from apps.memory.events import (
    ConsolidationDone,
    ConsolidationFailed,
    ConsolidationQueued,
    ConsolidationUndone,
    SummaryWritten,
)
from apps.memory.models import UNFINISHED, Consolidation, Entry, EntryStatus, Progress

logger = logging.getLogger(__name__)

# After a failure the threshold waits this long, so that a broken model is not called every few seconds.
REST_AFTER_FAILURE = timedelta(minutes=5)
# The hives that have enough stale entries for any trigger. Only departures from the policy's defaults are stored.
ENOUGH_STALE = """
    WHERE NOT paused AND EXISTS (
        SELECT FROM memory_entry
        WHERE hive_id = hives_hive.id AND summarisable AND pin IS NULL AND status IN ('active', 'expired') AND (
            expires_at <= %s
            OR renewed_at <= %s::timestamptz
                - interval '1 s' * coalesce((policy_departures -> 'stale_after_seconds')::float, %s)
        )
        OFFSET greatest(1, coalesce((policy_departures -> 'consolidate_min')::bigint, %s)) - 1
    )
"""
LEASE = timedelta(seconds=30)
# A first attempt that is silent for this many seconds counts as dead. The next waits as long as its model may take.
FIRST_PATIENCE = 300
MAX_ATTEMPTS = 3
MAX_FAILURES_IN_A_ROW = 3
MAX_PREVIEWED = 20
# This bounds the memory of one consolidation. What is left over starts the next.
MAX_PER_RUN = 20_000
MAX_SUMMARY = 600


def of_hive(hive: Hive) -> QuerySet[Consolidation]:
    return Consolidation.objects.filter(hive=hive).order_by("-number")


def find(reader: Agent, reference: str | UUID) -> Consolidation:
    if found := of_hive(reader.hive).filter(Consolidation.called(reference)).first():
        return found
    raise NotFound("consolidation_not_found", f"This hive has no consolidation {str(reference)[:60]!r}.")


def request(actor: Agent, *, dry_run: bool) -> Consolidation:
    actor.require(Rank.WORKER, "start a consolidation")
    with changing(actor) as change:
        queued = of_hive(change.hive).filter(status=Progress.QUEUED, dry_run=dry_run).first()
        return queued or _queue(change, "request", dry_run)


def require_undoable(actor: Agent, run: Consolidation) -> None:
    actor.require(Rank.QUEEN, "undo a consolidation")
    if run.status in UNFINISHED or not run.summaries:
        why = "is not finished; wait for it" if run.status in UNFINISHED else "changed nothing"
        raise Conflict("nothing_to_undo", f"{run.label} {why}.")


def undo(actor: Agent, reference: str | UUID) -> Consolidation:
    """The summaries are withdrawn. Their sources come back, and are not consolidated again."""
    actor.require(Rank.QUEEN, "undo a consolidation")
    with changing(actor) as change:
        run = find(actor, reference)
        require_undoable(actor, run)
        if run.status != Progress.UNDONE:
            for summary in Entry.objects.filter(id__in=run.summaries).order_by("number"):
                run.warnings += summaries.withdraw(change, summary, f"{run.label} was undone.", summarise_again=False)
            run.status = Progress.UNDONE
            run.save()
            change.emit(ConsolidationUndone(label=run.label), run.id)
    return run


def hives_to_check() -> list[Hive]:
    now, usual = timezone.now(), Policy()
    return fast_sql.select(Hive, ENOUGH_STALE, now, now, usual.stale_after_seconds, usual.consolidate_min)


def start_if_due(hive: Hive) -> None:
    if _trigger(hive, timezone.now()):
        with upkeep(hive.id) as change:
            if trigger := _trigger(change.hive, change.now):
                _queue(change, trigger, False)


def dispatch_waiting() -> None:
    """Dispatch the consolidations whose hint was lost, or whose worker died."""
    waiting = Q(status=Progress.QUEUED) | Q(status=Progress.RUNNING, lease_until__lte=timezone.now())
    for run_id in Consolidation.objects.filter(waiting).values_list("id", flat=True):
        _dispatch(run_id)


def consolidate(run_id: str) -> None:
    """Calling this twice is harmless, because only the holder of the lease does anything."""
    run = Consolidation.objects.filter(id=run_id, status__in=UNFINISHED).first()
    if run and (claimed := _claim(run)):
        try:
            Consolidator(claimed).work()
        except LeaseLost:
            logger.warning("Another worker took over %s", run.label)


def _trigger(hive: Hive, now: datetime) -> str | None:
    policy = hive.policy
    last = of_hive(hive).filter(dry_run=False).first()
    if last and last.status in UNFINISHED:
        return None
    enough = max(1, policy.consolidate_min)
    failed_at = last.finished_at if last and last.status == Progress.FAILED else None
    resting = failed_at and now < failed_at + REST_AFTER_FAILURE
    if not resting and queries.stale(hive, now)[max(policy.consolidate_above, enough - 1) :].exists():
        return "threshold"
    # The schedule ticks from the hive's creation, and a tick takes what was stale at that moment.
    tick = now - (now - hive.created_at) % timedelta(seconds=max(1, policy.consolidate_every_seconds))
    if (last is None or last.created_at < tick) and queries.stale(hive, tick)[enough - 1 :].exists():
        return "schedule"
    return None


def _queue(change: Change, trigger: str, dry_run: bool) -> Consolidation:
    run = Consolidation.objects.create(
        hive=change.hive,
        number=change.next_number("consolidation"),
        trigger=trigger,
        requested_by=change.actor_name,
        dry_run=dry_run,
        model=change.hive.policy.model,
        created_at=change.now,
    )
    change.emit(ConsolidationQueued(label=run.label, trigger=trigger, dry_run=dry_run), run.id)
    transaction.on_commit(partial(_dispatch, run.id))
    return run


def _dispatch(run_id: UUID) -> None:
    hints.run_soon("apps.memory.tasks.consolidate", str(run_id))


def _short(text: str) -> str:
    if len(text) > MAX_SUMMARY or len(digest.sentences(text)) > digest.MAX_SENTENCES:
        raise ValueError(f"must be two sentences at most, and under {MAX_SUMMARY} characters")
    if not any(character.isalpha() for character in text):
        raise ValueError("must be words")
    return text.strip()


class Summary(BaseModel):
    """What is worth keeping from the notes."""

    summary: Annotated[Content, AfterValidator(_short)] = Field(description="Two sentences at most.")


class LeaseLost(Exception):
    pass


def _claim(run: Consolidation) -> Consolidation | None:
    with upkeep(run.hive_id, CONSOLIDATOR) as change:
        run.refresh_from_db()
        busy = Consolidation.objects.filter(hive=change.hive, status=Progress.RUNNING, lease_until__gt=change.now)
        if run.status not in UNFINISHED or busy.exists():
            return None
        if run.attempt >= MAX_ATTEMPTS:
            _finish(change, run, Progress.FAILED, "Its worker stopped three times. See the server's models.log.")
            return None
        run.hive, run.model = change.hive, change.hive.policy.model
        run.status, run.attempt, run.lease_until = Progress.RUNNING, run.attempt + 1, change.now + LEASE
        run.save()
    return run


def _finish(change: Change, run: Consolidation, status: Progress, detail: str | None) -> None:
    run.status, run.detail, run.finished_at, run.lease_until = status, detail, change.now, None
    run.save()
    ended = ConsolidationDone if status == Progress.DONE else ConsolidationFailed
    change.emit(ended(label=run.label, dry_run=run.dry_run, method=run.method), run.id)


class Consolidator:
    def __init__(self, run: Consolidation) -> None:
        self.run = run
        self.hive = run.hive
        self.stale = queries.stale(run.hive, timezone.now())
        self.lease = LEASE

    def work(self) -> None:
        try:
            status, detail = self._summarise_groups()
        except Refusal as refusal:
            status, detail = Progress.FAILED, refusal.message
        with upkeep(self.hive.id, CONSOLIDATOR) as change:
            self._hold_lease()
            _finish(change, self.run, status, detail)

    def _summarise_groups(self) -> tuple[Progress, str | None]:
        if self.stale.count() < (least := max(1, self.hive.policy.consolidate_min)):
            return Progress.DONE, f"Nothing to do: it takes {least} stale entries, and there are fewer."
        if self.run.model:
            patience = endpoints.named(self.run.model).timeout_seconds
            self.lease += timedelta(seconds=min(patience, FIRST_PATIENCE) if self.run.attempt == 1 else patience)
        failure, failures_in_a_row, note = None, 0, None
        for sources in self._groups():
            if self.run.dry_run and len(self.run.preview) >= MAX_PREVIEWED:
                note = f"The preview stops after {MAX_PREVIEWED} summaries."
                break
            self._hold_lease()
            try:
                self._keep(sources, self._summarise(sources))
                failures_in_a_row = 0
            except ModelFailed as error:
                failure, failures_in_a_row = f"{error.brief} Those entries are untouched.", failures_in_a_row + 1
                if failures_in_a_row == MAX_FAILURES_IN_A_ROW:
                    break
        return (Progress.FAILED, failure) if failure else (Progress.DONE, note)

    def _groups(self) -> Iterator[list[Entry]]:
        """Only one group's text is in memory at a time. A topic is the thread, first tag or kind."""
        topic = Coalesce("thread", "tags__0", "kind")
        rows = self.stale.annotate(topic=topic).order_by("audience", "topic", "number")
        index = [
            digest.Stale(row[0], tuple(row[1]), row[2], row[3])
            for row in rows.values_list("id", "audience", "topic", Length("content"))[:MAX_PER_RUN]
        ]
        for group in digest.groups(index):
            members = self.stale.filter(id__in=[entry.id for entry in group])
            if sources := list(members.defer("data").order_by("observed_at", "number")):
                yield sources

    def _summarise(self, sources: Sequence[Entry]) -> str:
        if not self.run.model:
            return digest.digest([quotes.text(self.hive, source) for source in sources])
        instructions = render_to_string("prompts/summarise.txt")
        quoted = quotes.as_quoted(self.hive, sources, digest.SOURCE_CHARS)
        return ledger.call_model(self.hive, self.run.model, Summary, instructions, quoted).summary

    def _keep(self, sources: Sequence[Entry], content: str) -> None:
        ids, audience = [source.id for source in sources], sources[0].audience
        tags = sorted({tag for source in sources for tag in source.tags})
        if not content:
            if not self.run.dry_run:  # They are left to expire, and start no further consolidation.
                with upkeep(self.hive.id, CONSOLIDATOR):
                    self.stale.filter(id__in=ids).update(summarisable=False)
            return
        if self.run.dry_run:
            self.run.preview.append(
                {"content": content, "tags": tags, "sources": [str(id) for id in ids], "audience": audience}
            )
            return
        with upkeep(self.hive.id, CONSOLIDATOR) as change:
            self._hold_lease()
            # If a source was pinned, renewed or retracted meanwhile, the text may quote it. The rest can wait.
            if queries.stale(change.hive, change.now).filter(id__in=ids).count() < len(ids):
                return
            summary = draft(
                change,
                Kind.FACT,
                content,
                author_name=CONSOLIDATOR,
                data={"method": self.run.method, "model": self.run.model, "consolidation": self.run.label},
                tags=tags,
                sources=ids,
                audience=audience,
                confidence=min(source.confidence for source in sources),
                observed_at=max(source.observed_at for source in sources),
                ttl_seconds=None,
            )
            drafts.add_entry(change, summary)
            Entry.objects.filter(id__in=ids).update(status=EntryStatus.CONSOLIDATED, consolidated_into=summary.id)
            change.emit(SummaryWritten(label=summary.label, sources=ids), summary.id, audience=audience)
            self.run.summaries.append(summary.id)
            self.run.save(update_fields=["summaries"])

    def _hold_lease(self) -> None:
        ours = Consolidation.objects.filter(id=self.run.id, attempt=self.run.attempt, status=Progress.RUNNING)
        if not ours.update(lease_until=timezone.now() + self.lease):
            raise LeaseLost
