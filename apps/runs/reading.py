"""Get, list and wait for runs, and say what agents are working on."""

from collections.abc import Sequence
from uuid import UUID

from apps.hives import paging, waiting
from apps.hives.models import Agent, Hive
from apps.hives.presence import Activity
from apps.hives.vocabulary import State
from apps.runs import presenting, prompts, queries
from apps.runs.models import Run, Step, StepStatus
from apps.runs.schemas import RunBrief, RunOut, RunQuery


def get(reader: Agent, reference: str | UUID) -> RunOut:
    return presenting.run(reader, queries.find(reader, reference))


async def wait_for(reader: Agent, reference: str | UUID, seconds: float) -> RunOut:
    run = await waiting.until(
        reader, seconds, lambda: queries.find(reader, reference), lambda run: run.needs_human or not run.active
    )
    return await waiting.briefly(lambda: presenting.run(reader, run))


def listing(reader: Agent, query: RunQuery) -> paging.Page[RunBrief]:
    runs = Run.objects.filter(hive=reader.hive, **query.model_dump(include={"status"}, exclude_none=True))
    rows, cursor = paging.cut(runs.defer("diff", "previous"), query, "-number")
    return paging.Page[RunBrief](items=presenting.briefs(rows), next=cursor)


def transcript(reader: Agent, reference: str | UUID) -> str:
    """Markdown, put together by code. Whatever an agent wrote is fenced, so it stays text."""
    run = get(reader, reference)
    verdict = run.verdict
    sections: dict[str, Sequence[str | None]] = {
        "Objective": [run.objective],
        "Verdict": [verdict.summary, *verdict.reasons, *verdict.waivers, *verdict.notes] if verdict else [],
        "Steps": [
            "\n".join(
                f"{step.key}: {step.status}, {step.agent or 'nobody'}, attempt {step.attempt}. {step.cause or ''}"
                for step in run.steps
            )
        ],
        "Notes": [f"{note.author}: {note.text}" for note in run.notes],
        "Work": [run.merged_text],
        "Findings": [
            f"{each.summary}\n{each.category} {each.severity}, by {each.reviewer}; "
            f"{each.verification or 'unverified'}. {each.reason or ''}"
            for each in run.findings
        ],
        "Diff": [run.diff],
    }
    cost = "unknown cost" if run.usage.cost_usd is None else f"{run.usage.cost_usd:.2f} USD"
    parts = [
        f"# {run.label}: {verdict.outcome if verdict else run.status}",
        f"Flow {run.flow}; {run.usage.tokens:,} tokens, {cost}.",
    ]
    for title, passages in sections.items():
        if any(passages):
            parts += [f"## {title}", *(prompts.quoted(title.lower(), passage) for passage in passages if passage)]
    return "\n\n".join(parts) + "\n"


def workers(hive: Hive) -> dict[int, Activity]:
    held = Step.objects.filter(status=StepStatus.RUNNING, run__hive=hive).values_list(
        "agent", "run__number", "progress", "title"
    )
    return {
        agent: Activity(State.WORKING, f"{Run.PREFIX}-{number} · {progress or title}")
        for agent, number, progress, title in held
    }
