"""A run with its steps loaded for the pure rules, and the look-ups, charges and events that its services share."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.db.models import QuerySet

from apps.core import fast_sql
from apps.core.errors import NotFound
from apps.decisions.ballot_box import BallotBox
from apps.decisions.rules.tally import DEFAULT_OPTIONS, Status
from apps.hives import ledger
from apps.hives.agents.control_loop import ADDED_PREFIX
from apps.hives.changes import Change
from apps.hives.models import Agent, Hive, Token
from apps.hives.vocabulary import SERVER
from apps.llm.usage import Usage
from apps.runs.events import RunEvent, StepEvent, WholeRunsNews
from apps.runs.flows.registry import FLOWS
from apps.runs.flows.script import Script
from apps.runs.flows.snapshot import Ended, MergeRequest, ModeChange, NamedBallot, Question, Result, SentBack, Snapshot
from apps.runs.flows.stages import reviews
from apps.runs.models import ACTIVE, OPEN, Run, Step, StepStatus
from apps.runs.options import Budget, ReviewMode, Settings
from apps.runs.review import gate
from apps.runs.steps.kinds import StepKey, Taker
from apps.runs.steps.outputs import StepKind
from apps.runs.team import assignment, scores
from apps.runs.team.assignment import Job, Teammate

# A retry is kept this long for an agent that has not failed at it.
RETRY_HEAD_START = timedelta(seconds=5)
# An offer is kept this long for the best score, whose claim may have lost its connection.
OFFER_HEAD_START = timedelta(seconds=3)

# A run that names no agents has the hive's workers, and those that the control loop adds.
TEAM = """
    rank <> 'observer' AND (
        %s AND (starts_with(name, %s) OR rank = 'worker' AND NOT temporary AND (person_id, spawned_by_id) IS NULL)
        OR id = ANY(%s::bigint[])
    )
