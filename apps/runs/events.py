"""Emit an event about a run or a step."""

from apps.hives.events.changes import Change
from apps.hives.vocabulary import SERVER
from apps.runs.event_types import RunEvent, StepEvent, WholeRunsNews
from apps.runs.models import Run, Step


def about_run(change: Change, run: Run, event: RunEvent) -> None:
    change.emit(event.model_copy(update={"run": run.id, "label": run.label, "excerpt": run.excerpt}), run.id)


def about_step(change: Change, run: Run, step: Step, event: StepEvent) -> None:
    facts = {name: getattr(step, name) for name in ("key", "kind", "title", "attempt")}
    change.emit(
        event.model_copy(update={"run": run.id, "label": run.label, "step": step.id, **facts}),
        run.id if isinstance(event, WholeRunsNews) else step.id,
        by=step.agent_name or SERVER,
    )
