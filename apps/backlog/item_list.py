"""Items as a reader sees them, each with why it waits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.backlog import dispatch, work
from apps.backlog.models import CLOSED, IN_ORDER, Dependency, Item, ItemStatus
from apps.backlog.schemas import ItemOut, ItemQuery
from apps.core.paging import Page, position
from apps.hives.models import Agent, Hive
from apps.runs.models import RunStatus, Step, StepStatus
from apps.runs.repositories import delivery, offers
from apps.runs.steps import questions

FIELDS = (
    "id",
    "label",
    "title",
    "objective",
    "done_when",
    "priority",
    "repository",
    "run_options",
    "status",
    "source_url",
)
RUN_FIELDS = (
    *("number", "status", "repository", "spent_budget", "awaited", "blocked", "merged"),
    *("delivery", "delivery_reason", "diff_erased"),
)
# A cursor is a priority and a position in one number.
POSITIONS = 10**15
MOST_NAMED = 5


def for_showing(rows: QuerySet[Item]) -> QuerySet[Item]:
    """With its people and the little that is needed of its run, which may hold megabytes."""
    own = [field.name for field in Item._meta.concrete_fields]
    return rows.select_related("author", "sponsor", "run").only(*own, *(f"run__{name}" for name in RUN_FIELDS))


def listing(reader: Agent, query: ItemQuery) -> Page[ItemOut]:
    rows = Item.objects.filter(
        hive_id=reader.hive_id, **query.model_dump(include={"status", "repository"}, exclude_none=True)
    )
    if query.open:
        rows = rows.exclude(status__in=CLOSED)
    if query.cursor:
        priority, place = divmod(position(query.cursor), POSITIONS)
        rows = rows.filter(Q(priority__gt=priority) | Q(priority=priority, position__gt=place))
    found = list(for_showing(rows).order_by(*IN_ORDER)[: query.limit + 1])
    page = found[: query.limit]
    cursor = str(page[-1].priority * POSITIONS + page[-1].position) if len(found) > len(page) else None
    return Page[ItemOut](items=items(reader.hive, page), next=cursor)


def item(hive: Hive, row: Item) -> ItemOut:
    return items(hive, list(for_showing(Item.objects.filter(id=row.id))))[0]


def items(hive: Hive, rows: Sequence[Item]) -> list[ItemOut]:
    reasons, costs = Reasons(hive, rows), work.costs([row.id for row in rows])
    return [
        ItemOut(
            **{name: getattr(row, name) for name in (*FIELDS, "created_at", "changed_at")},
            after=[label for label, _ in reasons.earlier[row.id]],
            reason=reasons.of(row),
            run=row.run_id,
            run_label=row.run.label if row.run else None,
            cost=costs.get(row.id),
            pull_request=row.run.merged["url"] if row.run and row.run.merged else None,
            delivery=delivery.shown(row.run) if row.run else None,
            author=row.author.name,
        )
        for row in rows
    ]


def terms(shown: ItemOut) -> list[str]:
    """All that accepting the item would set going, beyond its title."""
    return [
        *([shown.objective] if shown.objective != shown.title else []),
        *(f"Done when: {sentence}" for sentence in shown.done_when),
        f"Priority {shown.priority}"
        + (f", in {shown.repository}" if shown.repository else "")
        + (f", after {', '.join(shown.after)}." if shown.after else "."),
        *([f"Run options: {shown.options_as_text}"] if shown.run_options else []),
    ]


class Reasons:
    """Why these items wait, in a number of queries that does not grow with them."""

    def __init__(self, hive: Hive, rows: Sequence[Item]) -> None:
        self.hive, self.rows = hive, rows
        self.available = dispatch.Available(hive, timezone.now())
        self.lacks: dict[str, str | None] = {}
        self.earlier: dict[UUID, list[tuple[str, str]]] = defaultdict(list)
        edges = Dependency.objects.filter(item__in=[row.id for row in rows]).order_by("earlier__number")
        for later, number, status in edges.values_list("item", "earlier__number", "earlier__status"):
            self.earlier[later].append((f"{Item.PREFIX}-{number}", status))

    def of(self, row: Item) -> str | None:
        match row.status:
            case ItemStatus.PROPOSED:
                return f"{row.author.name} proposed it. It starts only once a human accepts it."
            case ItemStatus.WAITING:
                return _after(each for each in self.earlier[row.id] if each[1] != ItemStatus.DONE)
            case ItemStatus.READY:
                return self._ready(row)
            case ItemStatus.RUNNING:
                return self._running(row)
            case ItemStatus.REVIEW:
                return self.held_merge(row) or row.reason
        return row.reason

    def held_merge(self, row: Item) -> str | None:
        """Why an item that merges by itself does not, while its base is broken."""
        if row.merging and row.run and not row.run.active and (broken := self._broken.get(row.run.repository)):
            return f"{broken} {row.run.label} passed, and merges by itself once they pass."
        return None

    @cached_property
    def _broken(self) -> dict[str | None, str]:
        return {base.repository: offers.base_headline(base) for base in offers.failing_bases(self.hive)}

    def _ready(self, row: Item) -> str:
        if row.team_key not in self.lacks:
            self.lacks[row.team_key] = self.available.lack(row)
        return self._halted or self.lacks[row.team_key] or self._turn

    def _running(self, row: Item) -> str | None:
        if (run := row.run) is None:
            return None
        if run.status == RunStatus.WAITING:
            question = self._questions.get(run.id)
            return f"{run.label} waits for " + (f"the answer to {question}." if question else "a human's word.")
        if run.status == RunStatus.PAUSED:
            return run.spent_budget or f"{run.label} is paused."
        if run.id in self._in_progress:
            return None
        return self._halted or run.why_no_progress(f"{run.label} waits for a seat.")

    @cached_property
    def _halted(self) -> str | None:
        return dispatch.hive_is_halted(self.hive)

    @cached_property
    def _questions(self) -> dict[UUID, str]:
        return {each.run_id: each.label for each in questions.awaiting_answer(self.hive)}

    @cached_property
    def _turn(self) -> str:
        running, most = dispatch.places_taken(self.hive), self.hive.policy.max_active_items
        return f"It waits for its turn: the hive runs {most} at a time." if running >= most else "It is about to start."

    @cached_property
    def _in_progress(self) -> set[UUID]:
        runs = [row.run_id for row in self.rows if row.status == ItemStatus.RUNNING]
        return set(Step.objects.filter(run__in=runs, status=StepStatus.RUNNING).values_list("run", flat=True))


def _after(unmet: Iterable[tuple[str, str]]) -> str:
    """Those that will not finish by themselves come first."""
    found = sorted(unmet, key=lambda each: each[1] not in (ItemStatus.DROPPED, ItemStatus.BLOCKED))
    named = [f"{label} ({'not merged yet' if status == ItemStatus.REVIEW else status})" for label, status in found]
    more = f" and {len(named) - MOST_NAMED} more" if len(named) > MOST_NAMED else ""
    dropped = any(status == ItemStatus.DROPPED for _, status in found)
    remedy = " Reopen what was dropped, or let this item stop waiting for it." if dropped else ""
    return f"It waits for {', '.join(named[:MOST_NAMED])}{more}.{remedy}"
