"""Take a change from its first diff to its merge. What blocks it goes back to a writer in a fix round.

A fix is an ordinary `work` step that builds on the last diff, so any agent that can do a sub-task can do one.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from operator import attrgetter
from typing import Any

from apps.runs.flows.script import FixRound, Phase, Script
from apps.runs.flows.snapshot import Feedback, MergeRequest, SentBack
from apps.runs.flows.stages import reviews, work
from apps.runs.review import diffs, gate, proofs
from apps.runs.review.gate import Finding, Rule
from apps.runs.steps.kinds import StepKey
from apps.runs.steps.outputs import Category, MergeReport, MergeStatus, Severity, StepKind
from hivecenter.text import clip

PHASE = Phase("Fixes", ("fix", "combine"), optional=True)
USUAL_ROUNDS = 2
TASK = "Fix the problems of the change so far."
# Workers tell the parts of a change by their numbers, and those of a plan's sub-tasks are lower than these.
FIX_NUMBER, FIRST_PROOF_NUMBER = 100, 101

MERGE_PHASE = Phase("Merge", ("merging",), optional=True)
# The step that moves a rechecked change to today's base.
MOVE_KEY = StepKey.of("check", "base")


def resume(script: Script, earlier: SentBack) -> None:
    """Takes over the change of a run that was sent back. This first fix is not counted against `fix_rounds`."""
    script.diff, script.findings = earlier.diff, [finding.model_copy() for finding in earlier.findings]
    script.merged_text = earlier.work
    script.work = [_part(0, f"What {earlier.run} did", None, earlier.work)]
    if earlier.recheck:
        _move_to_todays_base(script, earlier)
        return
    problems = [f"{earlier.run} was sent back. The steering notes say why.", *earlier.blocked_by]
    fix(script, problems, earlier.failed_checks)


def _move_to_todays_base(script: Script, earlier: SentBack) -> None:
    """A writer is needed only for a conflict. A program that cannot move a change leaves the diff as it is."""
    if not (script.snapshot.checked and earlier.written_on):
        return
    given: dict[str, Any] = {"diff": script.diff, "round": 0, "written_on": earlier.written_on}
    ended = script.ask(MOVE_KEY, StepKind.CHECK, "tester", "Move the change to today's base", **given)
    if not (ended and ended.output):
        return
    if error := ended.output["error"]:
        script.reasons.append(gate.Reason(Rule.ABSENCE, f"The change could not be moved to today's base. {error}"))
    script.diff = ended.output["rebased"] or script.diff
    if conflicts := ended.output["conflicts"]:
        fix(script, _after_moving(conflicts), [])


def _after_moving(conflicts: Sequence[str]) -> list[str]:
    return [
        "The base has moved since the change was written, and the change now lies on the new base.",
        *(f"{path} has conflict markers. Keep what both sides meant to do." for path in conflicts),
    ]


def judge_until_sound(script: Script) -> None:
    if any(reason.rule == Rule.ABSENCE for reason in script.reasons):
        return
    if not any(result["result"] for result in script.work) or script.changed_nothing:
        return
    _judge(script)
    limit = script.snapshot.fix_rounds
    for _ in range((USUAL_ROUNDS if script.checks or script.snapshot.done_when else 0) if limit is None else limit):
        if script.busy or not (problems := _problems(script)):
            return
        if fix(script, problems, [check.brief for check in script.round.checks if not check.passed]):
            _judge(script)


def _judge(script: Script) -> None:
    snapshot, checked = script.snapshot, reviews.passes(script)
    # What a full review found is cleared only by another.
    light = script.light and not any(finding.reviewer and finding.is_open for finding in script.findings)
    if checked:
        if dimensions := reviews.with_triggered(snapshot, script.diff, () if light else reviews.suited(script)):
            reviews.gate(script, dimensions)
        elif snapshot.critic:
            key = StepKey.of("critique", round=script.round.number)
            script.ask(key, StepKind.CRITIQUE, "critic", "Critique the work", **reviews.material(script))
            script.conclusion.critique = script.answer(key, "critique")
    if script.busy:
        return
    for conflict in (*script.conflicts, *_markers_left(script)):
        script.findings.append(_conflict_finding(script, conflict))
    script.conflicts = []
    if checked and not script.incomplete:
        _close_earlier_findings(script)


def _problems(script: Script) -> list[str]:
    """What a writer can mend. A run with an absent step is blocked whatever a writer does.

    A check that fails on the base too is not the change's fault, so it costs no fix round.
    """
    if script.incomplete:
        return []
    still_open = {finding.id for finding in script.findings if finding.is_open}
    failed = [check.summary for check in script.round.checks if not (check.passed or check.failed_on_base)]
    found = (each for each in script.ruling.reasons if each.rule == Rule.UNMET or still_open & set(each.findings))
    return [*failed, *(reason.text for reason in found)]


def fix(script: Script, problems: Sequence[str], failed_checks: Sequence[dict[str, Any]]) -> bool:
    """One round. Returns whether it has ended with another change, which is then to be judged."""
    number, snapshot = len(script.rounds) + 1, script.snapshot
    so_far = list(filter(work.changes_something, [_part(0, "The change so far", script.diff), *_proofs(script)]))
    ended = script.ask(
        StepKey.of("fix", number),
        StepKind.WORK,
        "coder",
        f"Fix round {number}",
        task=TASK,
        problems=list(problems),
        findings=[_for_the_writer(finding, so_far) for finding in script.findings if finding.is_open],
        failed_checks=list(failed_checks),
        dependencies=so_far,
        diff=snapshot.diff,
        text=snapshot.text if script.diff else script.merged_text,
    )
    result = work.result_of(FIX_NUMBER, "coder", TASK, ended) if ended else {}
    own = {name: result.get(name) for name in ("agent", "result", "diff")}
    script.rounds.append(FixRound(round=number, problems=list(problems), **own))
    if not ended:
        return False
    work.add_result(script, result, f"Fix round {number}")
    if not ended.output or (script.diff and not work.changes_something(result)):
        return False
    diff = work.combine(script, StepKey.of("combine", number), [*so_far, result])
    if script.busy or (diff and diff == script.diff and not script.conflicts):
        return False
    script.start_round(number, diff)
    return True


def _part(number: int, task: str, diff: str | None, result: str | None = None) -> dict[str, Any]:
    return {"number": number, "role": "coder", "task": task, "agent": None, "result": result, "diff": diff}


def _proofs(script: Script) -> list[dict[str, Any]]:
    """The tests that join the change. Two for one file might clash, so the writer adds the second."""
    added: list[dict[str, Any]] = []
    taken: set[str] = set()
    for finding in script.findings:
        if not (finding.proved and finding.proof and finding.is_open and finding.round == script.round.number):
            continue
        if taken.isdisjoint(paths := diffs.paths(finding.proof)) and not proofs.is_in(finding.proof, script.diff):
            added.append(_part(FIRST_PROOF_NUMBER + len(added), f"The test that proves {finding.id}", finding.proof))
            taken |= paths
    return added


def _for_the_writer(finding: Finding, so_far: work.Records) -> dict[str, Any]:
    """A proof that is among the diffs that the writer builds on is not given again."""
    if not finding.proved:
        return finding.brief
    joined = any(part["diff"] == finding.proof for part in so_far)
    return finding.brief | {"proof_note": finding.proof_note} | ({} if joined else {"proof": finding.proof})


def _close_earlier_findings(script: Script) -> None:
    """The new reviewers were told of them. A proved finding needs more: its test is in the change, and passes."""
    new = [each for each in script.findings if each.round == script.round.number and each.stands]
    claims, places = {(each.claim, each.path) for each in new}, {(each.category, each.path) for each in new}
    if not script.round.number:
        _count_repeats_once(script)
    for finding in script.findings:
        if finding.round == script.round.number:
            continue
        if finding.proved and finding.proof:  # Even if it was fixed, since a later round may take the test out.
            kept = proofs.is_in(finding.proof, script.diff)
            finding.fixed = kept and bool(script.round.checks)
            if not kept:
                finding.proof_note = "The test that proves it is missing from the change, or was altered or skipped."
        elif finding.is_open:
            finding.repeated = (finding.claim, finding.path) in claims
            # A reviewer that predates `earlier` answers by not reporting it again. Another finding of its category
            # in its file may be this one in other words.
            silent = not script.round.said_fixed and (finding.category, finding.path) not in places
            by_silence = (silent or not finding.reviewer) and _was_worked_on(script, finding)
            finding.fixed = not finding.repeated and script.round.said_fixed.get(finding.id, by_silence)
    script.last_reviewed = script.round.number


def _count_repeats_once(script: Script) -> None:
    """The change that was carried over is as it was, so nothing is fixed. A finding gives way only to its equal."""
    carried = len(script.snapshot.sent_back.findings) if script.snapshot.sent_back else 0
    same = attrgetter("claim", "path", "category", "severity", "breaks_check", "is_violation", "proved")
    again = {same(finding) for finding in script.findings[carried:] if finding.stands}
    for finding in script.findings[:carried]:
        finding.repeated |= same(finding) in again


def _was_worked_on(script: Script, finding: Finding) -> bool:
    """Whether a fix since the last review touched its file or, if it has none, was made because of it."""
    if not (finding.path and script.diff):
        return any(finding.id in reason.findings for reason in script.ruling.reasons)
    return any(finding.path in diffs.paths(each.diff or "") for each in script.rounds[script.last_reviewed :])


def _markers_left(script: Script) -> list[str]:
    earlier = script.snapshot.sent_back
    if not (script.diff and (script.merge.new_base or (earlier and earlier.written_on))):
        return []
    marked = (file for file in diffs.files(script.diff) if any(line.startswith("<<<<<<< ") for line in file.added))
    return [f"{file.path} still holds conflict markers." for file in marked]


def _conflict_finding(script: Script, claim: str) -> Finding:
    return Finding(
        id=script.finding_id(),
        claim=clip(claim, 2000),
        category=Category.CORRECTNESS,
        severity=Severity.VIOLATION,
        breaks_check=True,
        dimension="integration",
        reviewer=None,
        round=script.round.number,
    )


def with_merges(until_the_verdict: Callable[[Script], None]) -> Callable[[Script], None]:
    """Extends a flow with a step for each request to merge. A conflict with the base becomes a fix round."""

    def advance(script: Script) -> None:
        until_the_verdict(script)
        for number, request in enumerate(script.snapshot.merge_requests, 1):
            if script.finished:
                key = StepKey.of("merging", number)
                script.excused.add(key)
                script.merge.keeps_verdict, script.merge.report, script.merge.error = True, None, None
                _carry_out(script, key, request)

    return advance


def _carry_out(script: Script, key: str, request: MergeRequest) -> None:
    undoable = request.feedback or request.dropped
    before = deepcopy((script.diff, script.round, script.findings, script.reasons)) if undoable else None
    if request.feedback:
        stands = _answer(script, request.feedback)
    else:
        stands = True
        (_revert if request.reverts else _merge)(script, key, request)
    if before and (request.dropped or not stands):
        script.diff, script.round, script.findings, script.reasons = before
        script.steps = [step for step in script.steps if step.key in script.snapshot.ended]
        script.excused.update(step.key for step in script.steps)
        script.conflicts, script.sealed_findings, script.due, script.merge.keeps_verdict = [], [], [], True
        if request.feedback:
            script.merge.new_base, script.merge.head = request.base_commit, request.onto


def _answer(script: Script, feedback: Feedback) -> bool:
    """A fix round on a pull request's branch. Returns false if it has ended with no change."""
    script.merge.keeps_verdict, script.merge.new_base, script.merge.head = False, feedback.base_commit, feedback.head
    script.merge.requested += feedback.problems
    # A human has waived any step that was absent before the request was opened.
    script.excused.update(step.key for step in script.steps)
    script.start_round(number := len(script.rounds) + 1, feedback.diff)
    moved = _after_moving(feedback.conflicts) if feedback.conflicts else []
    if fix(script, [*feedback.problems, *moved], feedback.failed_checks):
        judge_until_sound(script)
    elif not script.busy:
        ended = script.snapshot.ended[StepKey.of("fix", number)]
        said = f"Its writer says: {ended.output['result']}" if ended.output else ended.cause or "It was stopped."
        asked = clip(" ".join(feedback.problems), 500)
        script.merge.error = f"Fix round {number} changed nothing for this: {asked} {clip(said, 700)}"
        return False
    return True


