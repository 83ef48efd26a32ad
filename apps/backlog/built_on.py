"""What was built on a merged run, and so may break when that run is reverted."""

from datetime import datetime

from django.db.models import DateTimeField, Q
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.utils import timezone
from pydantic import Field

from apps.backlog.models import Dependency, Item, ItemStatus
from apps.core.fields import Output
from apps.hives.models import Hive
from apps.runs import results
from apps.runs.board import Board
from apps.runs.models import Run
from apps.runs.repositories.delivery import IN_BASE
from apps.runs.review import diffs
from apps.runs.schemas import RunOut
from hivecenter.text import clip

FILES_NAMED = 5


class Dependent(Output):
    label: str = Field(description="Of an item or a run.")
    title: str
    why: str


class RevertOut(RunOut):
    built_on: list[Dependent]


def of(hive: Hive, run: Run) -> list[Dependent]:
    """The items that come after the run's item, and the runs that touch its files and were not merged before it."""
    merge = run.merged or (run.reverted and run.reverted["merge"])
    if not merge:
        return []
    own = _paths(results.of(Board(hive, run, timezone.now())).diff)
    return [*_items(run), *_runs(run, own, datetime.fromisoformat(merge["at"]), merge["commit"])]


def _items(run: Run) -> list[Dependent]:
    found: dict[int, Dependent] = {}
    earlier = set(Item.objects.filter(run=run).values_list("number", flat=True))
    edges = Dependency.objects.filter(item__hive=run.hive_id).exclude(item__status=ItemStatus.DROPPED)
    while earlier:
        rows = edges.filter(earlier__number__in=earlier).exclude(item__number__in=list(found))
        earlier = set()
        for number, title, status, after in rows.values_list(
            "item__number", "item__title", "item__status", "earlier__number"
        ):
            earlier.add(number)
            why = f"It comes after {Item.PREFIX}-{after}, and is {'in review' if status == 'review' else status}."
            found[number] = Dependent(label=f"{Item.PREFIX}-{number}", title=title, why=why)
    return [found[number] for number in sorted(found)]


def _runs(run: Run, own: set[str], merged_at: datetime, commit: str) -> list[Dependent]:
    """A change that the base held already is on record with the commit that brought it, which may be another run's."""
    found = []
    merged = Run.objects.filter(hive=run.hive_id, repository=run.repository, base=run.base, delivery__in=IN_BASE)
    merged = merged.annotate(at=Cast(KT("merged__at"), DateTimeField())).exclude(id=run.id)
    period = Q(at__gte=merged_at) & (Q(at__lte=run.reverted["at"]) if run.reverted else Q())
    rows = merged.filter(period | Q(merged__commit=commit, at__lt=merged_at)).order_by("at")
    named = rows.values_list("number", "objective", "item__number", "result__diff", "at")
    for number, objective, item, diff, at in named.iterator(20):
        if shared := sorted(own & _paths(diff)):
            more = f" and {len(shared) - FILES_NAMED} more" if len(shared) > FILES_NAMED else ""
            whose = f", for {Item.PREFIX}-{item}," if item else ""
            when = "as the same commit" if at < merged_at else "later"
            why = f"It was merged {when}{whose} and also changes {', '.join(shared[:FILES_NAMED])}{more}."
            found.append(Dependent(label=f"{Run.PREFIX}-{number}", title=clip(objective, 120), why=why))
    return found


def _paths(diff: str | None) -> set[str]:
    return {path for file in diffs.files(diff or "") for path in (file.path, file.old_path)}
