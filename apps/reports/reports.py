"""The report: what needs the reader, what is stuck, what came of each piece of work, and what it all cost."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

from django.db.models import Case, Count, DateTimeField, Exists, Min, OuterRef, Q, QuerySet, Subquery, Sum, When
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Greatest, TruncDate
from django.template.defaultfilters import pluralize
from django.utils import timezone
from more_itertools import map_reduce

from apps.backlog import dispatch, item_list, items, schedules, work
from apps.backlog.models import Item, ItemStatus, Schedule
from apps.core.errors import BadInput
from apps.decisions.models import Proposal
from apps.decisions.rules.tally import Status
from apps.hives.agents import access
from apps.hives.models import Agent, Charge, Hive, Spending
from apps.hives.schemas import Priced
from apps.inbox.kinds import inbox
from apps.inbox.needs import InboxOut
from apps.reports import periods, track_records
from apps.reports.periods import Period
from apps.reports.schemas import (
    AgentCost,
    Cost,
    Costs,
    DayCost,
    DecisionLine,
    MergeLine,
    ModelCost,
    ReportOut,
    ReportQuery,
    Reports,
    RunLine,
    Stuck,
)
from apps.runs.models import ACTIVE, Run, RunStatus, Step, StepStatus, Verdict
from apps.runs.repositories import delivery
from apps.runs.repositories.schemas import DeliveryState
from apps.runs.team import scores
from hivecenter.text import clip

# A run that has waited this long for a free agent is worth a word.
LONG_WAIT = timedelta(minutes=15)

MOST = 500
MOST_NEEDS_OF_A_KIND = 50


@dataclass(frozen=True)
class Booking:
    day: date
    model: str | None
    agent: str | None
    calls: int
    tokens: int
    priced_usd: Decimal
    unpriced_calls: int


def cost_of_period(hive: Hive, period: Period) -> Costs:
    bookings = [*_charged(hive, Q(at__range=(period.since, period.until)), period.zone), *_undetailed(hive, period)]
    days = [DayCost(day=day, **sums) for day, sums in _by("day", bookings)]
    return Costs(
        **_sums(bookings),
        by_day=sorted(days, key=lambda each: each.day),
        by_model=[ModelCost(model=model, **sums) for model, sums in _by("model", bookings)],
        by_agent=[AgentCost(agent=agent, **sums) for agent, sums in _by("agent", bookings)],
    )


def total_cost(costs: Iterable[Cost]) -> Cost:
    return Cost(**_sums(list(costs)))


def _charged(hive: Hive, when: Q, zone: tzinfo) -> list[Booking]:
    rows = Charge.objects.filter(when, hive=hive).values_list(TruncDate("at", tzinfo=zone), "model", "agent")
    unpriced = Sum(Greatest("calls", 1), filter=Q(cost_usd=None), default=0)
    sums = rows.annotate(a=Sum("calls"), b=Sum("tokens"), c=Sum("cost_usd", default=0), d=unpriced)
    return [Booking(*row) for row in sums]


def _undetailed(hive: Hive, period: Period) -> Iterator[Booking]:
    """What the ledger holds beyond its charges. Release 0.1.0 kept only each day's sum, so such a day counts whole."""
    first, last = period.since.date(), (period.until - timedelta(microseconds=1)).date()
    ledger = list(Spending.objects.filter(hive=hive, day__range=(first, last)))
    start, end = (datetime.combine(day, time(), UTC) for day in (first, last + timedelta(days=1)))
    charged = map_reduce(_charged(hive, Q(at__gte=start, at__lt=end), UTC), attrgetter("day"))
    for row in ledger:
        names = ("calls", "tokens", "priced_usd", "unpriced_calls")
        rest: list[Any] = [
            max(0, getattr(row, name) - sum(getattr(each, name) for each in charged.get(row.day, ()))) for name in names
        ]
        if any(rest):
            yield Booking(row.day, None, None, *rest)


