"""Do steps for model-backed agents.

One task gets all the steps that a change handed out. It writes their prompts together, and each call then waits for its
provider on a thread of its own. The threads take turns at the database, so they never drain its pool.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial
from typing import Any
from uuid import UUID

from django.db import DatabaseError, OperationalError, connection
from django.utils import timezone

from apps.core import fast_sql
from apps.core.failures import for_each
from apps.core.pools import release_connection
from apps.hives import changes, endpoints, secrets
from apps.hives.changes import Change, upkeep
from apps.hives.events import ModelCallFailed, ModelChanged
from apps.hives.models import Agent, Event, Hive
from apps.llm import calls
from apps.llm.calls import Reply
from apps.llm.models import Endpoint
from apps.llm.usage import ModelFailed, Outlook, Usage
from apps.runs import engine
from apps.runs.board import Board, active_runs, charge
from apps.runs.councils import live_words, scripted
from apps.runs.models import ACTIVE, Run, RunStatus, Step, StepStatus
from apps.runs.schemas import Asking
from apps.runs.steps import attempts, claims, prompts, questions
from apps.runs.steps.outputs import Review

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25
# Also how soon a model call notices that its run was stopped.
HEARTBEAT_SECONDS = 2

# Seconds before each new try of a provider that is busy or away. After these, a failure costs an attempt.
WAITS, LONGEST_WAIT = (2, 4, 8, 16, 32, 60), 600
TRIES_TO_RECORD = 10
# At once, in one process.
MOST_CALLS = 100

RUN_OF_STEP = """
    runs_run JOIN hives_hive ON hives_hive.id = hive_id WHERE runs_run.id = (SELECT run_id FROM runs_step WHERE id = %s)
"""
LEASE = """
    UPDATE runs_step SET lease_until = %s
    WHERE id = ANY(%s::uuid[]) AND status = 'running' AND lease_until IS NULL RETURNING
"""
AGENTS_AND_MODELS = """
    hives_agent LEFT JOIN llm_endpoint ON llm_endpoint.id = endpoint_id WHERE hives_agent.id = ANY(%s::bigint[])
"""

SAMPLE_PROMPT = """# Your step: review

This is a test of the connection. Review this change, and return `findings`. An empty list says that you found nothing.

```quoted diff
-greeting = "Helo"
+greeting = "Hello"
```"""


@dataclass(eq=False)
class Lease:
    step: Step
    length: timedelta
    lost: threading.Event = field(default_factory=threading.Event)
    renewed: float = field(default_factory=time.monotonic)

    @property
    def due(self) -> bool:
        return time.monotonic() - self.renewed >= min(HEARTBEAT_SECONDS, self.length.total_seconds() / 4)


_held: set[Lease] = set()


def _hold(step: Step, length: timedelta) -> Lease:
    """It is renewed until it leaves `_held`. Its `lost` is set once it is lost or the run is stopped."""
    _start_heartbeats()
    _held.add(lease := Lease(step, length))
    return lease


@cache
def _start_heartbeats() -> None:
    threading.Thread(target=_beat, name="leases", daemon=True).start()


def _beat() -> None:
    while True:
        time.sleep(TICK_SECONDS)
        try:
            for lease in (lease for lease in list(_held) if lease.due):
                if not claims.renew(lease.step, lease.length):
                    lease.lost.set()
                lease.renewed = time.monotonic()
        except DatabaseError as error:
            logger.warning("Could not renew leases: %s", error)
        finally:
            connection.close()


@dataclass(frozen=True)
class Call:
    lease: Lease
    agent: Agent
    prompt: str = field(repr=False)


@dataclass(frozen=True)
class Answer:
    step: Step
    agent: Agent
    outcome: Reply[Any] | ModelFailed


_room = threading.Semaphore(MOST_CALLS)
_preparing = threading.Semaphore(2)
_recording = threading.Lock()
_unrecorded: dict[UUID, list[Answer]] = defaultdict(list)
_listing = threading.Lock()


def serve(*step_ids: str) -> None:
    """The steps are of one run. Harmless twice: only the first to set a step's lease calls the model."""
    waiting = list(step_ids)
    with ThreadPoolExecutor(MOST_CALLS, "model-steps") as threads:
        while waiting:
            # A step gets its lease only once there is room for its call, since its run may be paused until then.
            _room.acquire()
            taken = [waiting.pop(0)]
            while waiting and _room.acquire(blocking=False):
                taken.append(waiting.pop(0))
            ready = _prepare(taken)
            here = [ready.pop()] if ready and not waiting else []
            for each in ready:
                threads.submit(for_each, [each], _answer)
            for_each(here, _answer)


