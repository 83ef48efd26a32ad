"""Make sure that a run has enough distinct agents."""

from apps.hives import endpoints
from apps.hives.changes import Change
from apps.hives.errors import Conflict
from apps.hives.models import Agent
from apps.runs.board import Board
from apps.runs.flows.index import Flow
from apps.runs.flows.script import Script
from apps.runs.outputs import MAKING
from apps.runs.schemas import ReviewMode


def staff_at_start(change: Change, board: Board) -> None:
    settings = board.settings
    if board.run.flow == Flow.REVIEW:
        dimensions = [each.name for each in board.script().reviewed_on]
        needed, why = (
            len(dimensions),
            f"a different reviewer for each of {', '.join(dimensions)}, none of them {board.run.starter_name}",
        )
    elif settings.review == ReviewMode.CRITIC:
        needed, why = 2, "one to work and a critic"
    else:
        dimensions = [each.name for each in settings.dimensions or ()]
        needed, why = len(dimensions) + 1, f"one to work, and a different reviewer for each of {', '.join(dimensions)}"
    if settings.model:
        _fill(change, board, needed, board.authors)
    elif (found := len(board.team.keys() - set(board.authors))) < needed:
        raise Conflict(
            "too_few_agents",
            f"This run needs {needed} agents ({why}) and has {found}. Add {needed - found} more, name fewer "
            "dimensions, or give a `model` to fill the gap.",
        )


def staff_gate(change: Change, board: Board, script: Script) -> None:
    """Trigger paths can add dimensions once the diff is known, and a lone reviewer's findings need a verifier."""
    if board.settings.model and script.reviewed_on:
        makers = [
            attempt["agent_id"] for step in board.steps.values() if step.kind in MAKING for attempt in step.lineage
        ]
        _fill(change, board, max(len(script.reviewed_on), 2 if script.findings else 1), [*board.authors, *makers])


def _fill(change: Change, board: Board, needed: int, not_counting: list[int]) -> None:
    run = board.run
    ready = [
        agent
        for agent in board.team.values()
        if agent.id not in not_counting and board.heard_at(agent) + board.lease > change.now
    ]
    if len(ready) >= needed:
        return
    endpoint = endpoints.named(board.settings.model or "")
    for _ in range(needed - len(ready)):
        # No agent that a user adds can have a slash in its name.
        name = f"{run.label}/{endpoint.name}-{len(run.temporary_agents) + 1}"
        agent = Agent.objects.create(
            hive=change.hive, name=name, endpoint=endpoint, temporary=True, joined_at=change.now
        )
        run.temporary_agents.append(agent.id)
        board.team[agent.id] = agent
    run.save(update_fields=["temporary_agents"])
