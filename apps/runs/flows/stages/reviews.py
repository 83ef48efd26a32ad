"""The gate's steps: the repository's checks, then reviews, proofs, verifications and votes on severity."""

from collections.abc import Mapping, Sequence
from typing import Any

from apps.runs.flows.script import Phase, Script
from apps.runs.flows.snapshot import Dimension, Ended, Snapshot
from apps.runs.review import diffs, evidence, proofs
from apps.runs.review.gate import Criterion, Finding, Reason, Rule, reported
from apps.runs.steps.kinds import StepKey
from apps.runs.steps.outputs import Evidence, Severity, StepKind, Verified
from apps.runs.team.personas import RunSeat

PHASES = (
    Phase("Checks", ("check",), optional=True),
    Phase("Review", ("review", "critique")),
    Phase("Verify", ("verify", "proof", "severity")),
)
DIMENSIONS = ("security", "correctness")
FEWEST_WHEN_TRIGGERED = 2
FOCUS = {
    "correctness": "Does it do what it should on every path, including errors, empty input, limits and concurrency?",
    "persistence": "Can it lose, corrupt or duplicate stored data, in a crash, a retry, a migration or a rollback?",
    "integration": "Does it still fit its callers, its public contracts, its configuration and its dependencies?",
    "security": "Can anyone read or do what they should not, through missing checks, injection or exposed secrets?",
    "performance": "Does its time, memory or number of queries grow badly with real amounts of data?",
    "clarity": "Could its readers follow it and act on it? Is anything that they need missing, or said twice?",
}
# A lone reviewer has no colleague to leave anything to.
SOLE = Dimension("correctness", "Is it right on every path that it touches, and does it break or endanger anything?")
PROSE_FILES = (".md", ".markdown", ".rst", ".adoc")
FOR_PROSE = Dimension("correctness", "Is what it says true of this repository? Do its commands and links work?")


def passes(script: Script) -> bool:
    """Whether the reviewers may start: the checks have passed, or there are none."""
    snapshot = script.snapshot
    if snapshot.given_checks:
        script.add_checks(snapshot.given_checks)
        script.round.evidence = snapshot.given_evidence
    elif snapshot.checked and script.diff:
        key = StepKey.of("check", round=script.round.number)
        ended = script.ask(key, StepKind.CHECK, "tester", "Run the checks", diff=script.diff, round=script.round.number)
        if not ended or not ended.output:
            return False
        if error := ended.output["error"]:
            script.reasons.append(Reason(Rule.ABSENCE, f"The checks could not be run: {error}"))
            return False
        script.add_checks(reported(ended.output["checks"], ended.agent))
        script.round.evidence = (found := ended.output.get("evidence")) and Evidence.model_validate(found)
    return all(check.passed for check in script.round.checks)


def prove(script: Script, findings: Sequence[Finding]) -> None:
    """The checks have passed on the change, so if they fail now, it is because of the proof."""
    for finding in findings:
        if not finding.proof:
            continue
        finding.proof = proofs.tidied(finding.proof)
        if not (script.snapshot.checked and script.round.checks):
            finding.proof_note = "It was not run, because no worker runs checks for this run."
        elif objection := proofs.objection(finding.proof):
            finding.proof_note = f"It was not run, because {objection}."
        else:
            _run_proof(script, finding)


def _run_proof(script: Script, finding: Finding) -> None:
    key, title = StepKey.of("proof", finding.id), f"Run the proof of {finding.id}"
    script.excused.add(key)
    ended = script.ask(
        key, StepKind.CHECK, "tester", title, diff=script.diff, round=script.round.number, proof=finding.proof
    )
    if not ended:
        return
    if not ended.output or ended.output["error"]:
        finding.proof_note = f"It could not be run: {ended.output['error'] if ended.output else ended.cause}"
        return
    failed = [check for check in reported(ended.output["checks"], ended.agent) if not check.passed]
    finding.proved = bool(failed)
    finding.proof_note = (
        "\n".join(f"With it, {check.name} {check.ending}:\n{check.output[-2000:]}" for check in failed)
        or "The checks pass with it, so it shows nothing."
    )


