"""Record what blocks a run, and with it its diff."""

from apps.hives.events.changes import Change
from apps.runs.flows.script import Script
from apps.runs.models import Block, Run
from apps.runs.review import diffs, gate
from apps.runs.steps.outputs import Category


def hold_diff(change: Change, run: Run, script: Script) -> None:
    """No verification lifts a safety finding, so it blocks its diff at once, and no quicker rerun gets it through."""
    texts = [_early_text(finding) for finding in script.all_findings if finding.category == Category.SAFETY]
    if texts and script.diff:
        held = set(run.blocks.values_list("text", flat=True))
        for text in dict.fromkeys(text for text in texts if text not in held):
            _save(_new(change, run), gate.Reason(gate.Rule.SAFETY, text), script.diff)


def record(change: Change, run: Run, script: Script) -> gate.Ruling:
    """A block that `hold_diff` made gets its final wording, and keeps its label and its waiver."""
    ruling = gate.judge(script.all_findings, script.absences)
    early = {block.text: block for block in run.blocks.all()}
    texts = {finding.id: _early_text(finding) for finding in script.all_findings}
    for reason in (*ruling.reasons, *script.reasons):
        block = early.pop(texts[reason.findings[0]], None) if reason.rule == gate.Rule.SAFETY else None
        _save(block or _new(change, run), reason, script.diff if reason.findings else None)
    return ruling


def _early_text(finding: gate.Finding) -> str:
    """Without its id, which is not settled until every review is in."""
    return f"Safety finding by the {finding.dimension} review: {finding.gist}"


def _new(change: Change, run: Run) -> Block:
    return Block(hive=change.hive, number=change.next_number("block"), run=run)


def _save(block: Block, reason: gate.Reason, diff: str | None) -> None:
    block.rule, block.text, block.findings = reason.rule, reason.text, list(reason.findings)
    block.diff_sha256 = diffs.sha256(diff) if diff else None
    block.save()
