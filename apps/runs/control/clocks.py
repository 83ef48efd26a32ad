"""The time since a run's last sweep: whether it costs budget, and whether anything can have fallen due in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any
from uuid import UUID

from apps.hives.models import Event, Hive
from apps.hives.vocabulary import Rank
from apps.runs.board import OFFER_HEAD_START, RETRY_HEAD_START
from apps.runs.models import OPEN, Run, RunStatus, Step, StepStatus

# For what changes with neither an event nor a deadline, such as what an agent's claims list.
LOOK_ANYWAY_SECONDS = 30


@dataclass
class RunClock:
    hive: Hive
    run: Run
    now: datetime

    @classmethod
    def of(cls, run_id: UUID, now: datetime) -> "RunClock":
        run = Run.objects.select_related("hive").defer("diff", "text", "previous", "merge_requests").get(id=run_id)
        return cls(run.hive, run, now)

    @cached_property
    def seconds_charged(self) -> float:
        """Waiting for a seat is free."""
        going = self.run.status == RunStatus.RUNNING and not self.hive.paused
        return (self.now - self.run.swept_at).total_seconds() if going and (self._leases or self._ignored()) else 0

    def calls_for_a_look(self) -> bool:
        run = self.run
        news = Event.objects.filter(hive=self.hive, seq=self.hive.last_seq, at__gte=run.swept_at)
        return (
            any(lease is None or lease <= self.now for lease in self._leases)
            or len(self._leases) >= run.settings["max_parallel"]
            or run.running_seconds + self.seconds_charged >= 60 * run.budget["minutes"]
            or len({moment.timestamp() // LOOK_ANYWAY_SECONDS for moment in (run.swept_at, self.now)}) > 1
            or news.exists()
            or any(run.swept_at <= deadline <= self.now for deadline in self._deadlines())
        )

    def tick(self) -> None:
        """Of two sweeps at once, only one finds the last time as it read it."""
        seconds = self.run.running_seconds + self.seconds_charged
        Run.objects.filter(id=self.run.id, swept_at=self.run.swept_at).update(
            swept_at=self.now, running_seconds=seconds
        )

    def _ignored(self) -> bool:
        """Agents keep calling, have no other run to work on, and take no step. Only its time cap ends such a run."""
        others = Step.objects.filter(status__in=OPEN, run__hive=self.hive, run__status=RunStatus.RUNNING)
        since = max(self.now - self.hive.lease, min(self._waiting_since, default=self.now))
        return (
            not self.run.settings.get("wait_for_agents")
            and any(seen and seen > since and not (rests and rests > self.now) for seen, _, rests in self._agents)
            and not others.exclude(run=self.run).exists()
        )

    def _deadlines(self) -> Iterator[datetime]:
        """When a step that waits may go to another agent than before, or count as unattended."""
        lease = self.hive.lease
        if waiting := self._waiting_since:
            waits = (timedelta(0), OFFER_HEAD_START, RETRY_HEAD_START, lease)
            yield from (ready_at + wait for ready_at in waiting for wait in waits)
            yield from (moment + lease for times in self._agents for moment in times if moment)
            yield from (datetime.fromtimestamp(until, UTC) for until in self.run.cooling.values())

    @cached_property
    def _waiting_since(self) -> set[datetime]:
        return set(self.run.steps.filter(status=StepStatus.PENDING).values_list("ready_at", flat=True))

    @cached_property
    def _leases(self) -> list[datetime | None]:
        return list(self.run.steps.filter(status=StepStatus.RUNNING).values_list("lease_until", flat=True))

    @cached_property
    def _agents(self) -> list[tuple[Any, ...]]:
        agents = self.hive.agents.present().filter(person=None, endpoint=None).exclude(rank=Rank.OBSERVER)
        return list(agents.values_list("last_seen_at", "joined_at", "record__rests_until"))
