"""What a person can do in the inbox alone, and the actions that would otherwise lead away from it."""

from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse

from apps.hives import founding
from apps.hives.models import Agent
from apps.hives.schemas import HiveChanges
from apps.memory.schemas import Reason
from apps.panel.doors import View, action, chosen, filled
from apps.panel.pages import memory_actions, run_actions
from apps.permissions import closing
from apps.runs.control import steering
from apps.runs.schemas import Resumption

ANSWERS = {"approve": closing.approve, "refuse": closing.refuse}


@action
def answer(request: HttpRequest, actor: Agent, reference: str, verb: str) -> None:
    chosen(ANSWERS, verb)(actor, reference, Reason(**filled(request.POST)).reason)


@action
def raise_daily_budget(request: HttpRequest, actor: Agent, reference: str) -> None:
    founding.update_hive(actor, HiveChanges.model_validate({"policy": filled(request.POST)}))
    steering.resume(actor, reference, Resumption.model_validate({}), approving=False)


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
