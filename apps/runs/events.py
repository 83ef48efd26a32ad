"""The events of runs. `board.about_run` and `board.about_step` fill in the fields that they share."""

from typing import Any
from uuid import UUID

from apps.hives.events import EventType


class RunEvent(EventType):
    run: UUID | None = None
    label: str = ""
    excerpt: str = ""


class RunStarted(RunEvent, name="run.started"):
    flow: str


class RunWaiting(RunEvent, name="run.waiting"):
    phrase = "needs the plan approved for"
    phrase_if = {("proposal",): "waits for a human's decision in", ("on_question",): "waits for an answer in"}
    proposal: UUID | None
    on_question: bool = False


class RunPaused(RunEvent, name="run.paused"):
    # Both are given when a budget paused it.
    cause: str | None = None
    needs_human: bool = False


class RunResumed(RunEvent, name="run.resumed"):
    pass


class RunDone(RunEvent, name="run.done"):
    phrase = "finished"


class RunFailed(RunEvent, name="run.failed"):
    phrase = "could not carry out"


class RunCancelled(RunEvent, name="run.cancelled"):
    phrase = "stopped"


class RunNoted(RunEvent, name="run.noted"):
    phrase = "queued a note for"
    outdates = False
    note: str
    to: list[str]


class RunSentBack(RunEvent, name="run.sent_back"):
    phrase = "sent back"
    successor: str


class RunAsked(RunEvent, name="run.asked"):
    phrase = "questioned the seats of"
    number: int
    to: list[str]


class RunFollowedUp(RunEvent, name="run.followed_up"):
    phrase = "followed up on"
    successor: str


class ModeProposed(RunEvent, name="run.mode_proposed"):
    phrase = "proposed the {mode} mode for"
    mode: str
    reason: str


class PlanApproved(RunEvent, name="plan.approved"):
    phrase = "approved the plan of"
    subtasks: list[dict[str, Any]]


class SubqueenFailed(RunEvent, name="queen.subqueen.failure"):
    phrase = "gave the work of the sub-queen of {group} to the queen in"
    phrase_if = {("promoted",): "promoted {promoted} to sub-queen of {group} in"}
    group: str
    subqueen: str
    cause: str
    recovery: str
    promoted: str | None


class VerdictReached(RunEvent, name="verdict.reached"):
    phrase = "ruled {outcome} on"
    outcome: str
    winner: str | None
    reasons: list[str]
    absent: list[str]
    diff_sha256: str | None


class VerdictWaived(RunEvent, name="verdict.waived"):
    phrase = "waived a block of"
    blocks: list[str]
    reason: str


class VerdictDismissed(RunEvent, name="verdict.dismissed"):
    phrase = "left the block on"


class CheckedOut(RunEvent, name="run.checked_out"):
    phrase = "checked out the repository for"
    base: str | None
    branch: str | None


class MergeRequested(RunEvent, name="merge.requested"):
    phrase = "asked to merge"
    pull_request: bool


class MergeRefused(RunEvent, name="merge.refused"):
    phrase = "could not merge"
    cause: str


class RunMerged(RunEvent, name="run.merged"):
    phrase = "merged"
    phrase_if = {("url",): "opened a pull request for"}
    commit: str
    url: str | None


class RevertRequested(RunEvent, name="revert.requested"):
    phrase = "asked to revert"


class RevertRefused(RunEvent, name="revert.refused"):
    phrase = "could not revert"
    cause: str


class RunReverted(RunEvent, name="run.reverted"):
    phrase = "reverted"
    commit: str
    url: str | None


class DeliveryChanged(RunEvent, name="run.delivery_changed"):
    phrase = "gave the state {state} to the change of"
    state: str | None
    reason: str | None


class PullRequestEvent(RunEvent):
    url: str


class PullRequestRound(PullRequestEvent, name="pull_request.round"):
    phrase = "began fix round {round} for the pull request of"
    round: int


class PullRequestPushed(PullRequestEvent, name="pull_request.pushed"):
    phrase = "pushed a fix to the pull request of"
    commit: str


class PullRequestMerged(PullRequestEvent, name="pull_request.merged"):
    phrase = "saw the merge of the pull request of"
    commit: str


class PullRequestClosed(PullRequestEvent, name="pull_request.closed"):
    phrase = "saw the closing of the pull request of"


class BaseEvent(EventType):
    repository: str
    base: str


class BaseFailed(BaseEvent, name="base.failed"):
    phrase = "found that the checks fail on {base} of {repository}"


class BasePassed(BaseEvent, name="base.passed"):
    phrase = "found that the checks pass again on {base} of {repository}"


class StepEvent(EventType):
    outdates = False
    run: UUID | None = None
    label: str = ""
    step: UUID | None = None
    key: str = ""
    kind: str = ""
    title: str = ""
    attempt: int = 0


class StepStarted(StepEvent, name="step.started"):
    phrase = "started a step of"


class StepDone(StepEvent, name="step.done"):
    phrase = "finished a step of"
    # Only a triage has it.
    simple: bool | None = None


class StepReleased(StepEvent, name="step.released"):
    phrase = "handed back a step of"
    cause: str


class StepAsked(StepEvent, name="step.asked"):
    phrase = "asks {question} in"
    question: str


class StepAnswered(StepEvent, name="step.answered"):
    phrase = "answered {question} in"
    question: str


class WorkerStarted(StepEvent, name="worker.started"):
    phrase = "started a step of"


class WorkerDone(StepEvent, name="worker.done"):
    phrase = "finished a step of"


class WorkerFailed(StepEvent, name="worker.failed"):
    phrase = "failed at “{title}” in"
    phrase_if = {("by_server",): "found nobody for “{title}” in"}
    cause: str


class WorkerAbsent(StepEvent, name="worker.absent"):
    phrase = "left “{title}” undone in"
    phrase_if = {("by_server",): "gave up “{title}” in"}
    cause: str


class ReviewReported(StepEvent, name="review.reported"):
    phrase = "reported a review of"


class ReviewVerified(StepEvent, name="review.verified"):
    phrase = "marked a finding {verdict} in"
    verdict: str


class ReviewCritiqued(StepEvent, name="review.critiqued"):
    phrase = "wrote a critique in"


class WholeRunsNews(StepEvent):
    """Its subject is the run, and not the step."""


class PlanReady(WholeRunsNews, name="plan.ready"):
    phrase = "planned"
    subtasks: list[dict[str, Any]]


class SynthesisStarted(WholeRunsNews, name="synthesis.started"):
    phrase = "began to sum up"
