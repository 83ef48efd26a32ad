"""The decorators that route a view or an action, and what they all get: a signed-in person, refusals and safeguards.

An address is inside a hive, under /h/{slug}/, unless it starts with a slash.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import wraps
from typing import Any, ParamSpec
from urllib.parse import urljoin
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import URLPattern, path, reverse
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRedirect
from pydantic import BaseModel

from apps.core import errors, failures, paging, transactions
from apps.core.errors import Refusal
from apps.core.messages import Link
from apps.hives import receipts, secrets, undo
from apps.hives.agents import access
from apps.hives.changes import changing
from apps.hives.events import EVENT_TYPES
from apps.hives.models import Agent, Event, Hive, Person, Receipt, Undo
from apps.panel import forms
from apps.panel.display.activity import describe
from apps.panel.navigation import route

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
SEEN = "Hivecenter-Seen"
CHANGES_SHOWN = 3

# The decorators fill these as the page modules are imported.
ROUTES_IN_HIVE: list[URLPattern] = []
ROUTES_AT_ROOT: list[URLPattern] = []

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Done:
    """What an action tells the person, and the address of the action that undoes it."""

    text: str
    undo: str | None = None


View = Callable[..., HttpResponseBase]
Action = Callable[..., HttpResponse | Done | str | None]


def view(address: str, name: str, *, public: bool = False, **given: object) -> Callable[[View], View]:
    """Route a function that only reads. It gets the caller unless it is public, and `given` as keywords."""

    def register(function: View) -> View:
        _add_route(address, name, require_GET(showing_refusals(function)) if public else _signed_in(function), given)
        return function

    return register


def action(
    address: str, name: str, *, public: bool = False, even_if_changed: bool = False, **given: object
) -> Callable[[Action], Action]:
    """Route a POST. The function returns a reply, a place to go, a `Done`, or nothing if live regions show the result.

    `even_if_changed` is for what must work whatever has happened since the page was shown, such as stopping a run.
    """

    def register(function: Action) -> Action:
        answer = _answering(function)
        if public:
            guarded = showing_refusals(transactions.action()(answer))
        else:
            guarded = _signed_in(_once(answer, even_if_changed))
        _add_route(address, name, require_POST(guarded), given)
        return function

    return register


def forward(
    address: str,
    name: str,
    service: Callable[..., object],
    form: type[BaseModel] | None = None,
    field: str | None = None,
    *,
    even_if_changed: bool = False,
) -> None:
    """Route an action that only calls a service: with the actor, the address's parts, and the form or its one field."""

    def call(request: HttpRequest, actor: Agent, **parts: str) -> None:
        posted = [forms.read(form, filled(request.POST))] if form else []
        service(actor, *parts.values(), *(getattr(each, field) if field else each for each in posted))

    call.__name__ = name
    action(address, name, even_if_changed=even_if_changed)(call)


def allowed(check: Callable[Arguments, object], *arguments: Arguments.args, **options: Arguments.kwargs) -> bool:
    """Whether a service's own check passes, so that a page offers a control only to those who may use it."""
    try:
        check(*arguments, **options)
    except Refusal:
        return False
    return True


def undo_address(actor: Agent, record: Undo) -> str | None:
    """An action that changed nothing has nothing to undo."""
    return route(actor.hive, "undo", record.id) if record.id and actor.is_queen else None


def filled(form: QueryDict, *lists: str) -> dict[str, Any]:
    """The fields of a form that are not blank. Those named in `lists` hold several values."""
    fields: dict[str, Any] = {name: str(value).replace("\r\n", "\n").strip() for name, value in form.items()}
    for name in fields.keys() & set(lists):
        fields[name] = [part for value in form.getlist(name) for part in forms.several(name, value)]
    return {name: value for name, value in fields.items() if value and name not in ("csrfmiddlewaretoken", forms.SHOWN)}


def show_once(request: HttpRequest, caption: str, secret: str) -> HttpResponse:
    return render(request, "panel/parts/secret.html", {"caption": caption, "secret": secret})


def address_of(request: HttpRequest) -> str:
    return request.META.get("REMOTE_ADDR", "")


def last_seq_of(hive_id: int) -> int:
    hive = Hive.objects.only("counters").filter(id=hive_id).first()
    return hive.last_seq if hive else 0


