"""Start, look up and undo consolidations. `consolidator.py` carries them out."""

from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.hives.database import rows
from apps.hives.errors import Conflict, NotFound
from apps.hives.events import hints
from apps.hives.events.changes import Change, changing, upkeep
from apps.hives.models import Agent, Hive
from apps.hives.policy import Policy
from apps.hives.vocabulary import Rank
from apps.memory.consolidations import summaries
from apps.memory.entries import queries
from apps.memory.event_types import ConsolidationQueued, ConsolidationUndone
from apps.memory.models import UNFINISHED, Consolidation, Entry, Progress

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


def of_hive(hive: Hive) -> QuerySet[Consolidation]:
    return Consolidation.objects.filter(hive=hive).order_by("-number")


def find(reader: Agent, reference: str | UUID) -> Consolidation:
    if found := of_hive(reader.hive).filter(Consolidation.called(reference)).first():
        return found
    raise NotFound("consolidation_not_found", f"This hive has no consolidation {str(reference)[:60]!r}.")


def request(actor: Agent, *, dry_run: bool) -> Consolidation:
    actor.require(Rank.WORKER, "start a consolidation")
    with changing(actor) as change:
        return of_hive(change.hive).filter(status=Progress.QUEUED, dry_run=dry_run).first() or _queue(
            change, "request", dry_run
        )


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
    return rows.select(Hive, ENOUGH_STALE, now, now, usual.stale_after_seconds, usual.consolidate_min)


def start_if_due(hive: Hive) -> None:
    if _trigger(hive, timezone.now()):
        with upkeep(hive.id) as change:
            if trigger := _trigger(change.hive, change.now):
                _queue(change, trigger, False)


def dispatch_waiting() -> None:
    """For those whose hint was lost, or whose worker died."""
    waiting = Q(status=Progress.QUEUED) | Q(status=Progress.RUNNING, lease_until__lte=timezone.now())
    for run_id in Consolidation.objects.filter(waiting).values_list("id", flat=True):
        _dispatch(run_id)


def _trigger(hive: Hive, now: datetime) -> str | None:
    policy = hive.policy
    last = of_hive(hive).filter(dry_run=False).first()
    if last and last.status in UNFINISHED:
        return None
    enough = max(1, policy.consolidate_min)
    resting = (
        last and last.status == Progress.FAILED and last.finished_at and now < last.finished_at + REST_AFTER_FAILURE
    )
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
