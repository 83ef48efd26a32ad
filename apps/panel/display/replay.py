"""A finished run as frames, one for each of its events. The page holds them all, and shows one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from apps.hives.models import Event
from apps.panel.display.activity import Line, describe
from apps.runs.steps.kinds import KINDS

STATUS_AFTER = {
    **{kind.started.event_name: "running" for kind in KINDS.values()},
    **{kind.done.event_name: "done" for kind in KINDS.values()},
    "worker.failed": "failed",
    "worker.absent": "absent",
}
ENDINGS = ("run.done", "run.failed", "run.cancelled")


@dataclass
class Spell:
    """The frames from `first` to `last`, during which a step had one status."""

    status: str
    agent: str
    first: int
    last: int
    # For an attempt: the status that it ended in.
    ending: str = ""


@dataclass
class Track:
    step: str
    title: str
    spells: list[Spell] = field(default_factory=list)

    def turn(self, status: str, agent: str, frame: int, last: int) -> None:
        if self.spells:
            self.spells[-1].last, self.spells[-1].ending = frame - 1, status
        self.spells.append(Spell(status, agent, frame, last))


@dataclass(frozen=True)
class Replay:
    frames: list[Line]
    tracks: list[Track]


def replay(events: Sequence[Event]) -> Replay:
    tracks: dict[str, Track] = {}
    last = len(events)
    for frame, event in enumerate(events, 1):
        if status := STATUS_AFTER.get(event.type):
            track = tracks.setdefault(event.data["step"], Track(event.data["step"], event.data["title"]))
            track.turn(status, event.actor, frame, last)
        elif event.type in ENDINGS:
            for track in tracks.values():
                if track.spells[-1].status == "running":
                    track.turn("cancelled", track.spells[-1].agent, frame, last)
    return Replay([describe(event) for event in events], list(tracks.values()))
