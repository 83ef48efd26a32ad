from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse

from apps.decisions import closing, presenting
from apps.decisions.ballot_box import BallotBox
from apps.decisions.models import Proposal
from apps.hives.agents import presence
from apps.hives.model_calls import spending
from apps.hives.models import Agent, Event
from apps.memory.entries import presenting as entry_presenting
from apps.memory.entries import queries
from apps.panel.display.activity import describe
from apps.panel.doors import signed_in
from apps.panel.inbox import Inbox
from apps.panel.pages.shell import INBOX_TOPICS, RUN_TOPICS, SHELL
from apps.panel.regions import Page, Parameters, region
from apps.runs.models import Run, RunStatus, Step, StepStatus
from apps.runs.output.presenting import briefs
from apps.runs.queries import active
from apps.runs.steps.outputs import StepKind

INBOX_EACH = 20
RECENT = 6
EVENTS = 40


@region("hive.", "permission.", *INBOX_TOPICS, personal=True)
def needs(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    inbox = Inbox.of(viewer)
    runs = list(inbox.runs[:INBOX_EACH])
    plans = _plans(runs)
    permissions = inbox.permissions.select_related("step__run").defer("step__input", "step__prompt", "step__run__diff")
    lists: dict[str, list[Any]] = {
        "permissions": list(permissions[:INBOX_EACH]),
        "ballots": presenting.proposals(viewer, BallotBox.of_all(inbox.ballots[:INBOX_EACH])),
        "sign_offs": presenting.proposals(viewer, BallotBox.of_all(inbox.sign_offs[:INBOX_EACH])),
        "questions": list(inbox.questions[:INBOX_EACH]),
        "runs": [(run, plans.get(run.id)) for run in briefs(runs)],
        "disputes": list(inbox.disputes[:INBOX_EACH]),
    }
    count = inbox.count()
    return lists | {
        "count": count,
        "more": count - sum(len(items) for items in lists.values()),
        "awaiting": list(active(viewer.hive).exclude(awaited=None).only("number", "awaited")),
        "day_spent": spending.exhausted(viewer.hive),
    }


def _plans(runs: list[Run]) -> dict[UUID, Any]:
    """The sub-tasks of each run that waits for approval."""
    waiting = [run for run in runs if run.status == RunStatus.WAITING]
    steps = Step.objects.filter(run__in=waiting, kind=StepKind.PLAN, status=StepStatus.DONE).order_by("position")
    return dict(steps.values_list("run", "output__subtasks"))


@region(*RUN_TOPICS)
def active_runs(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"runs": briefs(active(viewer.hive)[:INBOX_EACH])}


@region("proposal.", "entry.", "agent.")
def recent(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    proposals = Proposal.objects.filter(hive=viewer.hive).order_by("-number")[:RECENT]
    entries = queries.live(viewer).filter(trusted=True).order_by("-number")[:RECENT]
    return {
        "proposals": presenting.proposals(viewer, BallotBox.of_all(proposals)),
        "entries": entry_presenting.entries(viewer, entries),
    }


@region("agent.", *INBOX_TOPICS, *RUN_TOPICS)
def roster(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {
        "agents": presence.describe(
            viewer.hive, viewer.hive.agents.present().filter(person=None).select_related("endpoint")
        )
    }


@region("")
def activity(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    return {"lines": [describe(event) for event in Event.objects.filter(viewer.visible).order_by("-seq")[:EVENTS]]}


PAGE = Page("overview", "overview", (*SHELL, needs, active_runs, recent, roster, activity))


@signed_in
def overview(request: HttpRequest, viewer: Agent) -> HttpResponse:
    closing.close_due(viewer.hive_id)
    return PAGE.respond(request, viewer, {}, origin=request.build_absolute_uri("/").rstrip("/"))
