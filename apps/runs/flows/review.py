"""Flow `review`, and the gate that other flows go through: review → verify → votes on severity."""

from collections.abc import Sequence
from typing import Any

from apps.runs.flows.script import Dimension, Script, Snapshot
from apps.runs.review import diffs
from apps.runs.review.gate import Finding
from apps.runs.steps.outputs import MATERIAL_OF, Check, Severity, StepKind
from apps.runs.team.personas import RunSeat

DIMENSIONS = ("security", "correctness")
FEWEST_WHEN_TRIGGERED = 2
FOCUS = {
    "correctness": "Does it do what it should on every path, including errors, empty input, limits and concurrency?",
    "persistence": "Can it lose, corrupt or duplicate stored data, in a crash, a retry, a migration or a rollback?",
    "integration": "Does it still fit its callers, its public contracts, its configuration and its dependencies?",
    "security": "Can anyone read or do what they should not, through missing checks, injection or exposed secrets?",
    "performance": "Does its time, memory or number of queries grow badly with real amounts of data?",
}


def dimension(name: str, focus: str | None = None) -> Dimension:
    return Dimension(name, focus or FOCUS.get(name, f"Everything in the change that concerns {name}."))


def with_triggered(snapshot: Snapshot, diff: str | None, chosen: Sequence[Dimension]) -> list[Dimension]:
    """`chosen`, plus what the diff's paths call for. A match needs two reviewers, however small the diff."""
    found = {each.name: each for each in chosen}
    known = {each.name: each for each in snapshot.dimensions}
    if names := diffs.triggered(diff, snapshot.trigger_paths):
        for name in (*names, *known, *DIMENSIONS):
            if name in names or len(found) < FEWEST_WHEN_TRIGGERED:
                found.setdefault(name, known.get(name) or dimension(name))
    return list(found.values())


def advance(script: Script) -> None:
    snapshot = script.snapshot
    script.diff, script.merged_text = snapshot.diff, None if snapshot.diff else snapshot.text or snapshot.objective
    gate(script, with_triggered(snapshot, snapshot.diff, snapshot.dimensions))


def material(script: Script) -> dict[str, Any]:
    """What is judged: the real diff or, with none, the text."""
    return {"diff": script.diff, "text": None if script.diff else script.merged_text}


def _same_material(script: Script) -> dict[str, Any]:
    """For the steps of which there is one for each finding, so that a large diff is not stored that often."""
    return {MATERIAL_OF: f"review:{script.reviewed_on[0].name}"}


def unrefuted(script: Script) -> list[dict[str, Any]]:
    return [finding.model_dump(mode="json", exclude_defaults=True) for finding in script.all_findings if finding.stands]


def gate(script: Script, dimensions: Sequence[Dimension]) -> None:
    script.reviewed_on = dimensions
    reports = [
        script.ask(
            f"review:{each.name}",
            StepKind.REVIEW,
            "reviewer",
            each.name.capitalize(),
            dimension=each.name,
            focus=each.focus,
            **material(script),
        )
        for each in dimensions
    ]
    reported = [
        {**found, "dimension": each.name, "reviewer": report.agent}
        for each, report in zip(dimensions, reports, strict=True)
        if report and report.output
        for found in report.output["findings"]
    ]
    findings = [Finding(**found, id=f"F{number}") for number, found in enumerate(reported, 1)]
    if script.busy:  # Until then nobody sees another's findings.
        script.sealed_findings = findings
        return
    script.findings = findings
    as_reported = [finding.model_dump(mode="json", exclude_defaults=True) for finding in findings]
    for finding, own in zip(findings, as_reported, strict=True):
        others = [other for other in as_reported if other is not own]
        check = script.ask(
            f"verify:{finding.id}",
            StepKind.VERIFY,
            "reviewer",
            finding.summary,
            verifies=f"review:{finding.dimension}",
            finding=own,
            other_findings=others,
            **_same_material(script),
        )
        if check and check.output:
            finding.verification, finding.verifier = Check(check.output["verdict"]), check.agent
            finding.reason, finding.conflicts_with = check.output["reason"], check.output.get("conflicts_with") or []
    if script.snapshot.vote_severity and not script.busy:
        _vote_on_severity(
            script, [RunSeat(report.agent) for report in reports if report and report.output and report.agent]
        )


def _vote_on_severity(script: Script, reviewers: Sequence[RunSeat]) -> None:
    """No rule of the gate reads the severity, so this unblocks nothing."""
    shown = {own["id"]: own for own in unrefuted(script)}
    for finding in (finding for finding in script.findings if finding.stands):
        result = script.vote(
            f"severity:{finding.id}",
            f"Vote on the severity of {finding.id}",
            f"How severe is {finding.summary}",
            reviewers,
            list(Severity),
            procedural=True,
            finding=shown[finding.id],
            other_findings=[other for other in shown.values() if other["id"] != finding.id],
            **_same_material(script),
        )
        if result and result.winner:
            finding.reported_severity, finding.severity = finding.severity, Severity(result.winner)
