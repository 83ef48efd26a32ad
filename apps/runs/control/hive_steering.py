"""Pause, resume, stop and guide all the runs of a hive."""

from apps.decisions import closing
from apps.hives.errors import Conflict
from apps.hives.event_types import HivePaused, HiveResumed, HiveStopped
from apps.hives.events.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.runs import engine, queries
from apps.runs.board import Board
from apps.runs.control import notes, steering
from apps.runs.models import Note
from apps.runs.schemas import NoteIn


def note(actor: Agent, spec: NoteIn) -> list[Note]:
    actor.require(Rank.QUEEN, "steer the hive")
    with changing(actor) as change:
        if not (runs := queries.active(change.hive)):
            raise Conflict(
                "no_active_run", "No run is active. To tell agents something, write an entry addressed to them."
            )
        return [notes.add(change, actor, run, spec) for run in runs]


def pause(actor: Agent) -> None:
    """No step is claimed and no model is called. Memory and votes go on."""
    actor.require(Rank.QUEEN, "pause the hive")
    with changing(actor) as change:
        _set_paused(change, actor, True)


def resume(actor: Agent) -> None:
    actor.require(Rank.QUEEN, "resume the hive")
    with changing(actor) as change:
        if change.hive.paused:
            _set_paused(change, actor, False)
            for run in queries.active(change.hive):
                board = Board(change.hive, run, change.now)
                steering.wake(change, board)
                engine.settle(change, board)


def stop(actor: Agent) -> None:
    """Stops every run, cancels every open proposal, and leaves the hive paused."""
    actor.require(Rank.QUEEN, "stop the hive")
    with changing(actor) as change:
        _set_paused(change, actor, True)
        for run in queries.active(change.hive):
            steering.stop(change, Board(change.hive, run, change.now))
        closing.cancel_all(change, "The hive was stopped.")
        change.emit(HiveStopped(), change.hive.slug)


def _set_paused(change: Change, actor: Agent, paused: bool) -> None:
    if change.hive.paused != paused:
        change.hive.paused = paused
        change.hive.save(update_fields=["paused"])
        change.emit(HivePaused() if paused else HiveResumed(), change.hive.slug)
    actor.hive = change.hive
