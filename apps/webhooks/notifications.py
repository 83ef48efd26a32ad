"""What a webhook is told: which events are worth a message, and the daily report."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import F, Func, QuerySet, Value
from django.utils import timezone

from apps.backlog.events import ItemEvent
from apps.backlog.work import WorkOut
from apps.decisions.events import ProposalEvent
from apps.hives import changes
from apps.hives.changes import Change
from apps.hives.events import EVENT_TYPES, ControlHalted, EventType
from apps.hives.models import Agent, Event
from apps.inbox.kinds import KINDS
from apps.reports.reports import of_all_hives, of_hive, total_cost
from apps.reports.schemas import ReportOut, ReportQuery, Reports
from apps.runs.events import RunEvent, VerdictReached
from apps.webhooks import deliveries
from apps.webhooks.deliveries import Notification
from apps.webhooks.models import Topic, Webhook
from hivecenter.text import clip

# A round sends this many messages of one kind, and the last of them counts the rest.
MOST_OF_A_KIND = 5
PLACES = {ProposalEvent: "decisions", RunEvent: "runs", ItemEvent: "backlog"}

MOST_LINES = 12
LINES_OF_EACH = 3


def subscribe() -> None:
    alerts: list[type[EventType]] = [VerdictReached, ControlHalted, *(each for kind in KINDS for each in kind.alerts)]
    for event_type in set(alerts):
        changes.subscribe(event_type, _on_event)


def _on_event(change: Change, event: Event) -> None:
    """The message is queued in the event's transaction, so that neither exists without the other."""
    event_type, data = EVENT_TYPES[event.type], event.data
    page = next((page for family, page in PLACES.items() if issubclass(event_type, family)), None)
    detail, place = data.get("question") or data.get("title") or data.get("excerpt"), f"{page}/{event.subject}/"
    headline, topics = "", []
    for kind in KINDS:
        if event_type in kind.alerts and (alert := kind.alerts[event_type](event)) is not None:
            noted = Func(F("announced"), Value(f"{kind.name}:{event.subject}"), function="array_append")
            for_needs().filter(hive=change.hive).update(announced=noted)
            headline, topics = alert, [Topic.NEEDS_YOU]
    if event_type is VerdictReached:
        headline, topics = f"{data['label']} ended as {data['outcome'].replace('_', ' ')}", [*topics, Topic.VERDICT]
    notification = Notification(headline, detail or "", place if page else "", tuple(topics), event)
    if event_type is ControlHalted:
        notification = Notification("The control loop has halted", data["cause"], "agents/", event=event)
    if notification.headline:
        for webhook in deliveries.asking_for(*notification.topics).filter(hive=change.hive):
            if not webhook.stopped:
                deliveries.queue(webhook, notification, change.now)


def for_needs() -> QuerySet[Webhook]:
    return deliveries.asking_for(Topic.NEEDS_YOU)


def waiting_for(owner: Agent) -> list[str]:
    return [f"{kind.name}:{id}" for kind in KINDS for id in kind.query(owner).values_list("id", flat=True)]


def announce_missed(webhook: Webhook) -> None:
    """This compares the inbox with what the webhook has been told, so no kind of item can go unannounced."""
    owner = deliveries.owner_of(webhook)
    waiting = waiting_for(owner)
    if waiting == webhook.announced:
        return
    new = set() if webhook.stopped else set(waiting) - set(webhook.announced)
    messages = []
    for kind in KINDS:
        if not (ids := [key.partition(":")[2] for key in new if key.startswith(f"{kind.name}:")]):
            continue
        rows = kind.query(owner).filter(id__in=ids)[:MOST_OF_A_KIND]
        for number, need in enumerate(kind.items(owner, rows), 1):
            rest = f" and {len(ids) - number} more" if number == MOST_OF_A_KIND < len(ids) else ""
            latest = Event.objects.filter(hive=owner.hive, subject=need.context["about"].id).order_by("seq").last()
            messages.append(Notification(f"{need.heading}, {need.label}{rest}", need.title, need.place, event=latest))
    with transaction.atomic():
        # If an event or another round has changed the list meanwhile, the next round looks again.
        if Webhook.objects.filter(id=webhook.id, announced=webhook.announced).update(announced=waiting):
            for notification in messages:
                deliveries.queue(webhook, notification, timezone.now())


def for_reports() -> QuerySet[Webhook]:
    return deliveries.asking_for(Topic.REPORT, Topic.ALL_REPORTS)


def report_if_due(webhook: Webhook) -> None:
    """A report starts where the last one ended, so after an outage one report covers all the days."""
    now = timezone.now()
    until = _last_due(webhook, now)
    if until <= (webhook.reported_until or webhook.created_at) or webhook.stopped:
        return
    since = webhook.reported_until or until - timedelta(days=1)
    notification = _report(webhook, ReportQuery(since=since.isoformat(), until=until.isoformat()))
    with transaction.atomic():
        # Of two beats that both found it due, one moves the date.
        if Webhook.objects.filter(id=webhook.id, reported_until=webhook.reported_until).update(reported_until=until):
            deliveries.queue(webhook, notification, now)


def _last_due(webhook: Webhook, now: datetime) -> datetime:
    zone = ZoneInfo(webhook.hive.policy.time_zone)
    days = (now.astimezone(zone).date() - timedelta(days=back) for back in range(3))
    moments = (datetime.combine(day, time(webhook.report_hour), zone).astimezone(UTC) for day in days)
    return next(moment for moment in moments if moment <= now)


def _report(webhook: Webhook, query: ReportQuery) -> Notification:
    owner = deliveries.owner_of(webhook)
    period = urlencode(query.model_dump())
    if Topic.ALL_REPORTS in webhook.topics:
        reports = of_all_hives(owner.person or owner, query)
        summary = f"{len(reports.items)} hives cost {reports.cost.in_words}."
        lines = [f"{report.hive}: {report.headline}" for report in reports.items]
        topic, place = Topic.ALL_REPORTS, f"report/?{period}&hives=all"
    else:
        report = of_hive(owner, query)
        reports = Reports(items=[report], cost=total_cost([report.cost]))
        summary, lines, topic, place = report.headline, list(_highlights(report)), Topic.REPORT, f"report/?{period}"
    return Notification("Daily report", summary, place, (topic,), lines=tuple(lines[:MOST_LINES]), reports=reports)


def _highlights(report: ReportOut) -> Iterator[str]:
    told = {need.run or need.label for need in report.needs_you}
    for lines in (
        [f"Needs you: {need.label} {_gist(need.work) if need.work else need.title}" for need in report.needs_you],
        [f"Stuck: {stuck.label} {stuck.reason}" for stuck in report.stuck],
        [
            f"{each.delivery.heading}: {each.label} {_gist(each)}"
            for each in report.work
            if each.delivery and each.run not in told
        ],
        [f"Vote: {each.label} {each.outcome}: {each.question}" for each in report.decisions],
    ):
        yield from lines[:LINES_OF_EACH]


def _gist(work: WorkOut) -> str:
    facts = [work.size.in_words if work.size else "", f"{len(work.open)} open" * bool(work.open), work.cost.in_words]
    return f"{clip(work.summary or work.title, 120)} ({'; '.join(filter(None, facts))})"
