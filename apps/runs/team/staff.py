"""Make sure that a run has enough distinct agents, and give them their seats and groups."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

from django.template.defaultfilters import pluralize

from apps.core.errors import Conflict
from apps.core.messages import Term
from apps.decisions import proposals
from apps.hives import endpoints
from apps.hives.agents import roster
from apps.hives.agents.control_loop import ADDED_PREFIX
from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.hives.vocabulary import Strategy, Topology
from apps.llm.models import Endpoint
from apps.runs import run_votes
from apps.runs.board import Board, about_run
from apps.runs.events import SubqueenFailed
from apps.runs.flows.registry import Flow
from apps.runs.flows.script import Script
from apps.runs.flows.snapshot import Group
from apps.runs.flows.stages import reviews
from apps.runs.models import Step
from apps.runs.options import ReviewMode
from apps.runs.steps.kinds import Taker
from apps.runs.team import personas
from apps.runs.team.personas import Candidate, RunSeat


def staff_at_start(change: Change, board: Board) -> None:
    run, settings = board.run, board.settings
    if board.flow.fewest_seats:
        # Seats are frozen, and the workers that the control loop adds have no vote.
        board.team = {
            key: agent
            for key, agent in board.team.items()
            if not agent.name.startswith(ADDED_PREFIX) and board.mate(agent).serves(run.repository)
        }
        if run.named_agents is None:
            _leave_out(board, _is_silent, "have not been heard from lately")
            _leave_out(board, _takes_no_steps, "have never asked for a step")
        settings.seats_by_default, run.named_agents = run.named_agents is None, list(board.team)
        if settings.models:
            _add(change, board, max(len(settings.models), _need(board)[0] - len(board.team)))
    needed, why = _need(board)
    not_counting = [] if board.flow.plans else board.authors
    found = len(board.team.keys() - set(not_counting))
    if not settings.model and found < needed:
        remedy = f"Add {needed - found} more, {'name fewer dimensions, ' if board.flow.dimensions else ''}"
        raise Conflict(
            "too_few_agents",
            f"This run needs {needed} agent{pluralize(needed)} ({why}) and has {found}. {remedy}or give a ",
            Term("`model`", "model"),
            " to fill the gap.",
        )
    if settings.model and board.flow.dimensions:
        _fill(change, board, needed, not_counting)
    elif found < needed:
        _add(change, board, (settings.seats or board.flow.usual_seats) - found)
    if board.flow.fewest_seats:
        _seat(change, board)
    if change.hive.topology_in_force == Topology.HIERARCHICAL_MESH:
        settings.groups = _groups(list(board.team.values()))
    run.settings = settings.model_dump(mode="json")
    run.save(update_fields=["settings", "named_agents"])


def _is_silent(board: Board, agent: Agent) -> bool:
    return board.heard_at(agent) + 2 * board.lease < board.now


def _takes_no_steps(board: Board, agent: Agent) -> bool:
    """An interactive session calls the server for its memory, and would hold up the seats that are there."""
    return not _is_silent(board, agent) and not board.mate(agent).claims


def _leave_out(board: Board, is_lost: Callable[[Board, Agent], bool], why: str) -> None:
    """They stay if nobody could take their place, since they may be about to start. The run then says so."""
    settings = board.settings
    lost = [agent for agent in board.team.values() if is_lost(board, agent)]
    if not lost:
        return
    names = ", ".join(agent.name for agent in lost)
    if settings.model or settings.models or len(board.team) - len(lost) >= _need(board)[0]:
        board.team = {
            key: agent
            for key, agent in board.team.items()
            if agent not in lost or agent.name.casefold() == (settings.devils_advocate or "").casefold()
        }
        settings.warnings = [*settings.warnings, f"Left out, because they {why}: {names}."]
    else:
        settings.warnings = [*settings.warnings, f"These seats {why}: {names}. Start them."]


def _need(board: Board) -> tuple[int, str]:
    settings = board.settings
    if not board.flow.dimensions:
        return max(board.flow.fewest_seats, settings.seats or 0), "one for each seat"
    if not board.flow.plans:
        script = board.script()
        names = [each.name for each in reviews.with_triggered(script.snapshot, script.diff, script.snapshot.dimensions)]
        return len(names), f"a different reviewer for each of {', '.join(names)}, none of them {board.run.starter_name}"
    if settings.review == ReviewMode.CRITIC:
        return 2, "one to work and a critic"
    if settings.small and not settings.dimensions_named:
        return (3, "a writer and two reviewers") if settings.trigger_paths else (2, "a writer and a reviewer")
    names = [each.name for each in settings.dimensions or ()]
    return len(names) + 1, f"one to work, and a different reviewer for each of {', '.join(names)}"


def _seat(change: Change, board: Board) -> None:
    hive, settings, agents = change.hive, board.settings, list(board.team.values())
    if board.run.flow == Flow.COUNCIL:
        chosen = roster.all_named(agents, list(filter(None, [settings.devils_advocate])), "devils_advocate")
        candidates = [Candidate(agent.name, agent.role, agent.persona) for agent in agents]
        settings.seating = personas.deal(candidates, hive.policy.personas, chosen[0].name if chosen else None)
    else:
        settings.seating = [RunSeat(agent.name) for agent in agents]
    models = dict(Endpoint.objects.values_list("id", "name")) if any(agent.endpoint_id for agent in agents) else {}
    settings.seating = [
        replace(seat, model=models.get(agent.endpoint_id or 0))
        for seat, agent in zip(settings.seating, agents, strict=True)
    ]
    usual = board.flow.strategy or Strategy(hive.strategy)
    settings.strategy = settings.strategy or usual
    settings.preset = proposals.preset_under(settings.strategy, settings.preset)
    if settings.strategy == Strategy.WEIGHTED:
        proposals.require_queen_left(list(hive.agents.present()), agents, "agents")
    if rule := run_votes.rule(settings):
        workers = [agent for agent in agents if agent.is_worker] if settings.seats_by_default else hive.agents.workers()
        settings.advisory_reason = proposals.why_advisory(hive, board.run.starter, rule, agents, list(workers), usual)


def _groups(agents: list[Agent]) -> list[Group]:
    """A group's sub-queen is its longest-standing agent with that role. One with none reports to the queen."""
    leaders = {agent.group: agent for agent in reversed(agents) if agent.group and agent.role == "subqueen"}
    return [
        Group(name, leader.name, [agent.name for agent in agents if agent.group == name])
        for name, leader in sorted(leaders.items())
    ]


