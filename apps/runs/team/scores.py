"""What each agent has done and is holding: the facts behind its score."""

from collections import Counter
from datetime import datetime, timedelta

from django.db.models import Count, QuerySet
from django.utils import timezone

from apps.core import fast_sql
from apps.hives.models import Agent, Hive
from apps.hives.schemas import Priced
from apps.llm.usage import Usage
from apps.runs.models import Record, Step, StepStatus
from apps.runs.schemas import ScoreOut
from apps.runs.team import assignment
from apps.runs.team.assignment import Teammate

COUNTS = ("done", "failed", "failed_in_a_row", "tokens", "priced_usd", "unpriced_calls")
WITH_RECORDS = (
    "hives_agent LEFT JOIN runs_record ON agent_id = id WHERE hive_id = %s AND removed_at IS NULL AND {} ORDER BY id"
)


def with_records(hive: Hive, condition: str, *parameters: object) -> dict[int, Agent]:
    """By id, the hive's present agents that meet this SQL, which may name the columns of their records too."""
    pairs = fast_sql.fetch_pairs(Agent, Record, WITH_RECORDS.format(condition), hive.id, *parameters)
    for agent, record in pairs:
        agent.hive, agent.record = hive, record if record.agent_id else Record()
    return {agent.id: agent for agent, _ in pairs}


def record_of(agent: Agent) -> Record:
    """Load the agent by `with_records`, or with `select_related("record")`."""
    return agent.record if hasattr(agent, "record") else Record(agent=agent)


def holdings(hive: Hive) -> Counter[int]:
    """How many steps each agent holds."""
    running = Step.objects.filter(status=StepStatus.RUNNING, run__hive=hive)
    return Counter(dict(running.values_list("agent").annotate(Count("id"))))


def heard_at(agent: Agent, now: datetime) -> datetime:
    """An agent that rests has said when it will be back."""
    if agent.endpoint_id:
        return now
    seen = agent.last_seen_at or agent.joined_at
    return max(seen, min(now, record_of(agent).rests_until or seen))


def is_present(agent: Agent, hive: Hive, now: datetime) -> bool:
    return heard_at(agent, now) + hive.lease > now


def mate(agent: Agent, hive: Hive, now: datetime, holding: int = 0) -> Teammate:
    record = record_of(agent)
    return Teammate(
        agent.id,
        agent.role,
        present=is_present(agent, hive, now),
        model_backed=agent.endpoint_id is not None,
        temporary=agent.temporary,
        waiting=agent.endpoint_id is not None or (record.waits_until is not None and record.waits_until > now),
        holding=holding,
        done=record.done,
        failed=record.failed,
        failed_in_a_row=record.failed_in_a_row,
        credits=record.credits,
        faults=record.faults,
        claims=bool(agent.endpoint_id or record.claimed_at or record.done or record.failed or not agent.last_seen_at),
        resting=record.rests_until is not None and record.rests_until > now,
        abilities=tuple(record.abilities),
        repositories=tuple(record.repositories),
    )


def add_to_record(agent: Agent, *, succeeded: bool | None = None, usage: Usage | None = None) -> None:
    """The caller holds the hive's lock."""
    record = record_of(agent)
    if succeeded is not None:
        record.done += succeeded
        record.failed += not succeeded
        record.failed_in_a_row = 0 if succeeded else record.failed_in_a_row + 1
    if usage:
        record.tokens += usage.tokens
        record.priced_usd += usage.priced_usd
        record.unpriced_calls += usage.unpriced_calls
    store(record, *COUNTS)


def wait(agent: Agent, seconds: float) -> None:
    store(Record(agent_id=agent.id, waits_until=timezone.now() + timedelta(seconds=seconds)), "waits_until")


def end_rest(agent: Agent) -> None:
    Record.objects.filter(agent=agent).update(rests_until=None, rest_reason=None)


def resting(hive: Hive) -> QuerySet[Record]:
    """The records of the agents that rest now, the first to come back first."""
    records = Record.objects.filter(agent__hive=hive, agent__removed_at=None, rests_until__gt=timezone.now())
    return records.select_related("agent").order_by("rests_until")


def store(record: Record, *fields: str) -> None:
    fast_sql.upsert(record, *fields)


def of_hive(hive: Hive) -> dict[int, ScoreOut]:
    now, held = timezone.now(), holdings(hive)
    found = {}
    for agent in with_records(hive, "person_id IS NULL").values():
        record = record_of(agent)
        found[agent.id] = ScoreOut(
            agent=agent.name,
            score=assignment.score(mate(agent, hive, now, held[agent.id])),
            done=record.done,
            failed=record.failed,
            credits=record.credits,
            faults=record.faults,
            tokens=record.tokens,
            **dict(Priced.model_validate(record)),
        )
    return found
