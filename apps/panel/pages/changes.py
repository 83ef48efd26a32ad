"""A run's change: its checks, its diff with the findings, its fix rounds, and merging it."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils import timezone

from apps.hives.models import Agent
from apps.panel.display import changes
from apps.panel.display.patches import Patch
from apps.panel.doors import action, filled, signed_in
from apps.panel.pages.shell import RUN_TOPICS, SHELL
from apps.panel.regions import Page, Parameters, region
from apps.panel.safeguards.offers import allowed
from apps.runs import queries
from apps.runs.board import Board
from apps.runs.models import OPEN
from apps.runs.output import reading
from apps.runs.repositories import merging, offers
from apps.runs.repositories.schemas import MergeIn
from apps.runs.review import diffs
from apps.runs.review.checks import Check
from apps.runs.schemas import RunOut
from apps.runs.steps.outputs import StepKind

LINES_OF_A_ROUND = 400
TOPICS = (*RUN_TOPICS, "merge.")


@region(*TOPICS, reads=("run",))
def run_change(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    run = reading.get(viewer, parameters.get("run", ""))
    context, latest = _diff_context(viewer, run, run.diff), _latest_round(run)
    being_merged = any(step.kind == StepKind.MERGE and step.status in OPEN for step in run.steps)
    mergeable = bool(run.diff and run.finished_at) and allowed(
        merging.require_mergeable, Board(viewer.hive, queries.find(viewer, run.id), timezone.now())
    )
    served = [each.name for each in offers.served(viewer.hive)] if mergeable or being_merged else []
    checks = _last_of_each([check for check in run.checks if check.round == latest])
    return context | {
        "checks": checks,
        "checking": any(step.kind == StepKind.CHECK and step.status in OPEN for step in run.steps),
        "rounds": [
            (
                each,
                [check for check in run.checks if check.round == each.round - 1 and check not in checks],
                changes.lay_out(Patch(each.diff or ""), room=LINES_OF_A_ROUND),
            )
            for each in run.rounds
        ],
        "being_merged": being_merged,
        "mergeable": mergeable,
        "has_worker": run.repository in served if run.repository else bool(served),
        "digest": diffs.sha256(run.diff or ""),
    }


@region(*TOPICS, reads=("run", "file", "round"))
def run_file(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    run, number = reading.get(viewer, parameters.get("run", "")), parameters.get("round")
    diff = next((each.diff for each in run.rounds if str(each.round) == number), None) if number else run.diff
    return _diff_context(viewer, run, diff, parameters.get("file")) | {"round": number}


def _diff_context(viewer: Agent, run: RunOut, diff: str | None, only: str | None = None) -> dict[str, Any]:
    """Only the latest version takes comments, and only its findings have line numbers that still hold."""
    blocks, patch, latest = run.verdict.blocks if run.verdict else [], Patch(diff or ""), _latest_round(run)
    blocking = {label for block in blocks if block.run == run.label and not block.waived_by for label in block.findings}
    findings, whole = changes.findings_of(run.findings, blocking), diff == run.diff
    current = [each for each in findings if whole and each.finding.round == latest and not each.finding.fixed]
    commentable = bool(diff and whole and run.finished_at and not run.merged and viewer.is_queen)
    files = changes.lay_out(patch, current, only=only, commentable=commentable)
    return {"run": run, "patch": patch, "findings": findings, "files": files, "commentable": commentable}


def _latest_round(run: RunOut) -> int:
    """That of the version on show. A round that is under way, or that changed nothing, has left the one before."""
    checked = [check.round for check in run.checks]
    return max([0, *checked, *(each.round for each in run.rounds if each.diff), *(each.round for each in run.findings)])


def _last_of_each(checks: list[Check]) -> list[Check]:
    """A merge runs them again."""
    return list({check.name: check for check in checks}.values())


FILE = Page("run_file", "runs", (*SHELL, run_file))


@signed_in
def one_file(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    return FILE.respond(request, viewer, request.GET.dict() | {"run": reference})


@action
def merge(request: HttpRequest, actor: Agent, reference: str) -> None:
    merging.request(actor, reference, MergeIn(**filled(request.POST)))


urlpatterns = [
    path("runs/<slug:reference>/change/", one_file, name="run-file"),
    path("runs/<slug:reference>/merge/", merge, name="merge-run"),
]
