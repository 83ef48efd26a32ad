"""Do a step for a model-backed agent."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import DatabaseError, connection
from django.utils import timezone

from apps.hives.changes import upkeep
from apps.hives.errors import Conflict
from apps.hives.models import Agent, Hive
from apps.hives.roles import ROLES
from apps.hives.waiting import release_connection
from apps.llm import calls
from apps.llm.calls import ModelFailed, Usage
from apps.runs import attempts, budgets, claims, engine, prompts
from apps.runs.models import Run, RunStatus, Step, StepStatus

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2
# Asking again would get the same answer.
FINAL_STATUSES = (401, 402, 403, 404)
USUAL_WAIT, LONGEST_WAIT = 5, 600


def serve(step_id: str, attempt: int) -> None:
    """Harmless twice: only the first to set the lease calls the model."""
    waiting = Step.objects.filter(id=step_id, attempt=attempt, status=StepStatus.RUNNING, lease_until=None)
    step = (
        waiting.filter(run__status=RunStatus.RUNNING, run__hive__paused=False)
        .select_related("run__hive", "agent__endpoint")
        .first()
    )
    if step is None or (agent := step.agent) is None:
        return
    agent.hive = hive = step.run.hive
    if not waiting.update(lease_until=timezone.now() + timedelta(seconds=hive.policy.lease_seconds)):
        return
    with _holding_lease(step, hive) as lost:
        try:
            if agent.endpoint is None:
                raise ModelFailed(f"{agent.name} no longer has a model.", Usage())
            prompt = prompts.prepare(step, agent)
            release_connection()
            temperature = ROLES[step.role].temperature
            reply = calls.call(
                agent.endpoint,
                step.output_type,
                prompts.instructions(),
                prompt,
                temperature=temperature,
                context=step.input,
                abandon=lost,
            )
        except ModelFailed as failure:
            _record_failure(agent, step, failure)
            return
        try:
            claims.record_result(agent, step, attempt, reply.output.model_dump(mode="json"), reply.usage)
        except Conflict:  # Too late to count, but it was paid for.
            with upkeep(hive.id) as change:
                budgets.charge(change, Run.objects.get(id=step.run_id), reply.usage)


def _record_failure(agent: Agent, step: Step, failure: ModelFailed) -> None:
    with engine.changing_run(agent, step.run_id) as (change, board):
        run, current = board.run, board.steps[step.key]
        budgets.charge(change, run, failure.usage)
        if failure.status in FINAL_STATUSES:
            run.refusing[str(agent.endpoint_id)] = failure.brief
        elif failure.status == 429 or failure.retry_after:
            wait = min(LONGEST_WAIT, failure.retry_after or USUAL_WAIT)
            run.cooling[str(agent.endpoint_id)] = change.now.timestamp() + wait
        run.save(update_fields=["refusing", "cooling"])
        if (current.status, current.attempt) == (StepStatus.RUNNING, step.attempt):
            change.emit("model.failed", agent.name, audience=[], cause=str(failure))
            attempts.fail(change, board, current, failure.brief, failure.usage)


@contextmanager
def _holding_lease(step: Step, hive: Hive) -> Iterator[threading.Event]:
    """Heartbeats from another thread. The event is set once the lease is lost or the run is stopped."""
    over = threading.Event()

    def beat() -> None:
        while not over.wait(min(HEARTBEAT_SECONDS, hive.policy.lease_seconds / 4)):
            try:
                if not claims.renew(step, hive):
                    over.set()
            except DatabaseError as error:
                logger.warning("Could not renew the lease of step %s: %s", step.id, error)
            finally:
                connection.close()

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield over
    finally:
        over.set()
        heart.join()