def _prepare(step_ids: list[str]) -> list[Call]:
    """The steps that it leaves out give their room back."""
    ready: list[Call] = []
    leases: dict[Step, Lease] = {}
    try:
        with _preparing:
            held = _pick_up(step_ids)
            leases = {step: _hold(step, agent.hive.lease) for step, agent in held.items()}
            ready = [Call(leases.pop(step), held[step], prompt) for step, prompt in prompts.prepare_all(held).items()]
        return ready
    finally:
        release_connection()
        _held.difference_update(leases.values())
        for _ in step_ids[len(ready) :]:
            _room.release()


def _answer(call: Call) -> None:
    lease, agent = call.lease, call.agent
    try:
        with secrets.screening(lambda: agent):  # A model may quote a key from a diff.
            _hand_in(Answer(lease.step, agent, _call(lease.step, agent, call.prompt, lease.lost)))
    finally:
        release_connection()
        _held.discard(lease)
        _room.release()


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


def _pick_up(step_ids: list[str]) -> dict[Step, Agent]:
    found = fast_sql.fetch_joined(Run, Hive, RUN_OF_STEP, step_ids[0], without=("diff", "text"))
    if found is None or found[0].status != RunStatus.RUNNING or found[1].paused:
        return {}
    run, hive = found
    run.hive = hive
    leased = fast_sql.fetch(LEASE + fast_sql.columns(Step), timezone.now() + run.hive.lease, step_ids)
    steps = sorted((fast_sql.load(Step, values) for values in leased), key=lambda step: step.position)
    served = fast_sql.fetch_pairs(Agent, Endpoint, AGENTS_AND_MODELS, [step.agent_id for step in steps])
    for agent, endpoint in served:
        agent.hive, agent.endpoint = run.hive, endpoint if agent.endpoint_id else None
    agents = {agent.id: agent for agent, _ in served}
    for step in steps:
        step.run, step.agent = run, agents.get(step.agent_id or 0)
    return {step: step.agent for step in steps if step.agent}


def _call(step: Step, agent: Agent, prompt: str, lost: threading.Event) -> Reply[Any] | ModelFailed:
    if agent.endpoint is None:
        return ModelFailed(f"{agent.name} no longer has a model.", Usage())
    try:
        if agent.endpoint.scripted:
            return scripted.reply(step, agent)
        return calls.call(
            agent.endpoint,
            questions.or_a_question(step.output_type),
            prompts.instructions(),
            prompt,
            context=step.whole_input,
            abandon=lost,
            still_wanted=partial(_still_wanted, step),
            watch=partial(live_words.publish, step) if step.seat else None,
        )
    except ModelFailed as failure:
        return failure


def _still_wanted(step: Step) -> bool:
    going = {"run__status": RunStatus.RUNNING, "run__hive__paused": False}
    try:
        return Step.objects.filter(id=step.id, attempt=step.attempt, status=StepStatus.RUNNING, **going).exists()
    except OperationalError:
        return False
    finally:
        release_connection()


