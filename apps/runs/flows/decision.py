"""Flow `decision`: one proposal, a ballot from each seat, and a verdict with every rationale."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from apps.decisions.rules.tally import ABSTAIN, Status
from apps.runs.flows.script import VOTE_OPTIONS, FlowType, Phase, Script
from apps.runs.flows.snapshot import NamedBallot, Result


def advance(script: Script) -> None:
    snapshot = script.snapshot
    material: dict[str, Any] = {"diff": snapshot.diff, "text": snapshot.text}
    if result := script.vote("ballot", "Ballot", snapshot.objective, snapshot.seats, snapshot.options, **material):
        script.conclusion.vote, script.conclusion.dissent = result, dissent(result)
        script.conclusion.summary = "\n\n".join([f"{result.headline}.", *words(result.voices)])


def dissent(result: Result) -> list[NamedBallot]:
    """After a veto, it is dissent from the option that led. Where the seats decided nothing, every ballot is."""
    prevailing = result.winner
    if result.status == Status.VETOED:
        prevailing = leader(voice.choice for voice in result.voices for _ in range(voice.weight))
    return [voice for voice in result.voices if voice.choice not in (prevailing, ABSTAIN)]


def stand(choice: str, winner: str | None) -> str:
    """In words, for a ballot that is on record as dissent. Only a devil's advocate objects without voting against."""
    if choice == ABSTAIN:
        return "abstained, and holds its objection"
    if choice == winner:
        return f"also voted for {choice}, but holds its objection"
    return f"dissents, and voted for {choice}" if winner else f"voted for {choice}"


def leader(choices: Iterable[str]) -> str | None:
    """The option with the most ballots, unless that is a tie."""
    ranked = Counter(choice for choice in choices if choice != ABSTAIN).most_common(2)
    return ranked[0][0] if ranked and (len(ranked) == 1 or ranked[0][1] > ranked[1][1]) else None


def words(voices: Sequence[NamedBallot], prefix: str = "") -> list[str]:
    return [f"{prefix}{voice.agent} ({voice.choice}): {voice.rationale or 'No reason given.'}" for voice in voices]


FLOW = FlowType(
    "decision",
    "Decision: a sealed vote",
    advance,
    phases=(Phase("Vote", ("ballot",)),),
    options=(*VOTE_OPTIONS, "options", "seats", "models"),
    fewest_seats=1,
    usual_seats=5,
)