def staff_gate(change: Change, board: Board, script: Script) -> None:
    """Trigger paths can add dimensions once the diff is known, and a lone reviewer's findings need a verifier."""
    if board.settings.model and script.round.reviewed_on:
        makers = [
            attempt["agent_id"]
            for step in board.steps.values()
            if step.type.taker == Taker.MAKER
            for attempt in step.lineage
        ]
        _fill(change, board, max(len(script.round.reviewed_on), 2 if script.findings else 1), [*board.authors, *makers])


def staff_again(change: Change, board: Board) -> None:
    """Its temporary agents left when it ended, and a merge has led to more work."""
    if board.settings.model:
        _fill(change, board, _need(board)[0], [])


def _fill(change: Change, board: Board, needed: int, not_counting: list[int]) -> None:
    ready = sum(agent.id not in not_counting and board.mate(agent).dependable for agent in board.team.values())
    if ready < needed:
        _add(change, board, needed - ready)


def _add(change: Change, board: Board, count: int) -> None:
    run, names = board.run, board.settings.models or [board.settings.model or ""]
    models = {name: endpoints.named(name) for name in dict.fromkeys(names)}
    first = len(run.temporary_agents) + 1
    # No agent that a user adds can have a slash in its name.
    added = Agent.objects.bulk_create(
        Agent(
            hive=change.hive,
            name=f"{run.label}/{name}-{number}",
            endpoint=models[name],
            temporary=True,
            joined_at=change.now,
        )
        for number, name in zip(range(first, first + count), cycle(names))
    )
    run.temporary_agents += [agent.id for agent in added]
    run.save(update_fields=["temporary_agents"])
    board.team |= change.hive.agents.select_related("record").order_by("id").in_bulk([agent.id for agent in added])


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
