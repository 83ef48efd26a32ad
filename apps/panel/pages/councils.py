"""The debate on a run's page, and what the queen can do there."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path

from apps.hives.models import Agent
from apps.panel import typed
from apps.panel.display import debates
from apps.panel.doors import action, filled, signed_in
from apps.panel.navigation import route
from apps.panel.pages.shell import RUN_TOPICS
from apps.panel.regions import Parameters, region
from apps.panel.safeguards.offers import allowed
from apps.runs import queries
from apps.runs.councils import briefs, live_words, questions
from apps.runs.councils.schemas import FollowUpIn, QuestionIn
from apps.runs.flows.index import Flow
from apps.runs.output import council_links, presenting

DEBATES = (Flow.COUNCIL, Flow.DECISION)


@region(*RUN_TOPICS, "proposal.", reads=("run",), personal=True)
def run_debate(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    row = queries.find(viewer, parameters.get("run", ""))
    run, debate = presenting.run(viewer, row), row.flow in DEBATES
    proposal = next((vote for vote in run.votes if debate or vote.id == run.awaited), None)
    context = {"run": run, "debate": debate, "proposal": proposal}
    if not debate:
        return context
    return context | {
        "agents": [seat.agent for seat in run.seats],
        "chairs": debates.chairs(run),
        "exchanges": debates.exchanges(run),
        "brief": run.brief and briefs.of(run),
        "queens_ballot": proposal and next((seat for seat in proposal.seats if seat.queen and seat.choice), None),
        "later": council_links.successor(run),
        "may_ask": allowed(questions.require_may_ask, viewer, row),
        "may_follow_up": allowed(questions.require_may_follow_up, viewer, row),
    }


@action
def ask(request: HttpRequest, actor: Agent, reference: str) -> None:
    questions.ask(actor, reference, typed.read(QuestionIn, _given(request, "text", "to")))


@action
def follow_up(request: HttpRequest, actor: Agent, reference: str) -> str:
    fields = _given(request, "text", "open", "options")
    if "options" in fields:  # Whoever lists options means a choice among them.
        fields["open"] = False
    return route(actor.hive, "run", questions.follow_up(actor, reference, typed.read(FollowUpIn, fields)).id)


def _given(request: HttpRequest, *names: str) -> dict[str, Any]:
    return {name: value for name, value in filled(request.POST, "options").items() if name in names}


@signed_in
def words(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    return JsonResponse({str(step): text for step, text in live_words.of_run(viewer, reference).items()})


urlpatterns = [
    path("runs/<slug:reference>/ask/", ask, name="ask-council"),
    path("runs/<slug:reference>/follow-up/", follow_up, name="follow-up"),
    path("runs/<slug:reference>/words/", words, name="live-words"),
]
