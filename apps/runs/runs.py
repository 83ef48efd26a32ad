"""Runs, their steps and their seats as a given reader may see them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from more_itertools import last

from apps.core import paging, statements
from apps.decisions.proposals import present_all
from apps.decisions.rules import wording
from apps.hives import long_poll
from apps.hives.agents.roster import Activity
from apps.hives.models import Agent, Hive
from apps.hives.schemas import Priced
from apps.hives.vocabulary import State
from apps.runs import board, notes, results, run_votes
from apps.runs.board import Board
from apps.runs.councils import briefs
from apps.runs.flows.registry import Flow
from apps.runs.flows.script import RunResult
from apps.runs.flows.stages import debate, reviews
from apps.runs.models import OPEN, Run, RunStatus, Step, StepStatus, Verdict
from apps.runs.repositories import delivery, merges
from apps.runs.schemas import (
    CouncilSeat,
    QuestionOut,
    RunBrief,
    RunOut,
    RunQuery,
    Speech,
    StepDetail,
    StepOut,
    UsageOut,
    VerdictOut,
)
from apps.runs.steps import prompts
from apps.runs.steps.kinds import schema
from apps.runs.steps.outputs import StepKind
from apps.runs.steps.questions import of_steps, work_so_far
from apps.runs.team import scores

STEP_FIELDS = (
    "id",
    "key",
    "kind",
    "role",
    "title",
    "status",
    "seat",
    "attempt",
    "lineage",
    "lease_until",
    "progress",
    "cause",
    "cut",
)
RUN_FIELDS = (
    "id",
    "label",
    "flow",
    "objective",
    "status",
    "needs_human",
    "spent_budget",
    "mode",
    "budget",
    "repository",
    "base",
    "base_commit",
    "branch",
    "merged",
    "reverted",
    "created_at",
    "finished_at",
)


def seats(reader: Agent, board: Board, result: RunResult) -> list[CouncilSeat]:
    steps: dict[tuple[str | None, str], list[Step]] = defaultdict(list)
    for step in board.steps.values():
        steps[step.seat, step.kind].append(step)

    def speeches(agent: str, kind: StepKind) -> list[Speech]:
        return [_speech(reader, result, step) for step in steps[agent, kind]]

    found = []
    for seat in board.settings.seating:
        answer = last(speeches(seat.agent, StepKind.ANSWER), None)
        if answer and answer.said and seat.agent in result.first_stances:
            answer.said = answer.said | {"stance": result.first_stances[seat.agent]}
        ballots = [
            _speech(reader, result, step) for step in _ballots(reader, board, steps[seat.agent, StepKind.BALLOT])
        ]
        found.append(
            CouncilSeat(
                **vars(seat),
                answer=answer,
                position=last(speeches(seat.agent, StepKind.POSITION), None),
                rebuttals=speeches(seat.agent, StepKind.REBUTTAL),
                ballot=last(ballots, None),
                replaced_ballots=ballots[:-1] if board.run.questions else [],
            )
        )
    return found


def questions(reader: Agent, board: Board, result: RunResult) -> list[QuestionOut]:
    return [
        QuestionOut(
            **question,
            number=number,
            answers={
                agent: _speech(reader, result, step)
                for agent in question["to"]
                if (step := board.steps.get(debate.key_of(number, agent)))
            },
        )
        for number, question in enumerate(board.run.questions, 1)
        if reader.member.sees_all or reader.name in question["to"]
    ]


def _ballots(reader: Agent, board: Board, steps: list[Step]) -> list[Step]:
    """A seat's first ballot and each change of it, up to the one that counts. That it changed is sealed too."""
    box = board.boxes.get("ballot")
    if not (board.run.questions and box and steps):
        return steps
    if box.proposal.secret and not (reader.human or reader.name == steps[0].seat):
        return steps[:1]
    changes = steps[:1]
    for step in steps[1:]:
        if step.output and step.output["choice"] != (changes[-1].output or {}).get("choice"):
            changes.append(step)
    counted = next((box.poll.ballots.get(seat.id) for seat in box.seats if seat.name == steps[0].seat), None)
    while len(changes) > 1 and (counted is None or changes[-1].output["choice"] != counted.choice):
        changes.pop()
    return changes


