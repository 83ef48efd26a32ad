"""Flow `council`: position, or answer → frame; then rebuttal → ballot → synthesize."""

from typing import Any

from apps.decisions.rules.tally import Status
from apps.runs.flows import decision
from apps.runs.flows.script import VOTE_OPTIONS, FlowType, Phase, Script
from apps.runs.flows.snapshot import Result
from apps.runs.flows.stages import debate
from apps.runs.steps.kinds import StepKey
from apps.runs.steps.outputs import StepKind
from apps.runs.steps.speeches import Dissent


def advance(script: Script) -> None:
    snapshot = script.snapshot
    table: dict[str, Any] = {"protocol": snapshot.protocol, "diff": snapshot.diff, "text": snapshot.text}
    table["positions"] = (debate.positions if snapshot.open else _positions)(script, table)
    if script.busy:
        return
    if not script.debate.options:
        script.conclusion.vote = Result(Status.NO_QUORUM, None, "No quorum")
        script.conclusion.summary = "No quorum. No seat answered, so there was nothing to vote on."
        return
    table["rebuttals"] = []
    for number in range(1, snapshot.rounds + 1):
        table["rebuttals"] = table["rebuttals"] + _rebuttals(script, number, table)
        if script.busy:
            return
    # A seat that missed the debate can still read it, and keeps its vote.
    result = script.vote("ballot", "Ballot", snapshot.objective, snapshot.seats, script.debate.options, **table)
    debate.hear(script, table)
    if result:
        _conclude(script, result, table)


def _positions(script: Script, table: dict[str, Any]) -> list[dict[str, Any]]:
    script.debate.options = list(script.snapshot.options)
    given = {"options": script.debate.options, **table}
    positions = [
        {"agent": seat.agent, **ended.output}
        for seat in script.snapshot.seats
        if (ended := script.ask_seat("position", StepKind.POSITION, seat, "Position", **given)) and ended.output
    ]
    if script.busy:
        script.sealed.update(step.key for step in script.steps)
    return positions


def _rebuttals(script: Script, number: int, table: dict[str, Any]) -> list[dict[str, Any]]:
    speakers = {position["agent"] for position in table["positions"]}
    given = {"options": script.debate.options, "round": number, **table}
    key, title = StepKey.of("rebuttal", number), f"Rebuttal {number}"
    return [
        {"agent": seat.agent, "round": number, **ended.output}
        for seat in script.snapshot.seats
        if seat.agent in speakers and len(speakers) > 1
        if (ended := script.ask_seat(key, StepKind.REBUTTAL, seat, title, **given)) and ended.output
    ]


def _conclude(script: Script, result: Result, table: dict[str, Any]) -> None:
    """Code writes the outcome and the dissent. The synthesis follows them, and only where something was decided."""
    script.conclusion.vote, against = result, decision.dissent(result)
    script.conclusion.dissent = [
        voice
        for voice in result.voices
        if voice in against or (debate.last_word(script, voice.agent) or {}).get("dissent") == Dissent.HOLD
    ]
    if result.voices and result.status != Status.VETOED and not script.snapshot.deserted:
        ballots = [vars(voice) for voice in result.voices]
        given = {"devils_advocate": False, "outcome": result.headline, "ballots": ballots, **table}
        given |= {"questions": asked} if (asked := debate.record(script)) else {}
        script.ask("synthesize", StepKind.SYNTHESIZE, "queen", "Sum up", **given)
        script.conclusion.synthesis = script.answer("synthesize", "summary")
    paragraphs = [f"{result.headline}."]
    if result.winner:
        holding = (voice for voice in script.conclusion.dissent if voice not in against)
        paragraphs += [
            *decision.words(against, "Dissent from "),
            *(f"{voice.agent} {decision.stand(voice.choice, result.winner)}: {voice.rationale}" for voice in holding),
            script.conclusion.synthesis or "",
        ]
    script.conclusion.summary = "\n\n".join(filter(None, paragraphs))


FLOW = FlowType(
    "council",
    "Council: debate, then vote",
    advance,
    phases=(
        Phase("Positions", ("position", "answer")),
        debate.PHASE,
        Phase("Rebuttals", ("rebuttal",)),
        Phase("Vote", ("ballot", debate.PREFIX)),
    ),
    options=(*VOTE_OPTIONS, "options", "open", "seats", "models", "rounds", "devils_advocate"),
    fewest_seats=2,
    usual_seats=5,
)