def showing_refusals(view: View) -> View:
    """A refusal becomes text beside the control that caused it, or a page of its own."""

    @wraps(view)
    def guarded(request: HttpRequest, **parameters: Any) -> HttpResponseBase:
        try:
            response = view(request, **parameters)
        except Exception as error:
            # The log gets the view's name and not the path, which may hold a secret.
            response = _refuse(request, failures.as_refusal(error, f"The panel's {view.__name__}"))
        response["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        add_never_cache_headers(response)
        return response

    return guarded


def _add_route(address: str, name: str, view: View, given: dict[str, object]) -> None:
    routes = ROUTES_AT_ROOT if address.startswith("/") else ROUTES_IN_HIVE
    routes.append(path(address.removeprefix("/"), view, given, name=name))


def _signed_in(view: View) -> View:
    """Pass the view its caller: the person or, inside a hive, their agent in that hive."""

    @showing_refusals
    @wraps(view)
    def as_caller(request: HttpRequest, slug: str | None = None, **parameters: Any) -> HttpResponseBase:
        if not isinstance(request.user, Person):
            raise errors.Unauthenticated("signed_out", "You are not signed in.")
        return view(request, access.acting_in(request.user, slug) if slug else request.user, **parameters)

    return as_caller


def _once(answer: Callable[..., HttpResponse], even_if_changed: bool) -> View:
    """Carry an action out once for each key, in one transaction, and only on what the page showed."""

    @wraps(answer)
    def safeguarded(request: HttpRequest, caller: access.Caller, **parameters: Any) -> HttpResponse:
        def act() -> HttpResponse:
            if isinstance(caller, Agent) and not even_if_changed:
                _refuse_if_changed(request, caller, parameters.values())
            return answer(request, caller, **parameters)

        if not isinstance(caller, Agent):
            return receipts.carry_out(act, None, _keyed(request, caller))
        try:
            response = receipts.carry_out(act, caller.hive_id, _keyed(request, caller))
        except errors.Conflict as conflict:
            response = _refuse(request, conflict)
        # The page shows its updates without delay until it has come this far.
        response["Hivecenter-Seq"] = last_seq_of(caller.hive_id)
        return response

    return safeguarded


def _refuse_if_changed(request: HttpRequest, actor: Agent, parameters: Iterable[object]) -> None:
    """The page says how far into the log it had been shown. The person has not seen any later event about the thing."""
    subjects = [each for each in parameters if isinstance(each, str) and _is_id(each)]
    if not subjects or actor.hive.archived or SEEN not in request.headers:
        return
    # The lock lasts until the action ends, so no change slips in between this check and the action.
    with changing(actor):
        since = Event.objects.filter(
            actor.visible, subject__in=subjects, seq__gt=paging.position(request.headers[SEEN])
        )
        harmless = [name for name, event_type in EVENT_TYPES.items() if not event_type.outdates]
        unseen = since.exclude(actor=actor.name).exclude(type__in=harmless).order_by("-seq")[:CHANGES_SHOWN]
        if changes := " ".join(describe(event).sentence for event in reversed(unseen)):
            raise errors.Conflict(
                "changed_since_shown", f"Nothing was done, because this changed after it was shown. {changes}"
            )


def _is_id(text: str) -> bool:
    try:
        return str(UUID(text)) == text
    except ValueError:
        return False


def _keyed(request: HttpRequest, caller: access.Caller) -> receipts.Keyed | None:
    """The page sends the same key until it has had an answer, even if the form is edited meanwhile."""
    key = request.headers.get("Idempotency-Key")
    return None if key is None else receipts.Keyed(caller, key, "panel", _destination, _sent_already)


def _destination(response: HttpResponse) -> str:
    """The rest of a reply may hold a secret, and is not kept."""
    return json.dumps({"redirect": response.get("HX-Redirect")})


def _sent_already(receipt: Receipt) -> HttpResponse:
    if destination := json.loads(receipt.body or "{}").get("redirect"):
        return HttpResponseClientRedirect(destination)
    raise errors.Conflict("sent_already", "This was sent before and was carried out, so it was not done again.")


def _answering(view: Action) -> Callable[..., HttpResponse]:
    @wraps(view)
    def act(request: HttpRequest, *caller: access.Caller, **parameters: Any) -> HttpResponse:
        with secrets.screening(lambda: caller and caller[0]):
            result = view(request, *caller, **parameters)
        if isinstance(result, str) and "Hivecenter-Stay" in request.headers:  # The inbox is worked off in place.
            return HttpResponse(status=204)
        if isinstance(result, str):
            return HttpResponseClientRedirect(result) if _from_htmx(request) else redirect(result)
        if isinstance(result, Done):
            return HttpResponse(status=204, headers={"Hivecenter-Notice": json.dumps(asdict(result))})
        return result or HttpResponse(status=204)

    return act


def _from_htmx(request: HttpRequest) -> bool:
    return bool(request.htmx)  # type: ignore[attr-defined]


def _refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    slug = request.resolver_match and request.resolver_match.kwargs.get("slug")
    links = [
        replace(link, address=urljoin(f"/h/{slug}/", link.address))
        for link in refusal.message.links
        if slug or link.address.startswith("/")
    ]
    if _from_htmx(request):
        # The page puts each line beside its field, and the links after the last.
        parts = {"fields": refusal.message.fields, "links": [asdict(link) for link in links]}
        headers = {"Hivecenter-Refusal": refusal.code, "Hivecenter-Parts": json.dumps(parts)}
        return HttpResponse(refusal.message, "text/plain; charset=utf-8", refusal.status, headers=headers)
    here = request.get_full_path() if request.method == "GET" else reverse("home")
    if slug and not links and refusal.code != "hive_not_found":
        links = [Link("Back to the hive", f"/h/{slug}/")]
    context = {"refusal": refusal, "links": links, "here": here}
    return render(request, "panel/refusal.html", context, status=refusal.status)


@action("undo/<slug:reference>/", "undo")
def _take_back(request: HttpRequest, actor: Agent, reference: str) -> Done:
    undo.undo(actor, reference)
    return Done("Undone.")