"""
TOTALS = ("calls", "input_tokens", "output_tokens", "priced_usd", "unpriced_calls")


class Board:
    def __init__(self, hive: Hive, run: Run, now: datetime) -> None:
        self.hive = hive
        self.run = run
        self.now = now
        self.flow = FLOWS[run.flow]
        self.settings = Settings.model_validate(run.settings)
        self.lease = hive.lease
        steps = fast_sql.select(Step, "WHERE run_id = %s ORDER BY position", run.id, without=("input", "prompt"))
        for step in steps:
            step.run = run
        self.steps = {step.key: step for step in steps}

    def with_status(self, status: StepStatus) -> list[Step]:
        return [step for step in self.steps.values() if step.status == status]

    def script(self) -> Script:
        run, settings = self.run, self.settings
        # A run gets a repository from the first worker that comes, which must not end the review of a text.
        reviewing = any(step.kind == StepKind.REVIEW for step in self.steps.values())
        snapshot = Snapshot(
            run.objective,
            [reviews.dimension(each.name, each.focus) for each in settings.dimensions or ()],
            ended={
                key: Ended(step.agent_name, step.output, step.cause)
                for key, step in self.steps.items()
                if step.status in (StepStatus.DONE, StepStatus.ABSENT) or (run.active and step.status not in OPEN)
            },
            results={key: _result(box) for key, box in self.boxes.items()},
            diff=run.diff,
            text=run.text,
            trigger_paths=settings.trigger_paths,
            dimensions_named=settings.dimensions_named,
            done_when=settings.done_when,
            in_repository=bool(run.repository and settings.small_limits) and not reviewing,
            small=settings.small,
            small_limits=settings.small_limits,
            triage=settings.triage,
            critic=settings.review == ReviewMode.CRITIC,
            vote_severity=settings.vote_severity,
            approve_plan=settings.approve_plan,
            approved_plan=run.approved_plan,
            queen_type=settings.queen_type,
            mode_changes=[ModeChange(**change) for change in run.mode_changes],
            groups=settings.groups,
            seats=settings.seating,
            options=settings.options or DEFAULT_OPTIONS,
            rounds=settings.rounds,
            protocol=settings.protocol,
            open=settings.open,
            questions=[Question(**question) for question in run.questions],
            deserted=self._deserted,
            checked=settings.checked,
            given_checks=gate.reported((each.model_dump() for each in settings.checks or ()), run.starter_name),
            given_evidence=settings.evidence,
            fix_rounds=settings.fix_rounds,
            violations_block=settings.violations_block,
            part_chars=settings.part_chars,
            sent_back=None if settings.earlier_authors is None else SentBack.model_validate(run.previous),
            merge_requests=[MergeRequest(**request) for request in run.merge_requests],
        )
        script = Script(snapshot)
        self.flow.advance(script)
        return script

    @property
    def waits_for_agents(self) -> bool:
        """It was asked to, or no agent of its team can come before it gets a new token, as after an import."""
        team = list(self.team.values())
        if self.settings.wait_for_agents or not team or any(agent.endpoint_id or agent.human for agent in team):
            return self.settings.wait_for_agents
        return not Token.objects.filter(agent__in=team).exists()

    @property
    def _deserted(self) -> bool:
        if self.run.awaited_id is None or "synthesize" in self.steps or self.waits_for_agents:
            return False
        return not any(self.heard_at(agent) + self.lease > self.now for agent in self.team.values())

    def save_settings(self) -> None:
        self.run.settings = self.settings.model_dump(mode="json")
        self.run.save(update_fields=["settings"])

    @cached_property
    def boxes(self) -> dict[str, BallotBox]:
        """The votes that have been tallied, by key."""
        if all(step.kind != StepKind.BALLOT for step in self.steps.values()):
            return {}
        divisions = list(self.run.divisions.select_related("proposal").order_by("id"))
        boxes = BallotBox.of_all(division.proposal for division in divisions)
        return {division.key: box for division, box in zip(divisions, boxes, strict=True)}

    @cached_property
    def team(self) -> dict[int, Agent]:
        named, added = self.run.named_agents, self.run.temporary_agents
        chosen = named is None, ADDED_PREFIX, fast_sql.array([*(named or ()), *added])
        return scores.with_records(self.hive, TEAM, *chosen)

    @cached_property
    def machines(self) -> dict[int, Agent]:
        """Checks and merges take no judgement, so any agent of the hive that can do them may, in the team or not."""
        return scores.with_records(self.hive, "rank <> 'observer' AND cardinality(abilities) > 0")

    def agent(self, agent_id: int) -> Agent:
        return self.team.get(agent_id) or self.machines[agent_id]

    @cached_property
    def holdings(self) -> Counter[int]:
        return scores.holdings(self.hive)

    @property
    def authors(self) -> list[int]:
        """Those who wrote the change before this run. Whoever submits one for review is taken to have written it."""
        if self.flow.dimensions and not self.flow.plans:
            return [self.run.starter_id]
        return [agent.id for agent in self.team.values() if agent.name in (self.settings.earlier_authors or ())]

    @property
    def small(self) -> bool:
        """It was started as a small change, or its triage found it simple."""
        triage = self.steps.get("triage")
        return self.settings.small or bool(triage and triage.output and triage.output["simple"])

    @property
    def may_start_steps(self) -> bool:
        return (
            self.run.status == "running"
            and not self.hive.paused
            and len(self.with_status(StepStatus.RUNNING)) < self.settings.max_parallel
        )

    def heard_at(self, agent: Agent) -> datetime:
        return scores.heard_at(agent, self.now)

    def mate(self, agent: Agent) -> Teammate:
        return scores.mate(agent, self.hive, self.now, self.holdings[agent.id])

    def is_hopeless(self, step: Step) -> bool:
        """Nobody could ever take it, whatever they might list in a later claim."""
        return step.type.taker != Taker.MACHINE and not self._permitted(step, self._candidates(step))

    def eligible(self, step: Step) -> list[Teammate]:
        job, repository = self._job(step), self.run.repository
        mates = assignment.able(job, self._candidates(step), repository)
        return assignment.with_the_files(job, self._permitted(step, mates), mates, repository)

    def _candidates(self, step: Step) -> list[Teammate]:
        return [
            self.mate(agent)
            for agent in (self.machines if step.type.taker == Taker.MACHINE else self.team).values()
            if step.seat in (None, agent.name) and str(agent.endpoint_id) not in self.run.refusing
        ]

    def _permitted(self, step: Step, mates: list[Teammate]) -> list[Teammate]:
        if step.seat or step.type.taker not in (Taker.MAKER, Taker.JUDGE):
            return mates
        others = [
            self._job(other)
            for other in self.steps.values()
            if other is not step
            if other.type.taker == Taker.MAKER or _reviews_of_one_round(other, step)
        ]
        here = Counter(each.agent_id for each in self.with_status(StepStatus.RUNNING))
        return assignment.eligible(
            self._job(step),
            others,
            [replace(mate, in_another_run=mate.holding > here[mate.id]) for mate in mates],
            authors=self.authors,
            judges_needed=self._judges_needed,
            share_dimensions=self.small or self.settings.earlier_authors is not None,
        )

    def offered_to(self, step: Step, claimant: Agent | None = None) -> list[Teammate]:
        """Of the agents that would take the step now, those who may have it, the best score first."""
        waited = self.now - step.ready_at
        mates = [
            replace(mate, waiting=True) if claimant and mate.id == claimant.id else mate
            for mate in self.eligible(step)
            if self.run.cooling.get(str(self.agent(mate.id).endpoint_id), 0) <= self.now.timestamp()
        ]
        if step.type.taker == Taker.MACHINE:
            return [mate for mate in mates if mate.waiting]  # It needs no model, so an agent that rests can take it.
        if step.type.taker == Taker.MAKER and waited < OFFER_HEAD_START and not step.lineage:
            # A change that was sent back goes to its own writer, if that one is ready for it.
            mates = [mate for mate in mates if mate.id in self.authors and mate.waiting and not mate.resting] or mates
        mates = assignment.preferred(
            self._job(step), mates, fresh_retry=waited < RETRY_HEAD_START, overdue=waited >= self.lease
        )
        return assignment.ranked(mates, step.role, best_only=waited < min(OFFER_HEAD_START, self.lease))

    @property
    def _judges_needed(self) -> int:
        """The diff is not known while work is handed out, so room is kept for every trigger path."""
        settings = self.settings
        triggerable = {name for names in settings.trigger_paths.values() for name in names}
        chosen = set() if settings.review == ReviewMode.CRITIC else {each.name for each in settings.dimensions or ()}
        needed = max(len(chosen | triggerable), reviews.FEWEST_WHEN_TRIGGERED if triggerable else 1)
        return needed if settings.earlier_authors is None else min(needed, reviews.FEWEST_WHEN_TRIGGERED)

    def _job(self, step: Step) -> Job:
        source = self.steps.get(step.verifies or "")
        tried_by = tuple(attempt["agent_id"] for attempt in step.counted_attempts if attempt["agent_id"])
        dimension = StepKey(step.key).subject if step.kind == StepKind.REVIEW else None
        asked_by = tuple(attempt["agent_id"] for attempt in step.lineage if attempt.get("question"))
        return Job(step.kind, step.role, tried_by, source.agent_id if source else None, dimension, asked_by)


def _reviews_of_one_round(one: Step, other: Step) -> bool:
    return one.kind == other.kind == StepKind.REVIEW and StepKey(one.key).round == StepKey(other.key).round


def _result(box: BallotBox) -> Result:
    proposal, ballots = box.proposal, box.poll.ballots
    voices = [
        NamedBallot(seat.name, ballots[seat.id].choice, ballots[seat.id].rationale, seat.weight)
        for seat in box.seats
        if seat.name and seat.id in ballots and not proposal.secret
    ]
    advises = proposal.status == Status.DECIDED and not proposal.ratified
    reason = proposal.advisory_reason if advises else None
    return Result(Status(proposal.status), proposal.winner, box.headline, voices, reason)


def find_run(reader: Agent, reference: str | UUID) -> Run:
    if run := Run.objects.filter(Run.called(reference), hive_id=reader.hive_id).first():
        return run
    raise NotFound("run_not_found", f"This hive has no run {str(reference)[:60]!r}.")


def find_step(reader: Agent, reference: str | UUID) -> Step:
    try:
        return Step.objects.get(id=UUID(str(reference)), run__hive_id=reader.hive_id)
    except (ValueError, Step.DoesNotExist):
        raise NotFound("step_not_found", f"This hive has no step {str(reference)[:60]!r}.") from None


def active_runs(hive: Hive) -> QuerySet[Run]:
    return Run.objects.filter(hive=hive, status__in=ACTIVE).order_by("number")


def charge(change: Change, run: Run, usage: Usage | None, agent: Agent | None = None) -> None:
    if usage:
        run.calls += usage.calls
        run.input_tokens += usage.input_tokens
        run.output_tokens += usage.output_tokens
        run.priced_usd += usage.priced_usd
        run.unpriced_calls += usage.unpriced_calls
        fast_sql.save(run, *TOTALS)
        model = agent.endpoint.name if agent and agent.endpoint else usage.model
        ledger.record(change, usage, agent=agent.name if agent else None, model=model)


def budget_reached(hive: Hive, run: Run) -> str | None:
    """The cap that the run, or its hive today, has reached."""
    return own_cap_reached(run) or ledger.exhausted(hive)


def own_cap_reached(run: Run) -> str | None:
    budget = Budget.model_validate(run.budget)
    caps = [
        (run.calls, budget.model_calls, f"{budget.model_calls:,} model calls"),
        (run.input_tokens + run.output_tokens, budget.tokens, f"{budget.tokens:,} tokens"),
        (float(run.priced_usd), budget.usd, f"{budget.usd:g} USD"),
        (run.running_seconds / 60, budget.minutes, f"{budget.minutes:g} minutes"),
    ]
    return next((f"{run.label} has used its {words}." for used, cap, words in caps if used >= cap), None)


def about_run(change: Change, run: Run, event: RunEvent) -> None:
    change.emit(event.model_copy(update={"run": run.id, "label": run.label, "excerpt": run.excerpt}), run.id)


def about_step(change: Change, run: Run, step: Step, event: StepEvent, by: str | None = None) -> None:
    facts = {name: getattr(step, name) for name in ("key", "kind", "title", "attempt")}
    change.emit(
        event.model_copy(update={"run": run.id, "label": run.label, "step": step.id, **facts}),
        run.id if isinstance(event, WholeRunsNews) else step.id,
        by=by or step.agent_name or SERVER,
    )