def _record_all(run: Run) -> None:
    """Every answer of the run that is waiting, in one transaction. An earlier thread may have taken them already."""
    with _recording:
        with _listing:
            answers = _unrecorded.pop(run.id, [])
        if not answers:
            return
        try:
            with upkeep(run.hive_id) as change:
                board = Board(change.hive, fast_sql.select(Run, "WHERE id = %s", run.id)[0], change.now)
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
    step, outcome, run = board.steps[answer.step.key], answer.outcome, board.run
    failed = outcome if isinstance(outcome, ModelFailed) else None
    # A busy provider did no work, so being turned away uses none of the run's calls.
    waits = failed and (failed.outlook == Outlook.PASSING or _outwaits(board, step, failed))
    turned_away = waits and not outcome.usage.tokens and outcome.usage.cost_usd == 0
    usage = None if turned_away or not outcome.usage.calls else outcome.usage
    charge(change, run, usage, answer.agent)
    if failed and failed.outlook == Outlook.FINAL_FOR_MODEL and not waits:
        run.refusing[str(answer.agent.endpoint_id)] = failed.brief
        run.save(update_fields=["refusing"])
    if (step.status, step.attempt) != (StepStatus.RUNNING, answer.step.attempt):
        return
    if isinstance(outcome, Reply) and isinstance(outcome.output, Asking):
        questions.put(change, board, step, outcome.output, usage)
    elif isinstance(outcome, Reply):
        attempts.finish(change, board, step, outcome.output.model_dump(mode="json"), usage)
    elif outcome.outlook == Outlook.UNWANTED:
        attempts.release(change, board, step, "The run was paused before the model had given a valid answer.", usage)
    else:
        change.emit(ModelCallFailed(cause=str(outcome)), answer.agent.name, audience=[])
        _record_failure(change, board, step, answer.agent, outcome, usage)


def _outwaits(board: Board, step: Step, failure: ModelFailed) -> bool:
    """A spent quota or a refused key would block one backlog item after another, so their runs wait instead."""
    lasting = failure.outlook in (Outlook.PASSING, Outlook.FINAL_FOR_MODEL)
    return lasting and board.settings.wait_for_agents and not step.seat


def _record_failure(
    change: Change, board: Board, step: Step, agent: Agent, failure: ModelFailed, usage: Usage | None
) -> None:
    outwaits, passing = _outwaits(board, step, failure), failure.outlook == Outlook.PASSING
    if passing or outwaits:
        waited = sum(bool(attempt.get("released")) for attempt in step.lineage)
        usual = WAITS[min(waited, len(WAITS) - 1)]
        long_wait = outwaits and not (passing and waited < len(WAITS))
        seconds = attempts.LONGEST_REST if long_wait else min(LONGEST_WAIT, failure.retry_after or usual)
        run, model = board.run, str(agent.endpoint_id)
        run.cooling[model] = max(run.cooling.get(model, 0), change.now.timestamp() + seconds)
        run.save(update_fields=["cooling"])
        if outwaits or waited < len(WAITS):
            cause = f"{failure.brief} It is tried again in {seconds:.0f} s."
            attempts.release(change, board, step, cause, usage)
            return
    attempts.fail(change, board, step, failure.brief, usage)
    if failure.outlook == Outlook.FINAL_FOR_PROMPT and step.status == StepStatus.PENDING:
        others = (board.agent(mate.id) for mate in board.eligible(step) if mate.dependable)
        if all(other.endpoint_id == agent.endpoint_id for other in others):
            attempts.give_up(change, board, step, failure.brief)


def register_hooks() -> None:
    changes.subscribe(ModelChanged, _forget_refusals)
    endpoints.USERS.append(runs_using)
    endpoints.SAMPLE_STEPS.append(lambda: endpoints.SampleStep(Review, prompts.instructions(), SAMPLE_PROMPT))


def runs_using(endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    for run in Run.objects.filter(status__in=ACTIVE, settings__model=endpoint.name).select_related("hive"):
        yield run.hive.slug, f"the run {run.label}"


def _forget_refusals(change: changes.Change, event: Event) -> None:
    """The owner may have mended what the provider refused, so runs under way call the model again."""
    endpoint = str(endpoints.named(event.subject).id)
    for run in active_runs(change.hive).only("refusing", "cooling"):
        if any([run.refusing.pop(endpoint, None), run.cooling.pop(endpoint, None)]):
            run.save(update_fields=["refusing", "cooling"])
