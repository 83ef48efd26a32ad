"""A run's verdict: the blocks that it cites, their waivers, and its entry in memory."""

from typing import Any
from uuid import UUID

from django.db.models import F, Q

from apps.core.errors import Conflict, NotFound
from apps.core.messages import literal
from apps.decisions.rules.tally import APPROVE
from apps.hives import secrets
from apps.hives.agents.audience import PUBLIC
from apps.hives.changes import Change, changing
from apps.hives.models import Agent, Event
from apps.hives.vocabulary import SERVER, Kind, Rank
from apps.memory.entries import keys
from apps.memory.entries.drafts import draft
from apps.runs import board, results
from apps.runs.board import Board, about_run
from apps.runs.events import VerdictDismissed, VerdictReached, VerdictWaived
from apps.runs.flows.script import Script
from apps.runs.models import Block, Run, Verdict
from apps.runs.repositories import delivery
from apps.runs.review import diffs, evidence, gate
from apps.runs.review.gate import Outcome
from apps.runs.schemas import BlockOut, VerdictOut, Waiver
from apps.runs.steps.outputs import Category, StepKind
from hivecenter import credentials
from hivecenter.text import clip

NO_CHANGE = "No file was changed, so nothing was checked or reviewed."


def hold_diff(change: Change, run: Run, script: Script) -> None:
    """No verification lifts a safety finding, so it blocks its diff at once, and no quicker rerun gets it through."""
    unsafe = [finding for finding in script.all_findings if finding.category == Category.SAFETY]
    if unsafe and script.diff:
        blocks = list(run.blocks.all())
        recorded = {label for block in blocks for label in block.findings}
        texts = dict.fromkeys(_early_text(finding) for finding in unsafe if finding.id not in recorded)
        held = {block.text for block in blocks}
        for text in (text for text in texts if text not in held):
            _save(_new(change, run), gate.Reason(gate.Rule.SAFETY, text), script.diff)


def record(change: Change, run: Run, script: Script) -> gate.Ruling:
    """A block that `hold_diff` or an earlier verdict made gets its final wording, and keeps its label and waiver."""
    ruling, blocks = script.ruling, list(run.blocks.order_by("number"))
    ruling.reasons.extend(_added_keys(change, run, script))
    early = {finding.id: _early_text(finding) for finding in script.all_findings}

    def is_for(block: Block, reason: gate.Reason) -> bool:
        if not reason.findings:
            return block.text == reason.text and reason.rule != gate.Rule.CHECK
        if block.findings:
            return (block.rule, block.findings) == (reason.rule, list(reason.findings))
        return reason.rule == gate.Rule.SAFETY and block.text == early[reason.findings[0]]

    for reason in ruling.reasons:
        block = next((block for block in blocks if is_for(block, reason)), None)
        holds_diff = reason.findings or reason.rule == gate.Rule.CHECK
        _save(block or _new(change, run), reason, script.diff if holds_diff else None)
    if script.diff and script.round.checks and all(check.passed for check in script.round.checks):
        # A check can fail by chance. Passing it lifts that block, while leaving it out does not.
        failed = Block.objects.filter(hive=run.hive_id, rule=gate.Rule.CHECK, diff_sha256=diffs.sha256(script.diff))
        failed.update(diff_sha256=None)
    return ruling


def _added_keys(change: Change, run: Run, script: Script) -> list[gate.Reason]:
    """A diff is never masked, so a key that it brings into the repository blocks it."""
    if not script.diff:
        return []
    reports = [run.settings, *(ended.output or {} for ended in script.snapshot.ended.values())]
    known = {*change.hive.dismissed_secrets, *(digest for each in reports for digest in each.get("base_secrets", ()))}
    drafts = [
        secrets.drafted(change.hive, found, f"the diff of {run.label}", secrets.masked(change.hive, path))
        for path, found in credentials.added_by(script.diff)
        if found.digest not in known
    ]
    return [
        gate.Reason(
            gate.Rule.SECRET,
            f"The change adds what looks like a secret ({secret.kind}) to {draft.excerpt or 'a file'}. Take it out and "
            f"have it replaced. If it is none, a human admin can dismiss {secret.label} for good.",
            (secret.label,),
        )
        for draft, secret in zip(drafts, secrets.record(change, drafts), strict=False)
    ]


def _early_text(finding: gate.Finding) -> str:
    """It leaves out the finding's id, which is not settled until every review is in."""
    return f"Safety finding by the {finding.dimension} review: {finding.gist}"


def _new(change: Change, run: Run) -> Block:
    return Block(hive=change.hive, number=change.next_number("block"), run=run)


def _save(block: Block, reason: gate.Reason, diff: str | None) -> None:
    block.rule, block.text, block.findings = reason.rule, reason.text, list(reason.findings)
    block.diff_sha256 = diffs.sha256(diff) if diff else None
    block.save()