def dimension(name: str, focus: str | None = None) -> Dimension:
    return Dimension(name, focus or FOCUS.get(name, f"Everything in the change that concerns {name}."))


def suited(script: Script) -> Sequence[Dimension]:
    """The dimensions that were named for the run, or else those that the size and the kind of its change call for."""
    snapshot, files = script.snapshot, diffs.files(script.diff) if script.diff else ()
    if snapshot.dimensions_named or diffs.triggered(script.diff, snapshot.trigger_paths):
        return snapshot.dimensions
    lines, limits = sum(len(file.added) + len(file.removed) for file in files), snapshot.small_limits
    small = script.small and limits and lines <= limits.lines and len(files) <= limits.files
    if files and all(path.lower().endswith(PROSE_FILES) for path in diffs.paths(script.diff or "")):
        return [FOR_PROSE] if small else [FOR_PROSE, dimension("clarity")]
    return [SOLE] if small else snapshot.dimensions


def with_triggered(snapshot: Snapshot, diff: str | None, chosen: Sequence[Dimension]) -> list[Dimension]:
    """`chosen`, plus what the diff's paths call for. A match needs two reviewers, however small the diff."""
    found = {each.name: each for each in chosen}
    known = {each.name: each for each in snapshot.dimensions}
    if names := diffs.triggered(diff, snapshot.trigger_paths):
        for name in (*names, *known, *DIMENSIONS):
            if name in names or len(found) < FEWEST_WHEN_TRIGGERED:
                found.setdefault(name, known.get(name) or dimension(name))
    return list(found.values())


def material(script: Script) -> dict[str, Any]:
    """What is judged: the real diff or, with none, the text."""
    return {"diff": script.diff, "text": None if script.diff else script.merged_text}


def unrefuted(script: Script) -> list[dict[str, Any]]:
    return [finding.brief for finding in script.all_findings if finding.stands and not finding.repeated]


def gate(script: Script, dimensions: Sequence[Dimension]) -> None:
    script.round.reviewed_on = dimensions
    reports = _reviews(script, dimensions)
    # By the id of each finding: the review that reported it.
    sources: dict[str, str] = {}
    findings: list[Finding] = []
    for key, (name, report) in reports.items():
        if not (report and report.output):
            continue
        if not script.busy:
            _note_answers(script, report.output, report.agent)
        for found in report.output["findings"]:
            label = script.finding_id(len(findings))
            findings.append(Finding(**found, id=label, dimension=name, reviewer=report.agent))
            findings[-1].round, sources[label] = script.round.number, key
    if script.busy:  # Until then nobody sees another's findings.
        script.sealed_findings = findings
        return
    script.findings += findings
    # A test that fails settles a finding, so a verifier is paid only for the others. It may hand in a proof too.
    as_reported, unproved = [finding.brief for finding in findings], [each for each in findings if not each.proof]
    prove(script, findings)
    if not script.busy:
        _verify(script, findings, as_reported, sources)
    if not script.busy:
        prove(script, unproved)
    if script.snapshot.vote_severity and not script.busy:
        reviewers = {report.agent: None for _, report in reports.values() if report and report.output}
        _vote_on_severity(script, findings, sources, [RunSeat(name) for name in reviewers if name])


def _note_answers(script: Script, review: Mapping[str, Any], reviewer: str | None) -> None:
    """One reviewer's no outweighs another's yes, for an earlier finding as for a sentence of `done_when`."""
    fixed, answered = script.round.said_fixed, script.round.answered
    for said in review.get("earlier") or ():
        fixed[said["id"].upper()] = said["fixed"] and fixed.get(said["id"].upper(), True)
    for said in review.get("criteria") or ():
        before = answered.get(said["number"])
        if before is None or before.met is None or (before.met and said["met"] is False):
            sentence = script.snapshot.done_when[said["number"] - 1]
            answered[said["number"]] = Criterion(**said, sentence=sentence, reviewer=reviewer)


