"""A run as a strip of phases, and its steps as lanes over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from apps.runs.flows.registry import FLOWS
from apps.runs.flows.stages import fixes, work
from apps.runs.models import OPEN, RunStatus, Step, StepStatus
from apps.runs.repositories.schemas import DeliveryState
from apps.runs.review.gate import Outcome
from apps.runs.schemas import Attempt, RunBrief, StepOut
from apps.runs.steps.kinds import StepKey
from apps.runs.steps.outputs import StepKind

GOOD = (Outcome.PASS, Outcome.PASS_WITH_NOTES, Outcome.UNREVIEWED, Outcome.DECIDED)
TICKS = 6
# The axis has a tick at each multiple of the shortest of these seconds that needs no more than TICKS of them.
TICK_SECONDS = (0.2, 0.5, 1, 2, 5, 10, 15, 30, *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 240, 720)))
# Percent of the track: bars end short of its edge, and the shortest stays visible.
TRACK, THINNEST = 88, 0.6


@dataclass(frozen=True)
class Phase:
    name: str
    tone: str
    icon: str


def plan_sizes(runs: Sequence[RunBrief]) -> dict[UUID, int]:
    """A sub-task gets its step only once those before it are done, so the steps alone do not say how many there are."""
    active = [run.id for run in runs if not run.finished_at and any(step.kind == StepKind.PLAN for step in run.steps)]
    if not active:
        return {}
    drafted = Step.objects.filter(run__in=active, kind=StepKind.PLAN, status=StepStatus.DONE).order_by("position")
    plans = drafted.values_list("run", "run__approved_plan", "output__subtasks")
    return {run: len(approved or subtasks or ()) for run, approved, subtasks in plans}


DELIVERY_LOOKS = {
    DeliveryState.MERGING: ("busy", "work"),
    DeliveryState.PULL_REQUEST_OPEN: ("busy", "work"),
    DeliveryState.MERGED: ("done", "check"),
    DeliveryState.REVERTING: ("busy", "work"),
    DeliveryState.REVERTED: ("", "undo"),
    DeliveryState.SUPERSEDED: ("", "dash"),
    DeliveryState.DROPPED: ("", "dash"),
}


def phases(run: RunBrief, sizes: Mapping[UUID, int] | None = None) -> list[Phase]:
    flow, strip, delivery = FLOWS[run.flow], [], []
    to_come = max(0, (sizes or {}).get(run.id, 0) - sum(StepKey(step.key).name == "work" for step in run.steps))
    for phase in flow.phases:
        name = phase.title
        steps = [step for step in run.steps if flow.phase_of(step.key) == name]
        if phase.optional and not steps:
            continue
        ended = sum(step.status not in OPEN for step in steps)
        total = len(steps) + (to_come if steps and name == work.PHASE.title else 0)
        if phase == fixes.MERGE_PHASE and run.delivery:
            delivery.append(Phase(run.delivery.heading, *DELIVERY_LOOKS.get(run.delivery.state, ("bad", "block"))))
        elif run.status == RunStatus.WAITING and name == flow.phase_of(run.steps[-1].key):
            strip.append(Phase(f"{name}: needs you", "you", "queen"))
        elif ended < total:
            strip.append(Phase(f"{name}: {ended} of {total}", "busy", "work"))
        elif not steps or any(step.status == StepStatus.CANCELLED for step in steps):
            strip.append(Phase(name, "", "dash" if run.finished_at else "idle"))
        elif name != "Verify" and (absent := sum(step.status == StepStatus.ABSENT for step in steps)):
            strip.append(Phase(f"{name}: {absent} absent", "bad", "lost"))
        else:
            strip.append(Phase(name, "done", "check"))
    if run.verdict is None:
        return [*strip, Phase("Verdict", "", "dash" if run.finished_at else "idle"), *delivery]
    tone, icon = ("done", "check") if run.verdict.outcome in GOOD else ("bad", "block")
    return [*strip, Phase(f"Verdict: {run.verdict.outcome.replace('_', ' ')}", tone, icon), *delivery]


@dataclass(frozen=True)
class Bar:
    left: str
    width: str
    end: str
    tone: str
    hint: str


@dataclass(frozen=True)
class Lane:
    step: StepOut
    phase: str
    bars: list[Bar]
    remark: str


def timeline(run: RunBrief, now: datetime) -> tuple[list[tuple[str, str]], list[Lane]]:
    """The ticks of the time axis, and a lane for each step."""
    ends = [attempt.ended_at or now for step in run.steps for attempt in step.lineage]
    length = max([timedelta(seconds=1), *(end - run.created_at for end in ends)])

    def bar(attempt: Attempt) -> Bar:
        took = (attempt.ended_at or now) - attempt.started_at
        left, width = TRACK * ((attempt.started_at - run.created_at) / length), max(THINNEST, TRACK * (took / length))
        tone = "bad" if attempt.cause else "done" if attempt.ended_at else "busy"
        hint = f"Attempt {attempt.attempt}, {attempt.agent or 'nobody'}, {duration(took)}. {attempt.cause or ''}"
        return Bar(f"{left:.1f}%", f"{width:.1f}%", f"{left + width:.1f}%", tone, hint)

    gaps = (timedelta(seconds=seconds) for seconds in TICK_SECONDS)
    gap = next((each for each in gaps if each * TICKS >= length), timedelta(days=length.days // TICKS + 1))
    ticks = [(f"{TRACK * (gap * index / length):.1f}%", duration(gap * index)) for index in range(length // gap + 1)]
    return ticks, [
        Lane(step, FLOWS[run.flow].phase_of(step.key), [bar(each) for each in step.lineage], _remark(step, now))
        for step in run.steps
    ]


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    if seconds < 120:
        return f"{round(seconds, 1 if seconds < 10 else None):g}s"
    return f"{seconds / 60:.0f}m" if seconds < 7200 else f"{round(seconds / 3600, 1):g}h"


def _remark(step: StepOut, now: datetime) -> str:
    if step.status not in (StepStatus.DONE, StepStatus.RUNNING):
        words = {StepStatus.PENDING: "Waiting", StepStatus.WAITING: "Asks you"}
        return words.get(step.status, step.status.capitalize())
    last = step.lineage[-1]
    return f"{step.status.capitalize()} {duration((last.ended_at or now) - last.started_at)}"
