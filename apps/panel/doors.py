"""What every page and action has in common: the signed-in person, refusals and security headers."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect
from pydantic import ValidationError

from apps.hives import errors
from apps.hives.agents import access
from apps.hives.errors import Refusal
from apps.hives.models import Person

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

View = Callable[..., HttpResponse]
Action = Callable[..., HttpResponse | str | None]


def open_door(view: View) -> View:
    """A refusal becomes text beside the control that caused it, or a page of its own."""

    @wraps(view)
    def guarded(request: HttpRequest, **parameters: Any) -> HttpResponse:
        try:
            response = view(request, **parameters)
        except ValidationError as error:
            response = _refuse(request, errors.from_validation(error.errors()))
        except (OperationalError, InterfaceError):
            response = _refuse(
                request, errors.Unavailable("database_unavailable", "The database is not answering. Try again.")
            )
        except Refusal as refusal:
            response = _refuse(request, refusal)
        response["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        add_never_cache_headers(response)
        return response

    return guarded


def signed_in(view: View) -> View:
    """Passes the view who is acting: the person, or under /h/{slug}/ their agent in that hive."""

    @open_door
    @wraps(view)
    def as_caller(request: HttpRequest, slug: str | None = None, **parameters: Any) -> HttpResponse:
        if not isinstance(request.user, Person):
            raise errors.Unauthenticated("signed_out", "You are not signed in.")
        return view(request, access.acting_in(request.user, slug) if slug else request.user, **parameters)

    return as_caller


def action(view: Action) -> View:
    """A POST. The view returns a reply, a place to go, or nothing if the live regions will show the result."""
    return require_POST(signed_in(_answering(view)))


def open_action(view: Action) -> View:
    """An action for someone who may not be signed in yet."""
    return require_POST(open_door(_answering(view)))


def _answering(view: Action) -> View:
    @wraps(view)
    def act(request: HttpRequest, *caller: access.Caller, **parameters: Any) -> HttpResponse:
        result = view(request, *caller, **parameters)
        if isinstance(result, str):
            return HttpResponseClientRedirect(result) if _from_htmx(request) else redirect(result)
        return result or HttpResponse(status=204)

    return act


def filled(form: QueryDict, *lists: str) -> dict[str, Any]:
    """The fields of a form that are not blank. Those named in `lists` hold values separated by commas."""
    fields: dict[str, Any] = {name: str(value).replace("\r\n", "\n").strip() for name, value in form.items()}
    for name in fields.keys() & set(lists):
        fields[name] = [part.strip() for value in form.getlist(name) for part in value.split(",") if part.strip()]
    return {name: value for name, value in fields.items() if value and name != "csrfmiddlewaretoken"}


def show_once(request: HttpRequest, caption: str, secret: str) -> HttpResponse:
    return render(request, "panel/parts/secret.html", {"caption": caption, "secret": secret})


def address_of(request: HttpRequest) -> str:
    return request.META.get("REMOTE_ADDR", "")


def _from_htmx(request: HttpRequest) -> bool:
    return bool(request.htmx)  # type: ignore[attr-defined]


def _refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if _from_htmx(request):
        return HttpResponse(refusal.detail, "text/plain; charset=utf-8", refusal.status)
    here = request.get_full_path() if request.method == "GET" else "/"
    return render(request, "panel/refusal.html", {"refusal": refusal, "here": here}, status=refusal.status)