def _speech(reader: Agent, result: RunResult, step: Step) -> Speech:
    return Speech(
        step=step.id,
        status=StepStatus(step.status),
        said=step.output if reader.human or step.agent_id == reader.id or step.key not in result.sealed else None,
        cause=step.cause,
        at=step.lineage[-1].get("ended_at") if step.lineage else None,
    )


def present_step(row: Step) -> StepOut:
    score = row.lineage[-1].get("score") if row.lineage else None
    return StepOut(
        **{name: getattr(row, name) for name in STEP_FIELDS}, run=row.run_id, agent=row.agent_name, score=score
    )


def step_detail(reader: Agent, row: Step) -> StepDetail:
    """A prompt holds its agent's briefing, and reviewers work independently, so other agents get less."""
    own = reader.human or row.agent_id == reader.id
    public = own or not (row.run.active or row.key in results.of(Board(reader.hive, row.run, timezone.now())).sealed)
    return StepDetail(
        **dict(present_step(row)),
        prompt=prompts.as_sent(row) if own or (public and reader.is_queen) else None,
        input=row.whole_input if public else None,
        output=row.output if public or row.kind == StepKind.WORK else None,  # Later sub-tasks build on it.
        output_schema=schema(row.output_type),
        changes_files=prompts.changes_files(row),
        asked=of_steps([row] if public else []),
        work_so_far=work_so_far(row) if public else None,
        last_note=str(row.last_note),
    )


def present_briefs(rows: Iterable[Run]) -> list[RunBrief]:
    """The runs are of one hive."""
    rows = list(rows)
    steps: dict[UUID, list[Step]] = defaultdict(list)
    for each in Step.objects.filter(run__in=rows).defer("input", "prompt", "output").order_by("position"):
        steps[each.run_id].append(each)
    latest = {verdict.run_id: verdict for verdict in Verdict.objects.filter(run__in=rows).order_by("id")}
    paused = any(row.active for row in rows) and Hive.objects.filter(id=rows[0].hive_id, paused=True).exists()
    return [RunBrief(**_common(row, steps[row.id], latest.get(row.id), hive_paused=paused)) for row in rows]


def present(reader: Agent, row: Run) -> RunOut:
    board = Board(reader.hive, row, timezone.now())
    result = results.of(board)
    earlier = list(row.verdicts.order_by("id"))
    latest = earlier.pop() if earlier else None
    common = _common(row, board.steps.values(), latest, hive_paused=reader.hive.paused)
    spans = [
        (attempt.started_at, attempt.ended_at)
        for each in common["steps"]
        for attempt in each.lineage
        if attempt.agent and attempt.ended_at
    ]
    wall = max(end for _, end in spans) - min(start for start, _ in spans) if spans else None
    written = notes.of_run(row.id)
    readable = written if reader.member.sees_all else notes.meant_for(reader, written)
    rule, votes = run_votes.rule(board.settings), present_all(reader, list(board.boxes.values()))
    shown = RunOut.model_validate(
        common
        | {
            "queen_type": board.settings.queen_type,
            "options": result.options if board.settings.open else rule and list(rule.options),
            "open": board.settings.open,
            "follow_up": board.settings.follow_up,
            "attachments": board.settings.attachments,
            "questions": questions(reader, board, result),
            "done_when": board.settings.done_when,
            "criteria": result.criteria,
            "asked": of_steps(step for step in board.steps.values() if reader.human or not step.seat),
            "rule": rule and wording.rule(rule),
            "seats": seats(reader, board, result),
            "proposal": votes[-1].id if votes else None,
            "votes": votes,
            "synthesis": result.synthesis,
            "plan": result.plan,
            "findings": result.findings + ([] if row.active else result.sealed_findings),
            "dimensions": result.reviewed_on
            or [reviews.dimension(each.name, each.focus) for each in board.settings.dimensions or ()],
            "checks": result.checks,
            "evidence": result.evidence or {},
            "checked_by": result.latest_checks[0].by if result.latest_checks else None,
            "rounds": result.rounds,
            "commit_message": merges.commit_message(board, result, latest)
            if board.flow.plans and result.diff
            else None,
            "merge_error": result.merge_error,
            "diff_erased": row.diff_erased,
            "warnings": [*_erased(row), *board.settings.warnings, *_cuts(board)],
            "critique": result.critique,
            "notes": notes.present(readable, board),
            "earlier_verdicts": [VerdictOut.model_validate(verdict) for verdict in earlier],
            "merged_text": result.merged_text,
            "diff": result.diff,
            "wall_seconds": None if wall is None else wall.total_seconds(),
        }
    )
    shown.brief = _brief(reader, board, shown)
    return shown