def _revert(script: Script, key: str, request: MergeRequest) -> None:
    """It happens whole or not at all, and never leads to a fix round."""
    given = request.for_the_step
    if not (ended := script.ask(key, StepKind.MERGE, "builder", "Revert", change=script.diff, **given)):
        return
    if not ended.output:
        script.merge.error = f"No worker carried out the revert. {ended.cause or 'It was stopped.'}"
    elif (report := MergeReport.model_validate(ended.output)).status == MergeStatus.REVERTED:
        script.merge.report = report
    else:
        script.merge.error = report.reason or "The worker that took it cannot revert. Upgrade it."


def _merge(script: Script, key: str, request: MergeRequest) -> None:
    title = "Push the fix" if request.url else "Open a pull request" if request.pull_request else "Merge"
    ended = script.ask(key, StepKind.MERGE, "builder", title, diff=script.diff, **request.for_the_step)
    if not ended:
        return
    if not ended.output:
        script.merge.error = f"No worker carried out the merge. {ended.cause or 'It was stopped.'}"
        return
    report = MergeReport.model_validate(ended.output)
    rechecked = gate.reported(ended.output["checks"], ended.agent)
    script.merge.head = report.head or script.merge.head
    if report.status == MergeStatus.MERGED:
        script.merge.report, script.merge.head = report, report.head or report.commit
        script.add_checks(rechecked)
    elif report.status in (MergeStatus.REFUSED, MergeStatus.REVERTED):
        script.merge.error = report.reason or "The worker answered a merge as if it were a revert."
    else:
        _fix_on_new_base(script, report, rechecked)


def _fix_on_new_base(script: Script, report: MergeReport, rechecked: list[gate.Check]) -> None:
    """The result is another change than the one that was approved, so it gets a verdict and waits to be merged."""
    script.merge.keeps_verdict, script.merge.new_base = False, report.base_commit
    script.add_checks(rechecked)
    failed = [check for check in rechecked if not check.passed]
    problems = [*_after_moving(report.conflicts), *(check.summary for check in failed)]
    script.start_round(len(script.rounds) + 1, report.diff)
    fix(script, problems, [check.brief for check in failed])
    if not script.busy:
        judge_until_sound(script)
