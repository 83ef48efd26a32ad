"""The Convene form, which starts a run of any flow. A flow's declaration says which fields it shows."""

from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from pydantic import ValidationError

from apps.core import errors
from apps.core.errors import BadInput, Refusal, TooLarge
from apps.decisions.rules.tally import Preset
from apps.hives.agents import roster
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank, State, Strategy
from apps.llm.models import Endpoint
from apps.panel import forms
from apps.panel.navigation import route
from apps.panel.routes import action, filled, view
from apps.runs import launch
from apps.runs.flows.registry import FLOWS
from apps.runs.flows.script import VOTE_OPTIONS, FlowType
from apps.runs.options import MAX_ATTACHED_BYTES, MAX_ATTACHMENTS, Budget, Options, RunIn
from apps.runs.repositories import offers

EVERY_FLOW = ("objective", "flow", "agents", "budget", "repository")


def _offers(flow: FlowType, field: str) -> bool:
    if field == "diff":
        return bool(flow.dimensions) and not flow.plans
    # The form's strategy starts as the hive's, which would override the one that such a flow has of its own.
    return field in EVERY_FLOW or (flow.takes(field) and not (flow.strategy and field in VOTE_OPTIONS))


def form_context(request: HttpRequest, viewer: Agent) -> dict[str, Any]:
    """What parts/convene.html needs."""
    hive, models = viewer.hive, list(Endpoint.objects.order_by("name"))
    workers = roster.presence(hive, hive.agents.workers().filter(person=None).select_related("endpoint"))
    staffed = any(worker.state != State.LOST for worker in workers)
    return {
        "opened": "new" in request.GET,
        "flows": FLOWS.values(),
        "flows_with": {
            field: " ".join(flow.name for flow in FLOWS.values() if _offers(flow, field))
            for field in (*Options.model_fields, "diff")
        },
        "strategies": list(Strategy),
        "presets": list(Preset),
        "models": models,
        "usual_model": hive.policy.model or (models[0].name if models and not staffed else None),
        "workers": workers,
        "nobody_to_seat": not (models or staffed),
        "repositories": offers.served(hive),
    }


def _spec(form: QueryDict, **given: Any) -> RunIn:
    """The form sends every field, also those that it hides for the chosen flow."""
    fields = filled(form, "dimensions", "agents", "options", "models")
    fields["budget"] = {name: fields.pop(name) for name in Budget.model_fields if name in fields}
    if "diff" in fields:  # Blank space matters in a diff, and a browser sends every line end as CRLF.
        fields["diff"] = str(form["diff"]).replace("\r\n", "\n").removesuffix("\n") + "\n"
    flow = FLOWS.get(fields.get("flow", ""))
    if flow and flow.takes("models") and "models_alone" in fields:
        fields["agents"] = []
        fields.pop("devils_advocate", None)
    if fields.get("strategy") != Strategy.QUORUM:
        fields.pop("preset", None)
    if fields.get("strategy") == Strategy.WEIGHTED:
        fields.pop("sign_off", None)
    shown = {name: value for name, value in fields.items() if (_offers(flow, name) if flow else name in EVERY_FLOW)}
    return forms.read(RunIn, shown | given)


def _attachments(files: list[UploadedFile]) -> list[dict[str, str | None]]:
    if len(files) > MAX_ATTACHMENTS or sum(file.size or 0 for file in files) > MAX_ATTACHED_BYTES:
        raise TooLarge("too_large", f"files: a run takes {MAX_ATTACHMENTS} files, of 2 MiB in all. Attach fewer.")
    return [{"name": file.name, "text": _text(file)} for file in files]


def _text(file: UploadedFile) -> str:
    try:
        text = file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise BadInput("not_text", f"files: {file.name} is not UTF-8 text. Save it as that, or attach a text version.")
    if not text.strip():
        raise BadInput("invalid_input", f"files: {file.name} is empty. Leave it out.")
    return text


@action("runs/convene/", "convene")
def convene(request: HttpRequest, actor: Agent) -> str:
    run = launch.start(actor, _spec(request.POST, attachments=_attachments(request.FILES.getlist("files"))))
    return route(actor.hive, "run", run.id)


@view("runs/convene/preview/", "convene-preview")
def preview(request: HttpRequest, viewer: Agent) -> HttpResponse:
    viewer.require(Rank.WORKER, "start a run")
    context: dict[str, Any]
    try:
        context = {"preview": launch.preview(viewer, _spec(request.GET, objective="A preview"))}
    except ValidationError as error:
        context = {"obstacle": errors.from_validation(error.errors()).message}
    except Refusal as refusal:
        context = {"obstacle": refusal.message}
    return render(request, "panel/parts/convene_preview.html", context)