def reach(change: Change, board: Board, script: Script) -> None:
    run, ruling = board.run, record(change, board.run, script)
    digest = diffs.sha256(script.diff) if script.diff else None
    inherited = Q(hive=change.hive, diff_sha256=digest, waived_by=None) if digest else Q(run=run)
    verdict = Verdict(
        hive=change.hive,
        run=run,
        summary=_caveat(script) + (script.conclusion.summary or _plain_summary(script)),
        winner=script.winner,
        dissent=[vars(voice) for voice in script.conclusion.dissent],
        notes=[
            *ruling.notes,
            *_remarks(board, script),
            *([f"Critique: {script.conclusion.critique}"] if script.conclusion.critique else []),
        ],
        absent=_absentees(board, script),
        dimensions=[dimension.name for dimension in script.round.reviewed_on],
        checks=evidence.account(script.round.checks, script.round.evidence) if board.flow.dimensions else None,
        diff_sha256=digest
        if script.round.reviewed_on or not all(check.passed for check in script.round.checks)
        else None,
    )
    voted = script.conclusion.vote if not board.flow.dimensions else None
    _issue(change, verdict, Q(run=run) | inherited, Outcome(voted.status) if voted else None)


def _remarks(board: Board, script: Script) -> list[str]:
    """Notes that come from the diff and its checks, whatever the reviewers said."""
    if not (script.diff and board.flow.dimensions and board.settings.part_chars):
        return []
    unseen = diffs.unseen(script.diff) if script.round.reviewed_on else ()
    doubts = evidence.doubts(script.diff, script.round.checks, script.round.evidence)
    return [*doubts, *([f"No reviewer saw: {', '.join(unseen)}."] if unseen else [])]


def waive(actor: Agent, reference: str | UUID, waiver: Waiver) -> Run:
    """The blocked verdict stays on record. Every run that the block held gets a new verdict that cites the waiver."""
    actor.require(Rank.QUEEN, "waive a block", human=True)
    with changing(actor) as change:
        run = board.find_run(actor, reference)
        verdict = run.verdicts.order_by("id").last()
        blocks = Block.objects.filter(Q(run=run) | _cited_in(verdict), hive=change.hive, waived_by=None)
        if not (chosen := list(blocks.filter(Block.called(waiver.block)) if waiver.block else blocks)):
            raise Conflict(
                "nothing_to_waive", f"{run.label} has no such block that is not waived. Its verdict lists them."
            )
        _lift(change, run, chosen, waiver.reason)
    return board.find_run(actor, run.id)


def after_dismissal(change: Change, dismissed: Event) -> None:
    """A value that is no secret no longer blocks any run."""
    label, reason = dismissed.data["label"], dismissed.data["reason"]
    blocks = Block.objects.filter(hive=change.hive, rule=gate.Rule.SECRET, findings=[label], waived_by=None)
    for block in blocks.select_related("run").order_by("number"):
        _lift(change, block.run, [block], reason or f"{label} is no secret.")


def _lift(change: Change, run: Run, chosen: list[Block], reason: str) -> None:
    Block.objects.filter(id__in=[block.id for block in chosen]).update(waived_by=change.actor_name, waiver=reason)
    labels = [block.label for block in chosen]
    about_run(change, run, VerdictWaived(blocks=labels, reason=reason))
    citing = Q(*(Q(verdicts__blocks__contains=[{"label": label}]) for label in labels), _connector=Q.OR)
    for held in Run.objects.filter(citing, hive=change.hive).distinct().order_by("number"):
        renewed = held.verdicts.latest("id")
        renewed.id, renewed.winner = None, results.of(Board(change.hive, held, change.now)).winner
        if any(block.rule == gate.Rule.VOTE for block in chosen):
            renewed.summary = f"{change.actor_name} waived the vote, so it no longer blocks.\n\n{renewed.summary}"
        _issue(change, renewed, _cited_in(renewed))


def dismiss(actor: Agent, reference: str | UUID) -> Run:
    """Takes a run out of the inbox that is blocked, or whose merge or revert did not happen. A block stands."""
    actor.require(Rank.QUEEN, "dismiss a blocked run", human=True)
    with changing(actor) as change:
        run = board.find_run(actor, reference)
        if run.blocked:
            run.blocked = False
            run.save(update_fields=["blocked"])
            about_run(change, run, VerdictDismissed())
        if delivery.needing_human(change.hive).filter(id=run.id).exists():
            delivery.set_aside(change, run, f"{actor.name} left it unmerged.")
    return run


def for_diff(reader: Agent, digest: str) -> VerdictOut:
    """The latest verdict of a full gate on this diff. A block by a finding overrides it until it is waived."""
    digest = digest.lower()
    verdict = Verdict.objects.filter(hive=reader.hive, diff_sha256=digest).order_by("run__number", "id").last()
    blocks = _shown(Q(hive=reader.hive, diff_sha256=digest, waived_by=None))
    if blocks and (verdict is None or verdict.outcome != Outcome.BLOCKED):
        run = board.find_run(reader, blocks[0]["run"])
        verdict = Verdict(
            run=run,
            outcome=Outcome.BLOCKED,
            summary=f"{run.label} found what blocks this diff.",
            blocks=blocks,
            notes=[],
            absent=[],
            dimensions=[],
            diff_sha256=digest,
            created_at=run.finished_at or run.created_at,
        )
    if verdict is None:
        raise NotFound(
            "no_verdict", "No full review of this exact diff has finished. Run ", literal("hivecenter gate"), " on it."
        )
    return VerdictOut.model_validate(verdict)


