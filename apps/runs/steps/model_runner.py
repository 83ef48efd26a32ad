"""Do a step for a model-backed agent.

A hundred threads may be here at once, nearly all waiting on a provider. They take turns at the database, so they never
drain its pool, and the first call goes out while later prompts are still being written.
"""

import logging
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import OperationalError
from django.utils import timezone

from apps.hives.agents.roles import ROLES
from apps.hives.database.connections import release_connection
from apps.hives.events.changes import Change, upkeep
from apps.hives.models import Agent
from apps.llm import calls
from apps.llm.calls import ModelFailed, Reply, Usage
from apps.runs import engine
from apps.runs.board import Board
from apps.runs.control import budgets
from apps.runs.models import Run, RunStatus, Step, StepStatus
from apps.runs.steps import attempts, leases, prompts

logger = logging.getLogger(__name__)

# Asking again would get the same answer.
FINAL_STATUSES = (401, 402, 403, 404)
USUAL_WAIT, LONGEST_WAIT = 5, 600
TRIES_TO_RECORD = 10


@dataclass(frozen=True)
class Answer:
    step: Step
    agent: Agent
    outcome: Reply[Any] | ModelFailed


_preparing = threading.Semaphore(2)
_recording = threading.Lock()
_unrecorded: dict[UUID, list[Answer]] = defaultdict(list)
_listing = threading.Lock()


def serve(step_id: str, attempt: int) -> None:
    """Harmless twice: only the first to set the lease calls the model."""
    with ExitStack() as stack:
        with _preparing:
            try:
                step = _pick_up(step_id, attempt)
                if step is None or (agent := step.agent) is None:
                    return
                lost = stack.enter_context(leases.holding(step, agent.hive.lease))
                prompt = prompts.prepare(step, agent)
            finally:
                release_connection()
        _hand_in(Answer(step, agent, _call(step, agent, prompt, lost)))


def _hand_in(answer: Answer) -> None:
    """It has been paid for, so it outlasts a restart of the database."""
    with _listing:
        _unrecorded[answer.step.run_id].append(answer)
    for _ in range(TRIES_TO_RECORD):
        try:
            _record_all(answer.step.run)
            return
        except OperationalError as error:
            logger.warning("Could not record step %s yet: %s", answer.step.id, error)
            time.sleep(1)


def _pick_up(step_id: str, attempt: int) -> Step | None:
    waiting = Step.objects.filter(id=step_id, attempt=attempt, status=StepStatus.RUNNING, lease_until=None)
    step = (
        waiting.select_related("run__hive", "agent__endpoint").defer("run__diff", "run__text", "run__settings").first()
    )
    if step is None or step.agent is None or step.run.status != RunStatus.RUNNING or step.run.hive.paused:
        return None
    step.agent.hive = step.run.hive
    return step if waiting.update(lease_until=timezone.now() + step.run.hive.lease) else None


def _call(step: Step, agent: Agent, prompt: str, lost: threading.Event) -> Reply[Any] | ModelFailed:
    if agent.endpoint is None:
        return ModelFailed(f"{agent.name} no longer has a model.", Usage())
    try:
        return calls.call(
            agent.endpoint,
            step.output_type,
            prompts.instructions(),
            prompt,
            temperature=ROLES[step.role].temperature,
            context=step.input,
            abandon=lost,
        )
    except ModelFailed as failure:
        return failure


def _record_all(run: Run) -> None:
    """Every answer of the run that is waiting, in one transaction. An earlier thread may have taken them already."""
    with _recording:
        with _listing:
            answers = _unrecorded.pop(run.id, [])
        if not answers:
            return
        try:
            with upkeep(run.hive_id) as change:
                board = Board(change.hive, Run.objects.get(id=run.id), change.now)
                budgets.charge(change, board.run, sum((answer.outcome.usage for answer in answers), Usage()))
                for answer in answers:
                    _record(change, board, answer)
                engine.settle(change, board)
        except OperationalError:
            with _listing:
                _unrecorded[run.id] += answers
            raise
        finally:
            release_connection()


def _record(change: Change, board: Board, answer: Answer) -> None:
    step, outcome = board.steps[answer.step.key], answer.outcome
    if isinstance(outcome, ModelFailed):
        _hold_back(change, board.run, str(answer.agent.endpoint_id), outcome)
    if (step.status, step.attempt) != (StepStatus.RUNNING, answer.step.attempt):
        return
    if isinstance(outcome, ModelFailed):
        change.emit("model.failed", answer.agent.name, audience=[], cause=str(outcome))
        attempts.fail(change, board, step, outcome.brief, outcome.usage)
    else:
        attempts.finish(change, board, step, outcome.output.model_dump(mode="json"), outcome.usage)


def _hold_back(change: Change, run: Run, endpoint: str, failure: ModelFailed) -> None:
    if failure.status in FINAL_STATUSES:
        run.refusing[endpoint] = failure.brief
    elif failure.status == 429 or failure.retry_after:
        run.cooling[endpoint] = change.now.timestamp() + min(LONGEST_WAIT, failure.retry_after or USUAL_WAIT)
    run.save(update_fields=["refusing", "cooling"])
