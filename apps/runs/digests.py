"""A run in a few lines: what it changed, how much, what speaks for it, and what is still open."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any
from uuid import UUID

from django.utils import timezone
from markdown_it.token import Token
from pydantic import Field

from apps.core import markdown
from apps.core.fields import Output
from apps.runs import results
from apps.runs.board import Board
from apps.runs.flows.registry import FLOWS
from apps.runs.flows.script import RunResult
from apps.runs.models import Run, StepQuestion, StepStatus, Verdict
from apps.runs.review import diffs, evidence
from hivecenter.text import clip

# A sentence as short as "Done." says nothing, so the next one goes with it.
SHORTEST, LONGEST = 25, 240
READ_AT_MOST = 3000
PATHS_NAMED = 3
SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.[a-z]\.) (?![a-z])|(?<=[。！？])")
PARSER = markdown.parser()


class ChangeSize(Output):
    files: int
    added: int
    removed: int
    in_words: str = Field(description="Such as `+12 −3 in shop.py, tax.py`.")


class Digest(Output):
    outcome: str | None = Field(None, description="That of its verdict.")
    summary: str | None = Field(None, description="How its writer's account begins, unless the diff belies that.")
    size: ChangeSize | None = Field(None, description="Null if it changed no file, and until it has a verdict.")
    evidence: list[str] = Field([], description="What the checks, the old and new tests and the reviewers showed.")
    open: list[str] = Field([], description="Its blocks, standing findings, notes and unanswered questions.")
    diff_sha256: str | None = Field(None, description="The change that the verdict is about.")
    account: str | None = Field(None, exclude=True, description="All that its writers said of it.")


def of_runs(ids: Collection[UUID]) -> dict[UUID, Digest]:
    """It takes three queries, more for each merge under way, and holds only a few diffs at a time."""
    latest = Verdict.objects.filter(run__in=ids).order_by("run", "-id").distinct("run")
    verdicts = {verdict.run_id: verdict for verdict in latest}
    asked: dict[UUID, list[str]] = defaultdict(list)
    waiting = StepQuestion.objects.filter(run__in=ids, answered_by=None, step__status=StepStatus.WAITING)
    for question in waiting.only("run", "number", "text").order_by("number"):
        asked[question.run_id].append(f"{question.label} asks: {clip(question.text, 600)}")
    rows = Run.objects.filter(id__in=ids).values_list("id", "flow", "result")
    return {
        run: _digest(flow, _result(run, stored, run in verdicts), verdicts.get(run), asked[run])
        for run, flow, stored in rows.iterator(20)
    }


def _result(run_id: UUID, stored: dict[str, Any] | None, judged: bool) -> RunResult | None:
    """A run that has gone on since its verdict, as for a merge, has no stored result until it ends again."""
    if stored or not judged:
        return RunResult.model_validate(stored) if stored else None
    run = Run.objects.select_related("hive").get(id=run_id)
    return results.of(Board(run.hive, run, timezone.now())).model_copy(update={"sealed_findings": []})


def _digest(flow: str, result: RunResult | None, verdict: Verdict | None, asked: list[str]) -> Digest:
    digest = Digest.model_validate({"open": [*asked, *_still_open(result, verdict)]})
    if verdict:
        digest.outcome, digest.diff_sha256 = verdict.outcome, verdict.diff_sha256
        digest.evidence = list(_evidence(result, verdict))
    if result and FLOWS[flow].plans:
        digest.account = result.synthesis or result.merged_text
        digest.summary = _what_changed(result, digest.account or "")
    elif result and verdict:
        digest.summary = opening(verdict.summary)
    if result and result.diff:
        digest.size = _size(diffs.files(result.diff))
    return digest


def _what_changed(result: RunResult, account: str) -> str:
    """What an agent claims counts for less than its diff."""
    said = opening(account)
    if not result.diff:
        return f"No file was changed. It says: {said}" if said else "No file was changed."
    if all(file.is_blank for file in diffs.files(result.diff)):
        return "It changes nothing but white space, empty files or modes."
    # Where nobody summed up, the account begins with the first version, which a later round may have undone.
    fix = next((each.result for each in reversed(result.rounds) if each.diff and each.result), "")
    if fix and fix in account and (later := opening(fix)) not in said:
        return f"{said} Then: {later}"
    return said or "Its writer gave no account of it."


def opening(text: str) -> str:
    """The first sentence of a Markdown text as plain words, without its headings and blocks of code."""
    tokens = PARSER.parse(text[:READ_AT_MOST])
    paragraphs = [_words(token) for before, token in pairwise(tokens) if before.type == "paragraph_open"]
    sentences = [each for words in paragraphs for each in SENTENCE_END.split(clip(words, READ_AT_MOST)) if each]
    found = ""
    for found in accumulate(sentences, "{} {}".format):
        if len(found) >= SHORTEST and not found.endswith(":"):
            break
    return clip(found, LONGEST)


def without_markdown(text: str) -> str:
    """Each paragraph, heading and item of a list on a line of its own."""
    return "\n".join(_words(token).rstrip() for token in PARSER.parse(text) if token.content)


def _words(block: Token) -> str:
    return "".join(" " if part.type.endswith("break") else part.content for part in block.children or [block])


def _size(files: Sequence[diffs.FileDiff]) -> ChangeSize:
    added, removed = sum(len(file.added) for file in files), sum(len(file.removed) for file in files)
    largest = sorted(files, key=lambda file: -len(file.added) - len(file.removed))[:PATHS_NAMED]
    more = f" and {len(files) - PATHS_NAMED:,} more" if len(files) > PATHS_NAMED else ""
    words = f"+{added:,} −{removed:,} in {', '.join(clip(file.path, 80) for file in largest)}{more}"
    return ChangeSize(files=len(files), added=added, removed=removed, in_words=words)


def _evidence(result: RunResult | None, verdict: Verdict) -> Iterator[str]:
    if result and result.diff:
        yield evidence.account(result.latest_checks, result.evidence)
    elif verdict.checks and verdict.diff_sha256:
        yield verdict.checks
    if verdict.dimensions:
        fixed = sum(finding.fixed for finding in result.findings) if result else 0
        yield f"Reviewed on {', '.join(verdict.dimensions)}.{f' Findings fixed: {fixed}.' if fixed else ''}"
    if result and result.criteria:
        yield f"Criteria met: {sum(bool(each.met) for each in result.criteria)} of {len(result.criteria)}."


def _still_open(result: RunResult | None, verdict: Verdict | None) -> list[str]:
    """The verdict words most findings and criteria itself, and those are not said twice."""
    said = [*verdict.reasons, *verdict.notes, *verdict.waivers] if verdict else []
    findings = [each.summary for each in (*result.findings, *result.sealed_findings) if each.is_open] if result else []
    unmet = [each.summary for each in result.criteria if not each.met] if result else []
    whole = "\n".join(said)
    return [*said, *(each for each in (*findings, *unmet) if each.partition(": ")[2] not in whole)]