def _by(name: str, bookings: list[Booking]) -> list[tuple[Any, dict[str, Any]]]:
    """The most costly comes first."""
    summed = map_reduce(bookings, attrgetter(name), reducefunc=_sums)
    return sorted(summed.items(), key=lambda each: (-each[1]["priced_usd"], -each[1]["tokens"], str(each[0])))


def _sums(parts: list[Booking] | list[Cost]) -> dict[str, Any]:
    priced = float(sum(Decimal(str(part.priced_usd)) for part in parts))
    counts = {name: sum(getattr(part, name) for part in parts) for name in ("calls", "tokens", "unpriced_calls")}
    return counts | {"priced_usd": priced}


def of_all_hives(caller: access.Caller, query: ReportQuery) -> Reports:
    hives = access.hives_of(caller).filter(archived_at=None)
    reports = [of_hive(access.acting_in(caller, hive.slug), query) for hive in hives]
    return Reports(items=reports, cost=total_cost(report.cost for report in reports))


def of_hive(reader: Agent, query: ReportQuery, needs: InboxOut | None = None) -> ReportOut:
    """A caller that shows the inbox itself gives it as `needs`."""
    hive = reader.hive
    try:
        period = periods.read(query.since, query.until, ZoneInfo(hive.policy.time_zone), timezone.now())
    except ValueError as error:
        raise BadInput("invalid_input", str(error)) from None
    needs, cost = needs or inbox(reader, MOST_NEEDS_OF_A_KIND), cost_of_period(hive, period)
    merged, decisions, runs = _merged(hive, period), _decisions(hive, period), _runs(hive, period)
    stuck = [*_stuck_items(hive), *_rests(hive), *_unstaffed(hive), *_stuck_runs(hive), *_stuck_schedules(hive)]
    sizes = {"merged": merged.count(), "decisions": decisions.count(), "runs": runs.count(), "stuck": len(stuck)}
    worked_on = _work(hive, period)
    sizes["work"] = worked_on.count()
    left_out = {name: size - MOST for name, size in sizes.items()} | {"needs_you": needs.count - len(needs.items)}
    pull_requests = merged.exclude(delivery__in=delivery.IN_BASE).count()
    reverted = runs.filter(delivery=DeliveryState.REVERTED).count()
    facts = [
        _counted(sizes["merged"] - pull_requests, "change", "merged"),
        *([_counted(pull_requests, "pull request", "opened")] if pull_requests else []),
        *([f"{reverted} reverted"] if reverted else []),
        _counted(decisions.filter(status=Status.DECIDED).count(), "decision", "made"),
        f"{len(stuck)} stuck",
        f"{needs.count} need{'s' if needs.count == 1 else ''} you",
    ]
    return ReportOut(
        **dict(track_records.of_hive(hive, period)),
        hive=hive.slug,
        name=hive.name,
        since=period.since,
        until=period.until,
        time_zone=hive.policy.time_zone,
        headline=f"{', '.join(facts)}. Cost: {cost.in_words}.",
        merged=_merge_lines(merged),
        decisions=[_decision_line(proposal) for proposal in decisions[:MOST]],
        stuck=stuck[:MOST],
        needs_you=needs.items,
        work=work.of_runs(worked_on[:MOST]),
        runs=_run_lines(runs),
        backlog=items.counts(hive),
        cost=cost,
        left_out={name: count for name, count in left_out.items() if count > 0},
    )


def _counted(count: int, noun: str, verb: str) -> str:
    return f"{count} {noun}{pluralize(count)} {verb}"


def _merged(hive: Hive, period: Period) -> QuerySet[Run]:
    runs = Run.objects.filter(hive=hive, merged__isnull=False).alias(at=Cast(KT("merged__at"), DateTimeField()))
    return runs.filter(at__range=(period.since, period.until)).order_by("-at", "-number")


