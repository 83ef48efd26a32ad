"""Steering notes: queued, then delivered in a prompt or in a heartbeat's reply."""

from collections.abc import Sequence
from uuid import UUID

from apps.core import fast_sql
from apps.hives.agents import roster
from apps.hives.changes import Change
from apps.hives.models import Agent
from apps.runs.board import about_run
from apps.runs.events import RunNoted
from apps.runs.models import Delivery, Note, Run, Step
from apps.runs.schemas import NoteIn, NoteOut
from apps.runs.steps.kinds import Taker


def add(change: Change, author: Agent, run: Run, spec: NoteIn) -> Note:
    names = [name for name in spec.to or () if name.lower() != "all"]
    to = [agent.name for agent in roster.all_named(list(change.hive.agents.present()), names, "to")]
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


def deliver(step: Step, agent: Agent, *, after: int = 0) -> list[Note]:
    """The agent's notes past that id. The caller is about to hand them over."""
    if step.type.taker == Taker.MACHINE:  # No agent reads anything during a check or a merge.
        return []
    found = meant_for(agent, of_run(step.run_id, after=after))
    if found:
        Delivery.objects.bulk_create([Delivery(note=note, agent=agent.name) for note in found], ignore_conflicts=True)
        step.last_note = found[-1].id
        Step.objects.filter(id=step.id, attempt=step.attempt).update(last_note=step.last_note)
    return found


def present(found: Sequence[Note]) -> list[NoteOut]:
    deliveries = (
        list(Delivery.objects.filter(note__in=found).order_by("id").values_list("note", "agent")) if found else []
    )
    return [
        NoteOut(
            id=str(note.id),
            run=note.run_id,
            text=note.text,
            author=note.author,
            to=note.to,
            delivered_to=(names := [name for note_id, name in deliveries if note_id == note.id]),
            status="delivered" if names else "queued",
            created_at=note.created_at,
        )
        for note in found
    ]
