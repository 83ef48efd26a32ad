"""A run with its steps loaded: what the pure rules need to know about it."""

from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Q

from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.runs import assignment
from apps.runs.assignment import Hand, Job
from apps.runs.flows import index, review
from apps.runs.flows.index import Flow
from apps.runs.flows.script import Ended, Script, Snapshot
from apps.runs.models import Run, Step, StepStatus
from apps.runs.outputs import StepKind
from apps.runs.schemas import ReviewMode, Settings

# A retry is kept this long for an agent that has not failed at it.
RETRY_HEAD_START = timedelta(seconds=5)


class Board:
    def __init__(self, hive: Hive, run: Run, now: datetime) -> None:
        self.hive = hive
        self.run = run
        self.now = now
        self.settings = Settings.model_validate(run.settings)
        self.lease = timedelta(seconds=hive.policy.lease_seconds)
        self.steps = {step.key: step for step in run.steps.defer("input", "prompt").order_by("position")}

    def with_status(self, status: StepStatus) -> list[Step]:
        return [step for step in self.steps.values() if step.status == status]

    def script(self) -> Script:
        run, settings = self.run, self.settings
        snapshot = Snapshot(
            run.objective,
            [review.dimension(each.name, each.focus) for each in settings.dimensions or ()],
            ended={
                key: Ended(step.agent_name, step.output, step.cause)
                for key, step in self.steps.items()
                if step.status in (StepStatus.DONE, StepStatus.ABSENT)
            },
            diff=run.diff,
            text=run.text,
            trigger_paths=settings.trigger_paths,
            triage=settings.triage,
            critic=settings.review == ReviewMode.CRITIC,
            approve_plan=settings.approve_plan,
            approved_plan=run.approved_plan,
        )
        return index.advance(Flow(run.flow), snapshot)

    @cached_property
    def team(self) -> dict[int, Agent]:
        run = self.run
        chosen = (
            Q(rank=Rank.WORKER, temporary=False, person=None)
            if run.named_agents is None
            else Q(id__in=run.named_agents)
        )
        agents = self.hive.agents.present().filter(chosen | Q(id__in=run.temporary_agents)).exclude(rank=Rank.OBSERVER)
        return {agent.id: agent for agent in agents}

    @property
    def authors(self) -> list[int]:
        """Whoever submits a change for review is taken to have written it."""
        return [self.run.starter_id] if self.run.flow == Flow.REVIEW else []

    @property
    def may_start_steps(self) -> bool:
        return (
            self.run.status == "running"
            and not self.hive.paused
            and len(self.with_status(StepStatus.RUNNING)) < self.settings.max_parallel
        )

    def heard_at(self, agent: Agent) -> datetime:
        return self.now if agent.endpoint_id else agent.last_seen_at or agent.joined_at

    def eligible(self, step: Step) -> list[Hand]:
        hands = [
            Hand(
                agent.id,
                agent.role,
                self.heard_at(agent) + self.lease > self.now,
                agent.endpoint_id is not None,
                agent.temporary,
            )
            for agent in self.team.values()
            if str(agent.endpoint_id) not in self.run.refusing
        ]
        others = [self._job(other) for other in self.steps.values() if other is not step]
        return assignment.eligible(
            self._job(step), others, hands, authors=self.authors, judges_needed=self._judges_needed
        )

    def offered_to(self, step: Step) -> list[Hand]:
        waited = self.now - step.ready_at
        hands = [
            hand
            for hand in self.eligible(step)
            if self.run.cooling.get(str(self.team[hand.id].endpoint_id), 0) <= self.now.timestamp()
        ]
        return assignment.preferred(
            self._job(step), hands, fresh_retry=waited < RETRY_HEAD_START, overdue=waited >= self.lease
        )

    @property
    def _judges_needed(self) -> int:
        """The diff is not known while work is handed out, so room is kept for every trigger path."""
        settings = self.settings
        triggerable = {name for names in settings.trigger_paths.values() for name in names}
        chosen = set() if settings.review == ReviewMode.CRITIC else {each.name for each in settings.dimensions or ()}
        return max(len(chosen | triggerable), review.FEWEST_WHEN_TRIGGERED if triggerable else 1)

    def _job(self, step: Step) -> Job:
        source = self.steps.get(step.verifies or "")
        tried_by = tuple(attempt["agent_id"] for attempt in step.lineage if attempt["agent_id"])
        return Job(StepKind(step.kind), step.role, tried_by, source.agent_id if source else None)
