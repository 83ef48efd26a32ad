"""Flow `queen`: triage → plan → work → review → verify → synthesize."""

from collections.abc import Mapping, Sequence
from typing import Any

from apps.hives.text import clip
from apps.hives.vocabulary import QueenType
from apps.runs.flows import modes, review
from apps.runs.flows.script import Script
from apps.runs.review import gate
from apps.runs.steps.outputs import Category, Severity, StepKind

DIMENSIONS = ("correctness", "persistence", "integration")

Records = Sequence[Mapping[str, Any]]


def advance(script: Script) -> None:
    snapshot = script.snapshot
    simple = False
    # Someone who wants to approve a plan must get one.
    if snapshot.triage and not snapshot.approve_plan:
        if not script.ask("triage", StepKind.TRIAGE, "queen", "Size up the task"):
            return
        simple = bool(script.answer("triage", "simple"))
    subtasks = [{"role": "builder", "task": snapshot.objective}] if simple else plan(script)
    if subtasks and (results := build(script, subtasks, light=simple or snapshot.critic)) is not None:
        _synthesize(script, results)


def plan(script: Script, **given: Any) -> Records | None:
    """The sub-tasks, once they may start."""
    snapshot = script.snapshot
    given |= {"queen_type": snapshot.queen_type, "diff": snapshot.diff, "text": snapshot.text}
    ended = script.ask("plan", StepKind.PLAN, "queen", "Split the objective", **given)
    if not ended or not ended.output:
        script.failed = ended is not None
        return None
    script.plan = snapshot.approved_plan or ended.output["subtasks"]
    modes.settle(script)
    script.awaits_approval = snapshot.approve_plan and not snapshot.approved_plan
    return None if script.awaits_approval else script.plan


def build(script: Script, subtasks: Records, *, light: bool = False, **given: Any) -> Records | None:
    """Work, integration and review. Returns the sub-tasks' results once all of that has ended."""
    results = _work(script, subtasks, given)
    if script.busy:
        return None
    conflicts = _combine(script, results)
    if script.busy:
        return None
    if any(result["result"] for result in results):
        _review(script, light=light)
    if script.busy:
        return None
    script.findings += [_conflict(len(script.findings) + number, text) for number, text in enumerate(conflicts, 1)]
    return results


def _work(script: Script, subtasks: Records, given: Mapping[str, Any]) -> Records:
    """A sub-task whose dependency is absent still runs, and is told so. In the tactical mode none waits."""
    snapshot = script.snapshot
    results = {
        number: {
            "number": number,
            "role": subtask["role"],
            "task": subtask["task"],
            "agent": ended.agent,
            "result": None,
            "diff": None,
            "absent": ended.cause,
        }
        | dict(ended.output or {})
        for number, subtask in enumerate(subtasks, 1)
        if (ended := snapshot.ended.get(f"work:{number}"))
    }
    # A plan that a human approved keeps its order, unless the run has voted to change its mode since.
    at_once = script.mode == QueenType.TACTICAL and script.answer("plan", "mode") == QueenType.STRATEGIC
    given = {
        "diff": snapshot.diff,
        "text": snapshot.text,
        "progress_wanted": script.mode == QueenType.TACTICAL,
        **given,
    }
    for number, subtask in enumerate(subtasks, 1):
        task, after = subtask["task"], subtask.get("after") or ()
        ready = [results[earlier] for earlier in after if earlier in results]
        if at_once or len(ready) == len(after):
            title = f"{number}. {clip(task, 120)}"
            script.ask(f"work:{number}", StepKind.WORK, subtask["role"], title, task=task, dependencies=ready, **given)
    if results:
        script.merged_text = "\n\n".join(map(_under_heading, results.values()))
    return list(results.values())


def _under_heading(result: Mapping[str, Any]) -> str:
    heading = f"## {result['number']}. {clip(result['task'], 120)} ({result['agent'] or result['role']})"
    return f"{heading}\n\n{result['result'] or 'Absent: ' + result['absent']}"


def _combine(script: Script, results: Records) -> list[str]:
    """Sets the diff to review, and returns the conflicts."""
    changes = [result for result in results if result["diff"] and result["diff"].strip()]
    if len(changes) < 2:
        script.diff = changes[0]["diff"] if changes else None
        return []
    merge = script.ask("integrate", StepKind.INTEGRATE, "builder", "Combine the diffs", diffs=changes)
    if not merge:
        return []
    output = merge.output or {"diff": "", "conflicts": []}
    # If they could not be combined, the parts are reviewed side by side, and the run is blocked in any case.
    script.diff = (
        output["diff"]
        if output["diff"].strip()
        else "".join(each["diff"].removesuffix("\n") + "\n" for each in changes)
    )
    return output["conflicts"]


def _review(script: Script, *, light: bool) -> None:
    snapshot = script.snapshot
    if dimensions := review.with_triggered(snapshot, script.diff, () if light else snapshot.dimensions):
        review.gate(script, dimensions)
    elif snapshot.critic:
        script.ask("critique", StepKind.CRITIQUE, "critic", "Critique the work", **review.material(script))
        script.critique = script.answer("critique", "critique")


def _conflict(number: int, text: str) -> gate.Finding:
    return gate.Finding(
        id=f"F{number}",
        claim=clip(f"The diffs could not be combined: {text}", 2000),
        category=Category.CORRECTNESS,
        severity=Severity.VIOLATION,
        breaks_check=True,
        dimension="integration",
        reviewer=None,
    )


def _group_summaries(script: Script, results: Records) -> Records:
    summaries = []
    for group in script.snapshot.groups:
        if own := [result for result in results if result["agent"] in group.members]:
            key, title = group.key, f"Sum up for {group.name}"
            script.ask(key, StepKind.SYNTHESIZE, "subqueen", title, seat=group.subqueen, group=group.name, results=own)
            if summary := script.answer(key, "summary"):
                summaries.append({"group": group.name, "result": summary})
    return summaries


def _synthesize(script: Script, results: Records) -> None:
    """It gets every result as well as the groups' summaries, so a sub-queen that fails loses no work."""
    results = [{**result, "diff": None} for result in results]
    groups = _group_summaries(script, results)
    if script.busy:
        return
    script.ask(
        "synthesize",
        StepKind.SYNTHESIZE,
        "queen",
        "Sum up",
        results=results,
        groups=groups,
        findings=review.unrefuted(script),
        critique=script.critique,
        reviewed=bool(script.reviewed_on),
        absent=[absence.summary for absence in script.absences],
    )
    script.summary = script.synthesis = script.answer("synthesize", "summary")
