"""The Convene form, which starts a run of any flow."""

from typing import Any

from django.http import HttpRequest
from django.urls import path

from apps.decisions.rules.tally import Preset
from apps.hives.models import Agent
from apps.hives.vocabulary import Strategy
from apps.llm.models import Endpoint
from apps.panel.doors import action, filled
from apps.panel.navigation import route
from apps.runs.control import starting
from apps.runs.flows.index import Flow
from apps.runs.schemas import Budget, RunIn

FLOW_NAMES = {
    Flow.QUEEN: "Queen: plan, work, review",
    Flow.COUNCIL: "Council: debate, then vote",
    Flow.DECISION: "Decision: a sealed vote",
    Flow.REVIEW: "Review a diff or a text",
    Flow.IMPLEMENTATION: "Implementation: design, vote, build",
}
# The Convene form sends every field, also those that it hides for the chosen flow.
SHARED_FIELDS = ("objective", "flow", "model", "agents", "budget")
VOTE_FIELDS = ("options", "strategy", "preset", "sign_off", "seats")
FLOW_FIELDS = {
    "queen": ("dimensions", "review", "approve_plan", "triage"),
    "review": ("dimensions", "diff", "vote_severity"),
    "council": (*VOTE_FIELDS, "rounds", "devils_advocate"),
    "decision": VOTE_FIELDS,
    "implementation": ("dimensions", "approve_plan"),
}


def form_context(request: HttpRequest, viewer: Agent) -> dict[str, Any]:
    """What parts/convene.html needs."""
    return {
        "opened": "new" in request.GET,
        "flows": FLOW_NAMES.items(),
        "strategies": list(Strategy),
        "presets": list(Preset),
        "models": Endpoint.objects.order_by("name"),
        "workers": viewer.hive.agents.workers().filter(person=None),
    }


@action
def convene(request: HttpRequest, actor: Agent) -> str:
    fields = filled(request.POST, "dimensions", "agents", "options")
    fields["budget"] = {name: fields.pop(name) for name in Budget.model_fields if name in fields}
    if "diff" in fields:  # Blank space matters in a diff, and a browser sends every line end as CRLF.
        fields["diff"] = request.POST["diff"].replace("\r\n", "\n").removesuffix("\n") + "\n"
    shown = {*SHARED_FIELDS, *FLOW_FIELDS.get(fields.get("flow", ""), ())}
    if fields.get("strategy") != Strategy.QUORUM:
        shown.discard("preset")
    if fields.get("strategy") == Strategy.WEIGHTED:
        shown.discard("sign_off")
    run = starting.start(actor, RunIn(**{name: fields[name] for name in fields.keys() & shown}))
    return route(actor.hive, "run", run.id)


urlpatterns = [path("runs/convene/", convene, name="convene")]
