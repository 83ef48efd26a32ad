"""What each seat of a run has said, as a given reader may see it."""

from collections import defaultdict

from more_itertools import last

from apps.hives.models import Agent
from apps.runs.board import Board
from apps.runs.flows.result import RunResult
from apps.runs.flows.stages import questioning
from apps.runs.models import Step, StepStatus
from apps.runs.schemas import CouncilSeat, QuestionOut, Speech
from apps.runs.steps.outputs import StepKind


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
                if (step := board.steps.get(questioning.key_of(number, agent)))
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
