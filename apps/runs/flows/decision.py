"""Flow `decision`: one proposal, a ballot from each seat, and a verdict with every rationale."""

from collections.abc import Sequence
from typing import Any

from apps.decisions.rules.tally import ABSTAIN
from apps.runs.flows.declaration import VOTE_OPTIONS, FlowType, Phase
from apps.runs.flows.script import Script
from apps.runs.flows.snapshot import NamedBallot, Result


def advance(script: Script) -> None:
    snapshot = script.snapshot
    material: dict[str, Any] = {"diff": snapshot.diff, "text": snapshot.text}
    if result := script.vote("ballot", "Ballot", snapshot.objective, snapshot.seats, snapshot.options, **material):
        script.result, script.dissent = result, dissent(result)
        script.summary = "\n\n".join([f"{result.headline}.", *words(result.voices)])


def dissent(result: Result) -> list[NamedBallot]:
    """With no winner, every option that got a ballot is somebody's dissent."""
    return [voice for voice in result.voices if voice.choice not in (result.winner, ABSTAIN)]


def words(voices: Sequence[NamedBallot], prefix: str = "") -> list[str]:
    return [f"{prefix}{voice.agent} ({voice.choice}): {voice.rationale or 'No reason given.'}" for voice in voices]


FLOW = FlowType(
    "decision",
    "Decision: a sealed vote",
    versions=(advance,),
    phases=(Phase("Vote", ("ballot",)),),
    options=(*VOTE_OPTIONS, "options", "seats"),
    fewest_seats=1,
    usual_seats=5,
)
