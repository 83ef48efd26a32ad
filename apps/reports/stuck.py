"""What will not move until something changes."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.backlog.items import queries, starting, teams
from apps.backlog.models import Item, ItemStatus, Schedule
from apps.backlog.schedules import managing
from apps.hives.models import Hive
from apps.reports.schemas import Stuck
from apps.runs.models import Run, RunStatus, Step, StepStatus, Verdict

# A run that has waited this long for a free agent is worth a word.
LONG_WAIT = timedelta(minutes=15)


def of_hive(hive: Hive) -> list[Stuck]:
    return [*_items(hive), *_unstaffed(hive), *_runs(hive), *_schedules(hive)]


def _items(hive: Hive) -> Iterator[Stuck]:
    """What an item holds back is named with it, and gets no line of its own."""
    held = Count("dependents", filter=Q(dependents__item__status=ItemStatus.WAITING))
    stopped = queries.with_status(hive, ItemStatus.BLOCKED, ItemStatus.DROPPED).annotate(held=held)
    for item in stopped.filter(Q(status=ItemStatus.BLOCKED) | Q(held__gt=0)).order_by("number"):
        holding = f" Items that wait for it: {item.held}." if item.held else ""
        yield _item(item, f"{item.reason or 'It was dropped.'}{holding}")


def _unstaffed(hive: Hive) -> Iterator[Stuck]:
    ready = queries.with_status(hive, ItemStatus.READY)
    alike = dict(ready.values_list("team_key").annotate(Count("id")))
    available = teams.Available(hive, timezone.now())
    for item in starting.first_of_each_team(hive):
        if reason := starting.hive_is_halted(hive) or available.lack(item):
            others = alike.get(item.team_key, 1) - 1
            yield _item(item, f"{reason}{f' Items that wait for the same: {others}.' if others else ''}")


def _item(item: Item, reason: str) -> Stuck:
    return Stuck(label=item.label, title=item.title, reason=reason, place=f"backlog/{item.id}/", since=item.changed_at)


def _runs(hive: Hive) -> Iterator[Stuck]:
    runs = Run.objects.filter(hive=hive).only("number", "objective", "spent_budget", "swept_at").order_by("number")
    blocked = list(runs.filter(blocked=True, item=None))
    verdicts = {verdict.run_id: verdict for verdict in Verdict.objects.filter(run__in=blocked).order_by("id")}
    for run in blocked:
        yield _run(run, " ".join(["It is blocked.", *verdicts[run.id].reasons[:3]]), verdicts[run.id].created_at)
    for run in runs.filter(status=RunStatus.PAUSED):
        yield _run(run, run.spent_budget or "Someone paused it.", run.swept_at)
    for run, since in _long_queued(runs):
        yield _run(run, "No agent has come for its next step.", since)


def _long_queued(runs: QuerySet[Run]) -> list[tuple[Run, datetime]]:
    in_progress = Exists(Step.objects.filter(run=OuterRef("id"), status=StepStatus.RUNNING))
    waiting = runs.filter(~in_progress, status=RunStatus.RUNNING, steps__status=StepStatus.PENDING)
    found = waiting.annotate(since=Min("steps__ready_at")).filter(since__lt=timezone.now() - LONG_WAIT)
    return [(run, run.since) for run in found]


def _run(run: Run, reason: str, since: datetime) -> Stuck:
    return Stuck(label=run.label, title=run.excerpt, reason=reason, place=f"runs/{run.id}/", since=since)


def _schedules(hive: Hive) -> Iterator[Stuck]:
    skipping = Schedule.objects.filter(hive=hive, skipped__isnull=False, next_at__isnull=False).order_by("number")
    for schedule in skipping:
        yield Stuck(
            label=schedule.label,
            title=managing.title(schedule),
            reason=f"It added nothing last time. {schedule.skipped}",
            place="backlog/#schedules",
            since=schedule.last_at or schedule.created_at,
        )