def _merge_lines(runs: QuerySet[Run]) -> Sequence[MergeLine]:
    light = runs.select_related("item").only(
        "number", "objective", "repository", "merged", "item__number", "item__title"
    )
    return [
        MergeLine(
            **run.merged,
            run=run.label,
            item=item.label if (item := getattr(run, "item", None)) else None,
            title=item.title if item else run.excerpt,
            repository=run.repository,
        )
        for run in light[:MOST]
    ]


def _decisions(hive: Hive, period: Period) -> QuerySet[Proposal]:
    """The votes that a run takes along the way, on a finding's severity or its own mode, are no decisions."""
    closed = Proposal.objects.filter(hive=hive, closed_at__range=(period.since, period.until))
    closed = closed.exclude(status=Status.CANCELLED).exclude(division__key__regex="^(severity|mode):")
    return closed.select_related("superseded_by").order_by("-closed_at", "-number")


def _decision_line(proposal: Proposal) -> DecisionLine:
    decided = proposal.status == Status.DECIDED
    outcome = [
        f"decided for {proposal.winner}" if decided else proposal.status.replace("_", " "),
        *(["which only advises"] if decided and not proposal.ratified and proposal.advisory_reason else []),
        *([f"since replaced by {proposal.superseded_by.label}"] if proposal.superseded_by else []),
    ]
    fields = {name: getattr(proposal, name) for name in ("id", "label", "status", "winner", "ratified", "closed_at")}
    return DecisionLine(**fields, question=clip(proposal.question, 600), outcome=", ".join(outcome))


def _runs(hive: Hive, period: Period) -> QuerySet[Run]:
    going = Q(status__in=ACTIVE) | Q(finished_at__gte=period.since)
    return Run.objects.filter(going, hive=hive, created_at__lte=period.until).order_by("-number")


def _work(hive: Hive, period: Period) -> QuerySet[Run]:
    """A change that waits for a human is listed first, whatever the period."""
    awaited = Q(delivery__in=work.AWAITED)
    of_period = Q(id__in=_runs(hive, period).values("id")) | Q(id__in=_merged(hive, period).values("id"))
    runs = Run.objects.filter(of_period | awaited, hive=hive)
    # A change that has reached the base or is on its way there keeps its line when its item starts again.
    kept = [*delivery.IN_BASE, DeliveryState.REVERTED, DeliveryState.PULL_REQUEST_OPEN]
    runs = work.latest_only(runs) | runs.filter(delivery__in=kept)
    return runs.order_by(Case(When(awaited, then=0), default=1), "-number")


def _run_lines(runs: QuerySet[Run]) -> Sequence[RunLine]:
    latest = Verdict.objects.filter(run=OuterRef("id")).order_by("-id").values("outcome")[:1]
    shown = ("id", "flow", "status", "repository", "merged", "created_at", "finished_at")
    light = runs.only(*shown, "number", "objective", "priced_usd", "unpriced_calls").annotate(outcome=Subquery(latest))
    return [
        RunLine(
            **{name: getattr(run, name) for name in (*shown, "label", "outcome")},
            objective=run.excerpt,
            **dict(Priced.model_validate(run)),
        )
        for run in light[:MOST]
    ]


def _stuck_items(hive: Hive) -> Iterator[Stuck]:
    """The items that wait for a stuck one are counted in its line, and get none of their own."""
    held = Count("dependents", filter=Q(dependents__item__status=ItemStatus.WAITING))
    stopped = items.with_status(hive, ItemStatus.BLOCKED, ItemStatus.DROPPED).annotate(held=held)
    for item in stopped.filter(Q(status=ItemStatus.BLOCKED) | Q(held__gt=0)).order_by("number"):
        holding = f" Items that wait for it: {item.held}." if item.held else ""
        yield _stuck_item(item, f"{item.reason or 'It was dropped.'}{holding}")
    merging = list(item_list.for_showing(items.with_status(hive, ItemStatus.REVIEW).filter(merging=True)))
    reasons = item_list.Reasons(hive, merging)
    yield from (_stuck_item(item, reason) for item in merging if (reason := reasons.held_merge(item)))