def _erased(row: Run) -> list[str]:
    if not row.diff_erased:
        return []
    remedy = "" if row.merged else " It cannot be merged, and no later run builds on it."
    return [f"A text was erased from this diff, so it is no longer the change that was written.{remedy}"]


def _cuts(board: Board) -> list[str]:
    readers: dict[str, dict[str, None]] = defaultdict(dict)
    for each in board.steps.values():
        for title in each.cut:
            readers[title][each.seat or each.agent_name or each.key] = None
    return [f"Cut to fit the context window of {', '.join(names)}: {title}." for title, names in readers.items()]


def _brief(reader: Agent, board: Board, shown: RunOut) -> str | None:
    box = board.boxes.get("ballot")
    if shown.flow != Flow.COUNCIL or box is None or (box.proposal.secret and not reader.human):
        return None
    return briefs.as_markdown(briefs.of_council(shown))


def _common(row: Run, steps: Iterable[Step], verdict: Verdict | None, *, hive_paused: bool) -> dict[str, Any]:
    shown = [present_step(each) for each in steps]
    still_open = {each.status for each in shown if each.status in OPEN}
    return {name: getattr(row, name) for name in RUN_FIELDS} | {
        "held": row.why_held(hive_paused=hive_paused),
        "queued": row.status == RunStatus.RUNNING and not hive_paused and still_open == {StepStatus.PENDING},
        "delivery": delivery.shown(row),
        "starter": row.starter_name,
        "follows": row.follows_id,
        "awaited": row.awaited_id,
        "steps": shown,
        "verdict": verdict and VerdictOut.model_validate(verdict),
        "usage": UsageOut(
            calls=row.calls,
            input_tokens=row.input_tokens,
            output_tokens=row.output_tokens,
            tokens=row.input_tokens + row.output_tokens,
            **dict(Priced.model_validate(row)),
            running_seconds=row.running_seconds,
        ),
    }


def get(reader: Agent, reference: str | UUID) -> RunOut:
    return present(reader, board.find_run(reader, reference))


async def wait_for(reader: Agent, reference: str | UUID, seconds: float) -> RunOut:
    run = await long_poll.until(
        reader, seconds, lambda: board.find_run(reader, reference), lambda run: run.needs_human or not run.active
    )
    return await long_poll.with_database(lambda: present(reader, run))


def listing(reader: Agent, query: RunQuery) -> paging.Page[RunBrief]:
    runs = Run.objects.filter(hive=reader.hive, **query.model_dump(include={"status"}, exclude_none=True))
    rows, cursor = paging.cut(runs.defer("diff", "previous", "result", "merge_requests"), query, "-number")
    return paging.Page[RunBrief](items=present_briefs(rows), next=cursor)


@statements.rows()
def _held(hive: Hive) -> QuerySet[Step, Any]:
    steps = Step.objects.filter(status=StepStatus.RUNNING, run__hive=hive)
    return steps.values_list("agent", "run__number", "progress", "title")


@statements.rows()
def _resting(hive: Hive) -> QuerySet[Any, Any]:
    return scores.resting(hive).values_list("agent", "rests_until", "rest_reason")


def workers(hive: Hive) -> dict[int, Activity]:
    return {
        agent: Activity(State.WAITING, f"Rests until {until:%H:%M} UTC: {reason}")
        for agent, until, reason in _resting(hive)
    } | {
        agent: Activity(State.WORKING, f"{Run.PREFIX}-{number} · {progress or title}")
        for agent, number, progress, title in _held(hive)
    }
