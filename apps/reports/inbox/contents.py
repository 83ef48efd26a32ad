"""What needs the person."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from apps.backlog.items import queries as backlog
from apps.backlog.items.presenting import for_showing
from apps.backlog.models import Item
from apps.decisions import queries as proposals
from apps.decisions.models import PENDING, Proposal
from apps.decisions.rules.tally import Status as ProposalStatus
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.entries import queries as entries
from apps.memory.links import conflicts
from apps.memory.models import Entry, EntryStatus, Link
from apps.memory.secrets import flags
from apps.permissions.models import PermissionRequest
from apps.permissions.queries import awaiting_answer
from apps.runs.models import Run, RunStatus, Step, StepStatus
from apps.runs.queries import needing_human
from apps.runs.steps.outputs import StepKind


@dataclass(frozen=True)
class Inbox:
    ballots: QuerySet[Proposal]
    sign_offs: QuerySet[Proposal]
    questions: QuerySet[Entry]
    disputes: QuerySet[Entry]
    runs: QuerySet[Run]
    permissions: QuerySet[PermissionRequest]
    items: QuerySet[Item] = field(default_factory=Item.objects.none)
    conflicts: QuerySet[Link] = field(default_factory=Link.objects.none)
    secrets: QuerySet[Entry] = field(default_factory=Entry.objects.none)

    @classmethod
    def of(cls, viewer: Agent) -> "Inbox":
        ballots, questions = proposals.awaiting_ballot(viewer), entries.open_questions(viewer.hive)
        pending = Proposal.objects.filter(hive=viewer.hive, status__in=PENDING).order_by("number")
        sign_offs = pending.filter(status=ProposalStatus.AWAITING_SIGN_OFF)
        disputes = entries.visible(viewer).filter(entries.unexpired(timezone.now()), status=EntryStatus.DISPUTED)
        disputes = disputes.exclude(id__in=pending.exclude(settles=None).values("settles")).order_by("number")
        # All but a ballot takes a human to settle, and some of it is not for every agent to read.
        works, rules = viewer.human and viewer.has(Rank.WORKER), viewer.human and viewer.is_queen
        return cls(
            ballots.order_by("-awaits_queen", "deadline") if viewer.has(Rank.WORKER) else ballots.none(),
            sign_offs if rules else sign_offs.none(),
            questions if works else questions.none(),
            disputes if rules else disputes.none(),
            needing_human(viewer.hive) if rules else Run.objects.none(),
            awaiting_answer(viewer.hive) if rules else PermissionRequest.objects.none(),
            for_showing(backlog.needing_human(viewer.hive)) if rules else Item.objects.none(),
            conflicts.awaiting(viewer),
            flags.awaiting(viewer),
        )

    def count(self) -> int:
        return sum(items.count() for items in vars(self).values())


def plans_of(runs: Iterable[Run]) -> dict[UUID, Any]:
    """The sub-tasks of each of these runs that waits for approval."""
    waiting = [run for run in runs if run.status == RunStatus.WAITING]
    steps = Step.objects.filter(run__in=waiting, kind=StepKind.PLAN, status=StepStatus.DONE).order_by("position")
    return dict(steps.values_list("run", "output__subtasks"))