def _reviews(script: Script, dimensions: Sequence[Dimension]) -> dict[str, tuple[str, Ended | None]]:
    """One step for each dimension and each part of the diff. Returns their dimensions and reports by key."""
    given = material(script) | _passed_checks(script)
    pieces: Sequence[str | None] = [script.diff]
    if script.diff and script.snapshot.part_chars:
        shown = diffs.split(script.diff, script.snapshot.part_chars)
        pieces, given = shown.parts, given | ({"files_not_shown": list(shown.unseen)} if shown.unseen else {})
    if script.diff and (told := evidence.for_reviewers(script.diff, script.round.checks, script.round.evidence)):
        given["test_evidence"] = told
    if earlier := [finding.brief for finding in script.findings if finding.is_open]:
        given["earlier_findings"] = earlier
    if script.merge.requested:
        given["requested_changes"] = list(script.merge.requested)
    reports: dict[str, tuple[str, Ended | None]] = {}
    for each in dimensions:
        for number, piece in enumerate(pieces, 1):
            key = StepKey.of("review", each.name, round=script.round.number, part=number if len(pieces) > 1 else 0)
            title, own = each.name.capitalize(), dict[str, Any](diff=piece)
            if len(pieces) > 1:
                own["part"] = f"{number} of {len(pieces)}"
                title = f"{title}, part {own['part']}"
            own |= {"dimension": each.name, "focus": each.focus, "alone": len(dimensions) == 1}
            own["judges_objective"] = bool(script.work) and each is dimensions[0]
            reports[key] = each.name, script.ask(key, StepKind.REVIEW, "reviewer", title, **given | own)
    return reports


def _passed_checks(script: Script) -> dict[str, Any]:
    """Only where a worker can run a proof is one worth asking for."""
    commands = [check.command for check in script.round.checks]
    return {"passed_checks": commands} if commands and script.snapshot.checked else {}


def _verify(
    script: Script, findings: Sequence[Finding], as_reported: list[dict[str, Any]], sources: dict[str, str]
) -> None:
    """These steps refer to the review's material, so that a large diff is not stored once for each finding."""
    for finding, own in zip(findings, as_reported, strict=True):
        if finding.proved:
            continue
        ended = script.ask(
            StepKey.of("verify", finding.id),
            StepKind.VERIFY,
            "reviewer",
            finding.summary,
            verifies=sources[finding.id],
            finding=own | ({"proof": finding.proof, "proof_note": finding.proof_note} if finding.proof else {}),
            other_findings=[other for other in as_reported if other is not own],
            material_of=sources[finding.id],
            **_passed_checks(script),
        )
        if ended and ended.output:
            finding.verification, finding.verifier = Verified(ended.output["verdict"]), ended.agent
            finding.reason, finding.conflicts_with = ended.output["reason"], ended.output.get("conflicts_with") or []
            finding.proof = finding.proof or ended.output.get("proof")


def _vote_on_severity(
    script: Script, findings: Sequence[Finding], sources: dict[str, str], reviewers: Sequence[RunSeat]
) -> None:
    """The gate goes by the higher of the reported and the voted severity, so this unblocks nothing."""
    shown = {finding.id: finding.brief for finding in findings if finding.stands}
    for finding in (finding for finding in findings if finding.stands):
        result = script.vote(
            StepKey.of("severity", finding.id),
            f"Vote on the severity of {finding.id}",
            f"How severe is {finding.summary}",
            reviewers,
            list(Severity),
            procedural=True,
            finding=shown[finding.id],
            other_findings=[other for other in shown.values() if other["id"] != finding.id],
            material_of=sources[finding.id],
        )
        if result and result.winner:
            finding.reported_severity, finding.severity = finding.severity, Severity(result.winner)
