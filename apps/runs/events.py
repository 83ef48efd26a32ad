from typing import Any

from apps.hives.events.changes import Change
from apps.hives.vocabulary import SERVER
from apps.runs.models import Run, Step


def about_run(change: Change, event_type: str, run: Run, **data: Any) -> None:
    change.emit(event_type, run.id, run=run.id, label=run.label, excerpt=run.excerpt, **data)


def about_step(change: Change, event_type: str, run: Run, step: Step, **data: Any) -> None:
    facts: dict[str, Any] = {
        "step": step.id,
        "key": step.key,
        "kind": step.kind,
        "title": step.title,
        "attempt": step.attempt,
    }
    # The plan and the synthesis are the whole run's news.
    subject = run.id if event_type.startswith(("plan.", "synthesis.")) else step.id
    change.emit(event_type, subject, by=step.agent_name or SERVER, run=run.id, label=run.label, **facts | data)
