"""The drop zone for notes, on the Memory page."""

import posixpath
from dataclasses import dataclass

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from pydantic import ValidationError

from apps.hives import failures
from apps.hives.errors import BadInput, TooLarge, TooMany
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.memory.learning import files
from apps.memory.learning.schemas import MAX_CHARACTERS, Learned, LearnIn
from apps.panel.doors import action
from apps.panel.regions import common_context


@dataclass(frozen=True)
class Result:
    source: str
    learned: Learned | None = None
    fault: str | None = None


@action
def learn(request: HttpRequest, actor: Agent) -> HttpResponse:
    actor.require(Rank.WORKER, "write memory")
    if not (uploads := request.FILES.getlist("files")):
        raise BadInput("invalid_input", "files: choose at least one Markdown file.")
    folder, preview = request.POST.get("folder", "").strip(), "preview" in request.POST
    names = [upload.name for upload in uploads]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BadInput("invalid_input", f"files: two are called {twice}. Learn them one by one, each with its folder.")
    results = [_learn(actor, posixpath.join(folder, each.name or ""), each, preview) for each in uploads]
    return render(request, "panel/parts/learned.html", common_context(actor) | {"results": results, "preview": preview})


def _learn(actor: Agent, source: str, upload: UploadedFile, preview: bool) -> Result:
    if (upload.size or 0) > 2 * MAX_CHARACTERS:
        return Result(source, fault=f"It has {upload.size:,} bytes, which is too large for notes. Split it.")
    try:
        spec = LearnIn(source=source, text=upload.read().decode("utf-8-sig"), dry_run=preview)
        return Result(source, files.learn(actor, spec))
    except UnicodeDecodeError as error:
        return Result(source, fault=f"It is not UTF-8 text (byte {error.start}). Save it as UTF-8.")
    except (ValidationError, BadInput, TooLarge, TooMany) as error:
        return Result(source, fault=failures.as_refusal(error).detail)


urlpatterns = [path("memory/learn/", learn, name="learn")]
