"""What a person can do in the inbox alone, and the actions that would otherwise lead away from it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path

from apps.hives import founding
from apps.hives.errors import BadInput
from apps.hives.models import Agent
from apps.hives.schemas import HiveChanges
from apps.hives.vocabulary import Rank
from apps.memory.schemas import Reason
from apps.panel import typed
from apps.panel.doors import View, action, filled
from apps.panel.pages import memory_actions, run_actions
from apps.permissions import closing
from apps.runs.control import steering


@action
def answer(request: HttpRequest, actor: Agent, reference: str, service: Callable[..., object]) -> None:
    service(actor, reference, Reason(**filled(request.POST)).reason)


@action
def raise_daily_budget(request: HttpRequest, actor: Agent, reference: str) -> None:
    """The form also holds the run's own caps if one of them is reached too."""
    fields = filled(request.POST)
    resumption = run_actions.resumption(fields)
    daily = {name: fields[name] for name in ("daily_tokens", "daily_usd") if name in fields}
    actor.require(Rank.ADMIN, "raise the day's budget")
    if not daily:
        raise BadInput("invalid_input", "Write a higher cap for the day first.")
    founding.update_hive(actor, typed.read(HiveChanges, {"policy": daily}))
    steering.resume(actor, reference, resumption, approving=False)


def _in_place(view: View) -> View:
    """The same action, without going on to the page of what it made."""

    @wraps(view)
    def staying(request: HttpRequest, **parameters: Any) -> HttpResponse:
        response = view(request, **parameters)
        response.headers.pop("HX-Redirect")
        return response

    return staying


send_back = _in_place(run_actions.send_back)
correct = _in_place(memory_actions.correct)
put_to_vote = _in_place(memory_actions.put_to_vote)


urlpatterns = [
    path("permissions/<slug:reference>/approve/", answer, {"service": closing.approve}, name="approve-permission"),
    path("permissions/<slug:reference>/refuse/", answer, {"service": closing.refuse}, name="refuse-permission"),
    path("inbox/<slug:reference>/daily-budget/", raise_daily_budget, name="raise-daily-budget"),
    path("inbox/<slug:reference>/send-back/", send_back, name="inbox-send-back"),
    path("inbox/<slug:reference>/correct/", correct, name="inbox-correct"),
    path("inbox/<slug:reference>/vote/", put_to_vote, name="inbox-put-to-vote"),
]
