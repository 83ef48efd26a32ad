"""A piece of work is an item, or a run without one, together with all its retries, send-backs and rechecks."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from more_itertools import map_reduce
from pydantic import Field

from apps.backlog.models import Item, ItemRun
from apps.backlog.schemas import WholeCost
from apps.runs import digests
from apps.runs.digests import Digest
from apps.runs.models import Run
from apps.runs.repositories import delivery
from apps.runs.repositories.schemas import DeliveryOut, DeliveryState, Merged

# What follows a change that reached the base is work of its own, and so is a new question to a council.
LANDED = [*delivery.IN_BASE, DeliveryState.REVERTED]
TO_MERGE = [DeliveryState.READY, DeliveryState.REFUSED]
AWAITED = [*TO_MERGE, DeliveryState.PULL_REQUEST_OPEN]
FOLLOW_UP = Q(settings__contains={"follow_up": True})
RUN_FIELDS = (
    *("number", "objective", "status", "repository", "created_at", "finished_at", "blocked", "spent_budget"),
    *("delivery", "delivery_reason", "merged", "diff_erased"),
)
# Each run of these items and each of these runs, with those that they follow, back to a run of another item.
# PostgreSQL overrates a recursion, and without `OFFSET 0` it would read every run of the server to join these few.
LINKED_RUNS = """
    WITH RECURSIVE linked (work, id) AS (
        SELECT item_id, run_id FROM backlog_itemrun WHERE item_id = ANY(%(ids)s)
        UNION SELECT id, run_id FROM backlog_item WHERE id = ANY(%(ids)s)
        UNION SELECT id, id FROM runs_run WHERE id = ANY(%(ids)s)
        UNION SELECT work, earlier.id FROM linked,
        LATERAL (SELECT * FROM runs_run WHERE id = linked.id OFFSET 0) AS run,
        LATERAL (SELECT * FROM runs_run WHERE id = run.follows_id OFFSET 0) AS earlier
        WHERE NOT run.settings @> '{"follow_up": true}' AND coalesce(earlier.delivery, '') <> ALL(%(landed)s)
        AND NOT EXISTS (SELECT FROM backlog_itemrun WHERE run_id = earlier.id OFFSET 0)
    )
    SELECT work, run.id, number, calls, priced_usd, unpriced_calls
    FROM linked, LATERAL (SELECT * FROM runs_run WHERE id = linked.id OFFSET 0) AS run ORDER BY number
"""
# An archive of release 0.2.0 records only the latest run of each item.
ITEMS_OF_RUNS = """
    SELECT link.run_id AS of_run, item.id, number, title, status FROM (
        SELECT run_id, item_id FROM backlog_itemrun WHERE run_id = ANY(%(ids)s)
        UNION SELECT run_id, id FROM backlog_item WHERE run_id = ANY(%(ids)s)
    ) AS link JOIN backlog_item AS item ON item.id = item_id
"""

Stage = Literal["waiting", "merged", "going", "ended"]


class WorkOut(Digest):
    """All but `cost` tells of its latest run."""

    item: str | None
    run: str
    run_id: UUID
    title: str
    status: str = Field(description="The item's, or else the run's.")
    stage: Stage = Field(description="`waiting` is for a human.")
    delivery: DeliveryOut | None
    mergeable: bool
    merged: Merged | None
    repository: str | None
    cost: WholeCost
    at: datetime = Field(description="When its latest run ended, or else began.")

    @property
    def label(self) -> str:
        return self.item or self.run


def costs(ids: Collection[UUID]) -> dict[UUID, WholeCost]:
    """By the id of an item or of a run without one. An item that has had no run is left out."""
    rows = Run.objects.raw(LINKED_RUNS, {"ids": list(ids), "landed": list(map(str, LANDED))}) if ids else ()
    return map_reduce(rows, lambda run: run.work, reducefunc=_sum)


def _sum(runs: list[Run]) -> WholeCost:
    return WholeCost(
        runs=[run.label for run in runs],
        calls=sum(run.calls for run in runs),
        priced_usd=float(sum(run.priced_usd for run in runs)),
        unpriced_calls=sum(run.unpriced_calls for run in runs),
    )


def latest_only(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Leaves out each run whose work has gone on in another."""
    later = Run.objects.filter(follows=OuterRef("id")).exclude(FOLLOW_UP)
    of_item = ItemRun.objects.filter(run=OuterRef("id"))
    retried = ItemRun.objects.filter(item__runs__run=OuterRef("id"), run__number__gt=OuterRef("number"))
    goes_on = Exists(later) & ~Exists(of_item) & ~Q(delivery__in=LANDED)
    return runs.exclude(goes_on).exclude(Exists(retried))


def of_runs(runs: QuerySet[Run]) -> Sequence[WorkOut]:
    """It takes a fixed number of queries."""
    rows = {run.id: run for run in runs.only(*RUN_FIELDS)}
    found = Item.objects.raw(ITEMS_OF_RUNS, {"ids": list(rows)}) if rows else ()
    items = {vars(item)["of_run"]: item for item in found}
    told, spent = digests.of_runs(rows), costs([items.get(run, rows[run]).id for run in rows])
    return [
        WorkOut(
            **dict(told[run.id]),
            item=item.label if (item := items.get(run.id)) else None,
            run=run.label,
            run_id=run.id,
            title=item.title if item else run.excerpt,
            status=(item or run).status,
            stage=_stage(run),
            delivery=delivery.shown(run),
            mergeable=run.delivery in TO_MERGE and not (run.active or run.blocked or run.diff_erased),
            merged=run.merged,
            repository=run.repository,
            cost=spent[(item or run).id],
            at=run.finished_at or run.created_at,
        )
        for run in rows.values()
    ]


def _stage(run: Run) -> Stage:
    if run.needs_human or run.delivery in AWAITED:
        return "waiting"
    return "merged" if run.delivery in delivery.IN_BASE else "going" if run.active else "ended"
