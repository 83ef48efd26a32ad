"""Flow `implementation`: design → vote → plan → work → the gate → vote on merging."""

from typing import Any

from apps.decisions.rules.tally import REJECT
from apps.hives.text import clip
from apps.runs.flows import decision, queen, review
from apps.runs.flows.script import Result, Script
from apps.runs.review import gate
from apps.runs.steps.outputs import StepKind

MAX_DESIGNS = 2


def advance(script: Script) -> None:
    snapshot = script.snapshot
    if not (design := _approved_design(script)) or not (subtasks := queen.plan(script, design=design)):
        return
    if queen.build(script, subtasks, design=design) is None:
        return
    # No vote can merge a blocked change, so none is called.
    if gate.judge(script.findings, script.absences).reasons:
        return
    question = f"Merge the change for: {clip(snapshot.objective, 2000)}"
    given = {"design": design, "findings": review.unrefuted(script), **review.material(script)}
    if result := script.vote("merge", "Vote on merging", question, snapshot.seats, **given):
        _conclude(script, result, "The vote on merging")


def _approved_design(script: Script) -> str | None:
    snapshot = script.snapshot
    given: dict[str, Any] = {"diff": snapshot.diff, "text": snapshot.text}
    for number in range(1, MAX_DESIGNS + 1):
        key = f"design:{number}"
        ended = script.ask(key, StepKind.DESIGN, "architect", "Design" if number == 1 else "Redesign", **given)
        if not ended or not ended.output:
            script.failed = ended is not None
            return None
        design = script.merged_text = ended.output["result"]
        question = f"Accept design {number} for: {clip(snapshot.objective, 2000)}"
        result = script.vote(f"accept:{number}", f"Vote on design {number}", question, snapshot.seats, design=design)
        if result is None:
            return None
        if result.approved:
            return design
        if result.winner != REJECT or number == MAX_DESIGNS:
            _conclude(script, result, "The vote on the design")
            break
        objections = [vars(voice) for voice in result.voices if voice.choice == REJECT]
        given = given | {"rejected_design": design, "objections": objections}
    return None


def _conclude(script: Script, result: Result, vote: str) -> None:
    script.result, script.dissent = result, decision.dissent(result)
    outcome = f"{vote}: {result.headline}."
    script.summary = "\n\n".join([outcome, *decision.words(result.voices)])
    if not result.approved:
        script.reasons.append(gate.Reason(gate.Rule.VOTE, outcome))
    elif result.advisory_reason:
        script.reasons.append(gate.Reason(gate.Rule.VOTE, f"{vote} only advises. {result.advisory_reason}"))