def _cited_in(verdict: Verdict | None) -> Q:
    return Q(number__in=[int(block["label"].removeprefix("B-")) for block in (verdict.blocks if verdict else ())])


def _shown(which: Q) -> list[dict[str, Any]]:
    blocks = Block.objects.filter(which).annotate(run_number=F("run__number")).order_by("number")
    return [
        BlockOut(
            label=block.label,
            run=f"{Run.PREFIX}-{block.run_number}",
            rule=gate.Rule(block.rule),
            text=block.text,
            findings=block.findings,
            waived_by=block.waived_by,
            waiver=block.waiver,
        ).model_dump(mode="json")
        for block in blocks
    ]


def _issue(change: Change, verdict: Verdict, blocks: Q, outcome: Outcome | None = None) -> None:
    run, first = verdict.run, verdict.created_at is None
    verdict.blocks, verdict.created_at = _shown(blocks & Q(hive=change.hive)), change.now
    verdict.outcome = outcome or gate.outcome(
        blocked=bool(verdict.reasons), reviewed=bool(verdict.dimensions), remarks=bool(verdict.notes or verdict.waivers)
    )
    if verdict.reasons and verdict.winner == APPROVE:  # A block outranks the vote, until it is waived.
        verdict.winner = None
    verdict.save()
    run.blocked = verdict.outcome == Outcome.BLOCKED and (first or run.blocked)
    run.save(update_fields=["blocked"])
    if not first:
        delivery.refresh(Board(change.hive, run, change.now))
    facts = {name: getattr(verdict, name) for name in ("outcome", "winner", "reasons", "absent", "diff_sha256")}
    about_run(change, run, VerdictReached(**facts))
    remember(change, run, verdict)


def remember(change: Change, run: Run, verdict: Verdict) -> None:
    """The entry has a key, so that what memory says of a run is replaced after a waiver or a revert.

    What a writer claims for a change that does not exist is left out.
    """
    summary = NO_CHANGE if verdict.summary.startswith(NO_CHANGE) else clip(verdict.summary, 4000)
    # An agent may have written the summary, and left out what the checks showed.
    checks = verdict.checks if verdict.diff_sha256 else None
    undone = f"{run.label} was reverted, so the code no longer holds its change: {run.excerpt}"
    text = "\n\n".join(
        [undone]
        if run.reverted
        else [
            f"{run.label} ended as {verdict.outcome.replace('_', ' ')}: {run.excerpt}",
            summary,
            *([checks] if checks and checks not in summary else []),
            *verdict.reasons[:10],
            *verdict.waivers[:10],
        ]
    )
    entry = draft(
        change,
        Kind.RESULT,
        text,
        author_name=SERVER,
        audience=[PUBLIC],
        key=f"run/{run.id}",
        data={"run": str(run.id), "outcome": verdict.outcome},
    )
    keys.put(change, entry)


def _absentees(board: Board, script: Script) -> list[str]:
    """A seat that cast no ballot by its name, and any other absence by its step."""
    steps = [board.steps[absence.key] for absence in script.absences]
    silent = dict.fromkeys(step.seat for step in steps if step.kind == StepKind.BALLOT and step.seat)
    others = [step for step in steps if step.seat not in silent]
    return [*silent, *(f"{step.key} ({step.agent_name})" if step.agent_name else step.key for step in others)]


def _caveat(script: Script) -> str:
    reason = script.conclusion.vote.advisory_reason if script.conclusion.vote else None
    return f"Advisory, not ratified. {reason}\n\n" if reason else ""


def _plain_summary(script: Script) -> str:
    if script.conclusion.failed:
        return "No work was done. " + " ".join(absence.summary for absence in script.absences)
    said = script.conclusion.synthesis or (script.changed_nothing and script.merged_text)
    account = f"\n\nIn the writer's words:\n\n{said}" if said else ""
    if script.changed_nothing:
        return NO_CHANGE + account
    standing = sum(finding.is_open for finding in script.findings)
    refuted = sum(not finding.stands for finding in script.findings)
    dimensions = ", ".join(dimension.name for dimension in script.round.reviewed_on)
    review = (
        f"Reviewed on {dimensions}. Findings: {standing} standing, {refuted} refuted."
        if dimensions
        else "Not reviewed."
    )
    if script.diff:
        review += f" {evidence.account(script.round.checks, script.round.evidence)}"
    return " ".join([review, *(absence.summary for absence in script.absences)]) + account
