"""Steering notes: queued, then delivered in a prompt or in a heartbeat's reply."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from uuid import UUID

from django.utils import timezone
from more_itertools import map_reduce

from apps.core import fast_sql
from apps.hives.agents import roster
from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.runs.board import Board, about_run
from apps.runs.events import RunNoted
from apps.runs.models import Delivery, Note, Run, Step
from apps.runs.schemas import NoteIn, NoteOut
from apps.runs.steps.kinds import Taker


def add(change: Change, author: Agent, run: Run, spec: NoteIn) -> Note:
    names = [name for name in spec.to or () if name.lower() != "all"]
    to = [agent.name for agent in roster.all_named(list(change.hive.agents.present()), names, "to")] if names else []
    note = run.notes.create(text=spec.text, author=author.name, author_human=author.human, to=to, created_at=change.now)
    about_run(change, run, RunNoted(note=str(note.id), to=to))
    return note


def carry_over(earlier: Run, run: Run) -> None:
    """A change that is judged again is judged against all that was asked of it."""
    for note in of_run(earlier.id):
        note.pk, note.run = None, run
        note.save(force_insert=True)


def of_run(run_id: UUID, *, after: int = 0) -> list[Note]:
    return fast_sql.select(Note, "WHERE run_id = %s AND id > %s ORDER BY id", run_id, after)


def meant_for(agent: Agent, notes: Sequence[Note]) -> list[Note]:
    return [note for note in notes if not note.to or agent.name in note.to]


def deliver(step: Step, agent: Agent, *, after: int = 0, among: Sequence[Note] | None = None) -> list[Note]:
    """The agent's notes past that id, or among those already read. The caller is about to hand them over."""
    if step.type.taker == Taker.MACHINE:  # No agent reads anything during a check or a merge.
        return []
    found = meant_for(agent, of_run(step.run_id, after=after) if among is None else among)
    if found:
        Delivery.objects.bulk_create([Delivery(note=note, agent=agent.name) for note in found], ignore_conflicts=True)
        step.last_note = found[-1].id
        Step.objects.filter(id=step.id, attempt=step.attempt).update(last_note=step.last_note)
    return found


def present(found: Sequence[Note], board: Board | None = None) -> list[NoteOut]:
    """`board` is that of their run, if it is loaded already."""
    if not found:
        return []
    deliveries = Delivery.objects.filter(note__in=found).order_by("id").values_list("note", "agent")
    reached = map_reduce(deliveries, itemgetter(0), itemgetter(1))
    runs = [] if board else Run.objects.filter(id__in={note.run_id for note in found}).select_related("hive")
    boards = {board.run.id: board} if board else {run.id: Board(run.hive, run, timezone.now()) for run in runs}
    return [
        NoteOut(
            id=str(note.id),
            run=note.run_id,
            text=note.text,
            author=note.author,
            to=note.to,
            delivered_to=(names := reached.get(note.id, [])),
            status="delivered" if names else "queued",
            in_words=" ".join(_reach(note, names, boards[note.run_id])),
            created_at=note.created_at,
        )
        for note in found
    ]


def _reach(note: Note, reached: list[str], board: Board) -> Iterator[str]:
    """Who got the note, and what keeps it from the others."""
    run, debates = board.run, not board.flow.dimensions
    if reached:
        yield f"It reached {', '.join(reached)}."
    else:
        yield "It has reached nobody yet." if run.active else "It reached nobody."
    vote = board.boxes.get("ballot")
    if vote and vote.proposal.created_at <= note.created_at:
        yield "The seats had voted before it was sent."
    seats = [seat.agent for seat in board.settings.seating] if debates else []
    members = {
        *seats,
        *(agent.name for agent in board.team.values()),
        *(step.agent_name for step in board.steps.values()),
    }
    missed = [name for name in note.to or seats if name not in reached]
    if outside := [name for name in missed if name not in members]:
        part = "seat" if debates else "part"
        yield f"{', '.join(outside)} {'has' if len(outside) == 1 else 'have'} no {part} in {run.label}."
    waiting = ", ".join(name for name in missed if name in members)
    if not run.active:
        yield from [f"It did not reach {waiting}."] * bool(reached and waiting)
    elif waiting and vote:
        yield "A seat gets it now only if it is asked a question or sums up."
    elif waiting or not (note.to or debates):
        yield f"It goes to {waiting or 'each agent'} with the next step or heartbeat, if there is one."
