"""When a group's sub-queen fails."""

from apps.hives.events.changes import Change
from apps.runs.board import Board
from apps.runs.event_types import SubqueenFailed
from apps.runs.events import about_run
from apps.runs.flows.snapshot import Group
from apps.runs.models import Step


def group_led_in(board: Board, step: Step) -> Group | None:
    """The group whose sub-queen the step is with. One who was promoted is not that, so there is one level only."""
    return next((each for each in board.settings.groups if (step.key, step.seat) == (each.key, each.subqueen)), None)


def promote(change: Change, board: Board, step: Step, cause: str) -> bool:
    """Hands a sub-queen's step to her longest-standing healthy worker. With none, the top queen has the work."""
    if (group := group_led_in(board, step)) is None:
        return False
    healthy = (
        agent
        for agent in board.team.values()
        if agent.name in group.members and agent.name != group.subqueen
        if (mate := board.mate(agent)).present and not mate.failed_in_a_row
    )
    heir = next(healthy, None)
    failure = SubqueenFailed(
        group=group.name,
        subqueen=group.subqueen,
        cause=cause,
        recovery="promoted" if heir else "escalated",
        promoted=heir.name if heir else None,
    )
    about_run(change, board.run, failure)
    if heir:
        step.seat, step.ready_at = heir.name, change.now
        step.save(update_fields=["seat", "ready_at"])
    return heir is not None