def _rests(hive: Hive) -> Iterator[Stuck]:
    """The seats of one worker rest for the same reason, and share a line."""
    for reason, records in map_reduce(scores.resting(hive), lambda record: record.rest_reason or "").items():
        first, names = records[0], ", ".join(sorted(record.agent.name for record in records))
        title = f"Resting until {first.rests_until:%a %H:%M} UTC: {names}"
        yield Stuck(label=first.agent.name, title=title, reason=reason, place="agents/", since=timezone.now())


def _unstaffed(hive: Hive) -> Iterator[Stuck]:
    ready = items.with_status(hive, ItemStatus.READY)
    alike = dict(ready.values_list("team_key").annotate(Count("id")))
    available, halted = dispatch.Available(hive, timezone.now()), dispatch.hive_is_halted(hive)
    for item in dispatch.first_of_each_team(hive):
        if reason := halted or available.lack(item):
            others = alike.get(item.team_key, 1) - 1
            yield _stuck_item(item, f"{reason}{f' Items that wait for the same: {others}.' if others else ''}")


def _stuck_item(item: Item, reason: str) -> Stuck:
    return Stuck(label=item.label, title=item.title, reason=reason, place=f"backlog/{item.id}/", since=item.changed_at)


def _stuck_runs(hive: Hive) -> Iterator[Stuck]:
    shown = ("number", "objective", "spent_budget", "swept_at", "delivery", "delivery_reason")
    runs = Run.objects.filter(hive=hive).only(*shown).order_by("number")
    blocked = list(runs.filter(blocked=True, item=None))
    verdicts = {verdict.run_id: verdict for verdict in Verdict.objects.filter(run__in=blocked).order_by("id")}
    for run in blocked:
        yield _stuck_run(run, " ".join(["It is blocked.", *verdicts[run.id].reasons[:3]]), verdicts[run.id].created_at)
    for run in runs.filter(id__in=delivery.needing_human(hive).values("id")):
        what = "Not merged." if run.delivery == DeliveryState.REFUSED else ""
        yield _stuck_run(run, f"{what} {run.delivery_reason}".strip(), run.swept_at)
    for run in runs.filter(status=RunStatus.PAUSED):
        yield _stuck_run(run, run.spent_budget or "Someone paused it.", run.swept_at)
    for run in _long_queued(runs):
        yield _stuck_run(run, f"No agent has come for its next step. {run.cause or ''}".rstrip(), run.since)


def _long_queued(runs: QuerySet[Run]) -> QuerySet[Any]:
    """Each has `since`, and as `cause` why a step that waits was last handed back."""
    in_progress = Exists(Step.objects.filter(run=OuterRef("id"), status=StepStatus.RUNNING))
    waiting = runs.filter(~in_progress, status=RunStatus.RUNNING, steps__status=StepStatus.PENDING)
    found = waiting.annotate(since=Min("steps__ready_at"), cause=Min("steps__cause"))
    return found.filter(since__lt=timezone.now() - LONG_WAIT)


def _stuck_run(run: Run, reason: str, since: datetime) -> Stuck:
    return Stuck(label=run.label, title=run.excerpt, reason=reason, place=f"runs/{run.id}/", since=since)


def _stuck_schedules(hive: Hive) -> Iterator[Stuck]:
    skipping = Schedule.objects.filter(hive=hive, skipped__isnull=False, next_at__isnull=False).order_by("number")
    for schedule in skipping:
        yield Stuck(
            label=schedule.label,
            title=schedules.title(schedule),
            reason=f"It added nothing last time. {schedule.skipped}",
            place="backlog/#schedules",
            since=schedule.last_at or schedule.created_at,
        )
