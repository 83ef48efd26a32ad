"""What needs the person."""

from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils import timezone

from apps.decisions import queries as proposals
from apps.decisions.models import PENDING, Proposal
from apps.decisions.rules.tally import Status as ProposalStatus
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.entries import queries as entries
from apps.memory.models import Entry, Status
from apps.permissions.models import PermissionRequest
from apps.permissions.queries import awaiting_answer
from apps.runs.models import Run
from apps.runs.queries import needing_human


@dataclass(frozen=True)
class Inbox:
    ballots: QuerySet[Proposal]
    sign_offs: QuerySet[Proposal]
    questions: QuerySet[Entry]
    disputes: QuerySet[Entry]
    runs: QuerySet[Run]
    permissions: QuerySet[PermissionRequest]

    @classmethod
    def of(cls, viewer: Agent) -> "Inbox":
        ballots, questions = proposals.awaiting_ballot(viewer), entries.open_questions(viewer.hive)
        pending = Proposal.objects.filter(hive=viewer.hive, status__in=PENDING).order_by("number")
        sign_offs = pending.filter(status=ProposalStatus.AWAITING_SIGN_OFF)
        disputes = entries.visible(viewer).filter(entries.unexpired(timezone.now()), status=Status.DISPUTED)
        disputes = disputes.exclude(id__in=pending.exclude(settles=None).values("settles")).order_by("number")
        works, rules = viewer.has(Rank.WORKER), viewer.is_queen
        return cls(
            ballots.order_by("-awaits_queen", "deadline") if works else ballots.none(),
            sign_offs if rules else sign_offs.none(),
            questions if works else questions.none(),
            disputes if rules else disputes.none(),
            needing_human(viewer.hive) if rules else Run.objects.none(),
            awaiting_answer(viewer.hive) if rules else PermissionRequest.objects.none(),
        )

    def count(self) -> int:
        return sum(items.count() for items in vars(self).values())
