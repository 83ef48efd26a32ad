"""Get, list and wait for runs, and say what agents are working on."""

from uuid import UUID

from django.utils import timezone

from apps.hives.agents.presence import Activity
from apps.hives.database import paging
from apps.hives.events import waiting
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import State
from apps.runs import queries
from apps.runs.models import Record, Run, Step, StepStatus
from apps.runs.output import presenting
from apps.runs.schemas import RunBrief, RunOut, RunQuery


def get(reader: Agent, reference: str | UUID) -> RunOut:
    return presenting.run(reader, queries.find(reader, reference))


async def wait_for(reader: Agent, reference: str | UUID, seconds: float) -> RunOut:
    run = await waiting.until(
        reader, seconds, lambda: queries.find(reader, reference), lambda run: run.needs_human or not run.active
    )
    return await waiting.with_database(lambda: presenting.run(reader, run))


def listing(reader: Agent, query: RunQuery) -> paging.Page[RunBrief]:
    runs = Run.objects.filter(hive=reader.hive, **query.model_dump(include={"status"}, exclude_none=True))
    rows, cursor = paging.cut(runs.defer("diff", "previous", "result", "merge_requests"), query, "-number")
    return paging.Page[RunBrief](items=presenting.briefs(rows), next=cursor)


def workers(hive: Hive) -> dict[int, Activity]:
    held = Step.objects.filter(status=StepStatus.RUNNING, run__hive=hive).values_list(
        "agent", "run__number", "progress", "title"
    )
    resting = Record.objects.filter(agent__hive=hive, rests_until__gt=timezone.now())
    return {
        record.agent_id: Activity(State.WAITING, f"Rests until {record.rests_until:%H:%M} UTC: {record.rest_reason}")
        for record in resting
    } | {
        agent: Activity(State.WORKING, f"{Run.PREFIX}-{number} · {progress or title}")
        for agent, number, progress, title in held
    }
