"""Flow `queen`: triage → plan → work → review → verify → synthesize."""

from collections.abc import Mapping, Sequence
from typing import Any

from apps.memory.layout import clip
from apps.runs import gate
from apps.runs.flows import review
from apps.runs.flows.script import Script
from apps.runs.outputs import Category, Severity, StepKind

DIMENSIONS = ("correctness", "persistence", "integration")


def advance(script: Script) -> None:
    snapshot = script.snapshot
    simple = False
    # Someone who wants to approve a plan must get one.
    if snapshot.triage and not snapshot.approve_plan:
        if not (triage := script.ask("triage", StepKind.TRIAGE, "queen", "Size up the task")):
            return
        simple = bool(triage.output and triage.output["simple"])
    subtasks = [{"role": "builder", "task": snapshot.objective}] if simple else _plan(script)
    if not subtasks:
        return
    results = _work(script, subtasks)
    if script.busy:
        return
    conflicts = _combine(script, results)
    if script.busy:
        return
    if any(result["result"] for result in results):
        _review(script, light=simple or snapshot.critic)
    if script.busy:
        return
    script.findings += [_conflict(len(script.findings) + number, text) for number, text in enumerate(conflicts, 1)]
    _synthesize(script, results)


def _plan(script: Script) -> Sequence[Mapping[str, Any]] | None:
    snapshot = script.snapshot
    plan = script.ask("plan", StepKind.PLAN, "queen", "Split the objective", diff=snapshot.diff, text=snapshot.text)
    if not plan or not plan.output:
        script.failed = plan is not None
        return None
    script.plan = snapshot.approved_plan or plan.output["subtasks"]
    script.awaits_approval = snapshot.approve_plan and not snapshot.approved_plan
    return None if script.awaits_approval else script.plan


def _work(script: Script, subtasks: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """A sub-task whose dependency is absent still runs, and is told so."""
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
    for number, subtask in enumerate(subtasks, 1):
        after = subtask.get("after") or ()
        if all(earlier in results for earlier in after):
            given = {"task": subtask["task"], "dependencies": [results[earlier] for earlier in after]}
            title = f"{number}. {clip(subtask['task'], 120)}"
            script.ask(
                f"work:{number}", StepKind.WORK, subtask["role"], title, **given, diff=snapshot.diff, text=snapshot.text
            )
    if results:
        script.merged_text = "\n\n".join(
            f"## {each['number']}. {clip(each['task'], 120)} "
            f"({each['agent'] or each['role']})\n\n{each['result'] or 'Absent: ' + each['absent']}"
            for each in results.values()
        )
    return list(results.values())


def _combine(script: Script, results: Sequence[Mapping[str, Any]]) -> list[str]:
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
        critique = script.ask("critique", StepKind.CRITIQUE, "critic", "Critique the work", **review.material(script))
        script.critique = critique.output["critique"] if critique and critique.output else None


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


def _synthesize(script: Script, results: Sequence[Mapping[str, Any]]) -> None:
    synthesis = script.ask(
        "synthesize",
        StepKind.SYNTHESIZE,
        "queen",
        "Sum up",
        results=[{**result, "diff": None} for result in results],
        findings=[
            finding.model_dump(mode="json", exclude_defaults=True) for finding in script.findings if finding.stands
        ],
        critique=script.critique,
        reviewed=bool(script.reviewed_on),
        absent=[absence.summary for absence in script.absences],
    )
    script.summary = synthesis.output["summary"] if synthesis and synthesis.output else None
